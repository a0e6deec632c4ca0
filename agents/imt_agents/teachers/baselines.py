"""The simplest baselines."""

from typing import Any

import numpy as np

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


class TunedSgd(Sgd):
    at_best_rate = True  # whoever scores it tunes the student; see evaluation/tuning.py


class Random(Scripted):
    """Uniform over the actions; in an unbounded Box, over [−1, 1]."""

    def act(self, observations: Array, view: View) -> Array:
        capability = self.spec.lesson.capability
        shape = view.num_students, *(self.spec.action_space.shape or ())
        if capability.size:
            return self.rng.uniform(-1, 1, shape).astype(np.float32)
        return self.rng.integers(capability.levels or capability.option_count, size=shape)


class Constant(Scripted):
    """In a Box, `action` fills every entry."""

    def __init__(self, spec: Spec, action: float = 0.0) -> None:
        super().__init__(spec)
        self.action = action

    def act(self, observations: Array, view: View) -> Array:
        space = self.spec.action_space
        return np.full((view.num_students, *(space.shape or ())), self.action)
