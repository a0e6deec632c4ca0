"""The simplest baselines."""

from typing import Any

import numpy as np
from gymnasium import spaces

from imt_agents.teachers.origin import BuiltinTeacher
from imt_gym import AS_DRAWN, Spec, View
from imt_gym.arrays import Array


class Scripted(BuiltinTeacher):
    """A teacher that reads the view alone, so that no observation is computed for it."""

    features: tuple[str, ...] = ()

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.rng = np.random.default_rng(spec.seed)


class Sgd(Scripted):
    def act(self, observations: Array, view: View) -> Any:
        return AS_DRAWN


class Random(Scripted):
    """Uniform over the actions; in an unbounded Box, over [−1, 1]."""

    def act(self, observations: Array, view: View) -> Array:
        space = self.spec.action_space
        if isinstance(space, spaces.Discrete):
            return self.rng.integers(space.n, size=view.num_students)
        return self.rng.uniform(-1, 1, (view.num_students, *(space.shape or ()))).astype(np.float32)


class Constant(Scripted):
    """In a Box, `action` fills every entry."""

    def __init__(self, spec: Spec, action: float = 0.0) -> None:
        super().__init__(spec)
        self.action = action

    def act(self, observations: Array, view: View) -> Array:
        space = self.spec.action_space
        return np.full((view.num_students, *(space.shape or ())), self.action)
