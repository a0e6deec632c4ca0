"""What the core asks of a capability, and what a capability declares to teachers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

import numpy as np
from gymnasium import spaces

from imt_gym.arrays import Array
from imt_gym.batch import Batch
from imt_gym.classroom.data import TaskData
from imt_gym.classroom.draw import Draw


class Predicted(Draw, ABC):
    """A draw, with the students' predictions on it: all that a capability may read."""

    @property
    @abstractmethod
    def prediction(self) -> Array:
        """(K, C, N)"""


class Constraint(Protocol):
    """A set in which made-up inputs or labels (size, C, N) must lie."""

    def project(self, values: Array) -> Array:
        """The set's nearest points."""

    def decode(self, actions: Array) -> Array:
        """The points of the set that actions in [−1, 1] stand for."""

    def encode(self, values: Array) -> Array:
        """The actions for points of the set."""


class Capability(ABC):
    """Turns actions into examples. Its constructor takes the data, then its options.

    Actions are (C, N) whole numbers or, for a Box, (size, C, N): C actions for each student.
    Every default below is safe; declaring more makes the step faster, or teachers more exact.
    """

    needs: ClassVar[tuple[str, ...]] = ()
    provides: frozenset[str] = frozenset({"discrete", "bounded"})
    draws = 1
    """How many examples are drawn at each step."""
    option_count = 1
    """How many examples `options` gives."""
    size = 0
    """The length of a continuous action."""
    keeps_inputs = False
    """Whether every action teaches the inputs drawn, so that one forward pass serves them all."""
    inputs: Constraint | None = None
    """The inputs that an action may make up, if it makes any."""
    labels: Constraint | None = None

    @abstractmethod
    def __init__(self, data: TaskData, **options: Any) -> None: ...

    @property
    def options_are_drawn(self) -> bool:
        """Whether the inputs of `options` are those drawn."""
        return self.keeps_inputs

    def space(self) -> spaces.Space[Any]:
        if not self.size:
            return spaces.Discrete(self.option_count)
        bound = 1.0 if "bounded" in self.provides else np.inf
        return spaces.Box(-bound, bound, (self.size,), np.float32)

    def label_set(self, moment: Predicted) -> Constraint | None:
        """The labels allowed at this moment."""
        return self.labels

    @abstractmethod
    def decode(self, moment: Predicted, actions: Array) -> Batch: ...

    def options(self, moment: Predicted) -> Batch:
        """What each discrete action would teach or, for continuous actions, fixed probes."""
        return moment.first

    @abstractmethod
    def encode(self, moment: Predicted, wanted: Any) -> Array:
        """The actions nearest to what is `wanted`, in natural units: λ (C, N) or a `Batch`."""
