"""A teacher of your own that learns, here by the cross-entropy method.

    imt-gym train --agent examples/learning_teacher.py:ShiftedTarget --set population=64

With `learn`, `save` and `load` it gets checkpoints, --resume and TensorBoard like a built-in.
"""

from pathlib import Path
from typing import Any

import numpy as np

from imt_agents.make_env import MakeEnv
from imt_agents.protocol import Report
from imt_gym import Spec, View


class ShiftedTarget:
    """Teaches greedily towards a point beside w*, and learns where that point should be."""

    features = ()
    needs = ("weights", "target", "discrete", "linear")

    def __init__(self, spec: Spec, population: int = 64) -> None:
        self.spec, self.population = spec, population
        self.default_steps = 12 * population * spec.steps
        self.shift = np.zeros(spec.weight_count)
        self.spread = np.ones_like(self.shift)

    def act(self, observations: Any, view: View) -> Any:
        return self.towards(self.shift, view)

    def towards(self, shift: Any, view: View) -> Any:
        return view.project(view.weights - view.target - shift).argmax(axis=1)

    def learn(self, make_env: MakeEnv, steps: int, report: Report) -> None:
        envs, rng = make_env(self.population), np.random.default_rng(self.spec.seed)
        per_round = self.population * self.spec.steps
        for done in range(per_round, steps + per_round, per_round):
            shifts = rng.normal(self.shift, self.spread, (self.population, len(self.shift)))
            # One seed for everyone: all see the same examples, so only the shifts differ.
            envs.reset(seed=[int(rng.integers(2**31))] * self.population)
            returns = np.zeros(self.population)
            for _ in range(self.spec.steps):
                returns += envs.step(self.towards(shifts, envs.view))[1]
            elite = shifts[returns >= np.quantile(returns, 0.8)]
            self.shift, self.spread = elite.mean(axis=0), elite.std(axis=0)
            report(done, **{"rollout/return": returns.mean()}, spread=self.spread.mean())

    def save(self, folder: Path) -> None:
        np.save(folder / "search.npy", [self.shift, self.spread])

    def load(self, folder: Path) -> None:
        self.shift, self.spread = np.load(folder / "search.npy")
