"""Antithetic evolution strategies (Salimans et al. 2017) on paired episodes.

The two students of a pair share their task, start, draws and noise. Their teachers' weights differ
by ±σ·ε, so the gap in their returns is due to ε alone.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import torch

from imt_agents.make_env import MakeEnv
from imt_agents.protocol import Report
from imt_agents.seeds import RANGE
from imt_agents.teachers.common.learning import GradientLearner
from imt_agents.teachers.evolution import policy
from imt_agents.teachers.evolution.family import FAMILIES
from imt_agents.teachers.evolution.rollouts import paired_returns
from imt_agents.teachers.replay_rule import ReplayRule
from imt_agents.teachers.settings import check_settings
from imt_gym import Spec, TeachingError, View
from imt_gym.arrays import Array, to_numpy
from imt_gym.errors import as_names, check_choice, check_count, check_memory, check_number
from imt_gym.students.optimizers import SCHEDULES


@dataclass(frozen=True)
class Settings:
    updates: int = 200
    """The default budget, in generations."""
    students: int = 48
    """In each generation, as pairs."""
    groups: int = 2
    """A generation is this many independent jobs, each on its own core if there is one."""
    hidden: int = 16
    sigma: float = 0.06
    learning_rate: float = 0.03
    family: bool = False
    """Train on fresh synthetic tasks of every size, and use the environment only for scoring."""
    tasks: tuple[str, ...] = ()
    """Or train on these task files and built-in tasks, which may differ in every way."""
    final_error: bool = True
    """Where there are classes and a validation reward, train on the held-out error at the end."""

    def __post_init__(self) -> None:
        for name, limit in (
            ("updates", 10**6),
            ("students", 10**6),
            ("groups", 4096),
            ("hidden", 4096),
        ):
            check_count(name, getattr(self, name), 1, limit)
        if self.students % (2 * self.groups):
            raise TeachingError(f"students ({self.students}) must be a multiple of 2 × groups.")
        for name in ("sigma", "learning_rate"):
            check_number(name, getattr(self, name), 1e-12, 1e6)


class Evolution(GradientLearner):
    needs = ("whole_batch", "bounded")
    any_size = True
    keeps_last = True  # a few selection episodes are noisier than a generation is

    def __init__(self, spec: Spec, **chosen: Any) -> None:
        check_settings("es", chosen, Settings)
        self.settings = settings = Settings(**chosen)
        lesson, capability = spec.lesson, spec.lesson.capability
        if not (capability.size or "dial" in lesson.provides) or capability.slots < max(
            capability.members, 2
        ):
            raise TeachingError(
                "es needs a number for each example: not Label, or a shared_action."
            )
        if not spec.layout.examples.size:
            raise TeachingError("es reads each example's features, and there are none.")
        if settings.family:
            check_choice("capability for es on a family:", spec.capability, FAMILIES)
            spec.require("es on a family", "validation")
        if spec.capability == "Replay" and spec.features != ReplayRule.features:
            raise TeachingError("On Replay, es reads the default features. Leave features unset.")
        check_memory(
            "students", settings.students // settings.groups, lesson.floats_per_student, "numbers"
        )
        self.config = dataclasses.replace(lesson.config, features=lesson.features)
        if settings.final_error and lesson.provides >= {"validation", "classes"}:
            self.config = dataclasses.replace(
                self.config, reward="final_error", validate_every=None
            )
        self.policy = torch.nn.Module()
        start = policy.initial_weights(lesson, settings.hidden, spec.seed)
        self.weights = self.policy.weights = torch.nn.Parameter(torch.tensor(start))
        self.default_steps = settings.updates * settings.students * spec.steps
        super().__init__(spec, self.policy, settings.learning_rate)

    def act(self, observations: Array, view: View) -> Array:
        return policy.actions(
            to_numpy(self.weights)[None], self.settings.hidden, view.lesson, observations
        )

    def by_example(self, examples: Array, summary: Array) -> Array:
        """On `Replay`, for `TeacherLoader`."""
        return policy.on_replay(
            to_numpy(self.weights)[None], self.settings.hidden, examples, summary
        )

    def learn(self, make_env: MakeEnv, steps: int, report: Report) -> None:
        settings, start = self.settings, self.steps_done
        per_update, pairs = settings.students * self.spec.steps, settings.students // 2
        source = (
            FAMILIES[self.spec.capability]
            if settings.family
            else as_names(settings.tasks) or self.spec.lesson.data.tasks
        )
        with joblib.Parallel(min(settings.groups, joblib.cpu_count())) as parallel:
            while self.steps_done < start + steps:
                rng, centre = self.rng(), to_numpy(self.weights)
                noise = rng.standard_normal((pairs, len(centre)), np.float32)
                seeds = (
                    make_env.first_training_seed
                    + (self.steps_done // self.spec.steps + np.arange(pairs)) % RANGE
                )
                returns = np.concatenate(
                    parallel(
                        joblib.delayed(paired_returns)(
                            source,
                            self.config,
                            centre,
                            settings.sigma * noise[rows],
                            settings.hidden,
                            seeds[rows],
                        )
                        for rows in np.arange(pairs).reshape(settings.groups, -1)
                    )
                )
                self._ascend(
                    noise, returns[:, 0] - returns[:, 1], self.steps_done / (start + steps)
                )
                self.steps_done += per_update
                report(self.steps_done - start, **{"rollout/return": returns.mean()})

    def _ascend(self, noise: np.ndarray, gaps: np.ndarray, share_done: float) -> None:
        # Each job has its own scale, or tasks with much to gain would drown out the others.
        gaps = gaps.reshape(self.settings.groups, -1)
        gaps = (gaps / (np.sqrt(np.mean(gaps**2, 1))[:, None] + 1e-30)).clip(-3, 3).ravel()
        fall = 0.07 + 0.93 * SCHEDULES["cosine"](share_done, 1)
        self.optimizer.param_groups[0]["lr"] = self.learning_rate * fall
        self.weights.grad = torch.tensor(-gaps @ noise / len(gaps)).to(self.weights)
        self.optimizer.step()
