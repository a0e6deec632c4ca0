"""What the core asks of a capability, and what a capability declares to teachers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from gymnasium import spaces

from imt_gym.arrays import Array, pick
from imt_gym.batch import Batch
from imt_gym.classroom.beliefs import Beliefs
from imt_gym.classroom.data import TaskData
from imt_gym.classroom.draw import Draw
from imt_gym.classroom.history import RowHistory
from imt_gym.errors import TeachingError
from imt_gym.replay import Evidence


class Predicted(Draw, ABC):
    """A draw, with the students' predictions on it: all that a capability may read."""

    @property
    @abstractmethod
    def outputs(self) -> Array:
        """Logits or numbers, (K, C, N)."""

    @property
    @abstractmethod
    def prediction(self) -> Array:
        """(K, C, N)"""

    @property
    @abstractmethod
    def noise(self) -> Array:
        """Three uniform numbers for each example, (3, C, N). They belong to the draw."""

    @property
    @abstractmethod
    def row_history(self) -> RowHistory: ...

    @property
    @abstractmethod
    def beliefs(self) -> Beliefs: ...

    @property
    @abstractmethod
    def evidence(self) -> Evidence: ...


class Examples(Predicted):
    """Another draw's examples, each passed through `change` when read, with any other labels."""

    def __init__(
        self, draw: Predicted, change: Callable[[Array], Array], y: Array | None = None
    ) -> None:
        super().__init__(draw.data, draw.task, change(draw.rows[None])[0])
        self.draw, self.change, self.labels = draw, change, y

    @cached_property
    def x(self) -> Array:
        return self.change(self.draw.x)

    @cached_property
    def y(self) -> Array:
        return self.change(self.draw.y if self.labels is None else self.labels)

    @cached_property
    def target_outputs(self) -> Array:
        return self.change(self.draw.target_outputs)

    @cached_property
    def first(self) -> Batch:
        return Batch(self.x[:, :1], self.y[:, :1])

    @property
    def outputs(self) -> Array:
        return self.change(self.draw.outputs)

    @property
    def prediction(self) -> Array:
        return self.change(self.draw.prediction)

    @property
    def noise(self) -> Array:
        return self.change(self.draw.noise)

    @property
    def row_history(self) -> RowHistory:
        return self.draw.row_history

    @property
    def beliefs(self) -> Beliefs:
        return self.draw.beliefs

    @property
    def evidence(self) -> Evidence:
        return self.draw.evidence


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
    batches: ClassVar[bool] = False
    """Whether `decode` also takes an action for each of a batch's examples: `whole_batch=True`."""
    shared: ClassVar[bool] = False
    """Whether `shared_action` is its default."""
    members = slots = 1
    """On whole batches, how many examples or candidates a step has, and how many get an action."""
    levels = 0
    """There, how many discrete actions each has."""
    keeps_inputs = False
    """Whether every action teaches the inputs drawn, so that one forward pass serves them all."""
    inputs: Constraint | None = None
    """The inputs that an action may make up, if it makes any."""
    labels: Constraint | None = None

    @abstractmethod
    def __init__(self, data: TaskData, **options: Any) -> None: ...

    @cached_property
    def each(self) -> Capability:
        """What acts on one example: itself, unless it applies another to each of a batch's."""
        return self

    @property
    def options_are_drawn(self) -> bool:
        """Whether the inputs of `options` are those drawn."""
        return self.keeps_inputs

    def space(self) -> spaces.Space[Any]:
        if not self.size:
            count = self.levels or self.option_count
            return (
                spaces.Discrete(count)
                if self.slots == 1
                else spaces.MultiDiscrete([count] * self.slots)
            )
        bound = 1.0 if "bounded" in self.provides else np.inf
        return spaces.Box(-bound, bound, (self.slots * self.size,), np.float32)

    def unflatten(self, actions: Array) -> Array:
        """An environment's actions, one example's after another, as `decode` takes them."""
        if not self.size:
            return actions[None] if actions.ndim == 1 else actions.T
        return actions.reshape(len(actions), -1, self.size).swapaxes(0, 2)

    def picked(self, moment: Predicted, actions: Array) -> Array:
        """Which of the examples drawn are taught, (B, N), if the capability selects."""
        return actions

    def rows_taught(self, moment: Predicted, actions: Array) -> Array:
        """The pool's rows that these actions teach, (B, N), if the capability selects."""
        picked = self.picked(moment, actions)
        return picked if "whole_pool" in self.provides else pick(moment.rows, picked)

    def label_set(self, moment: Predicted) -> Constraint | None:
        """The labels allowed at this moment."""
        return self.labels

    @abstractmethod
    def decode(self, moment: Predicted, actions: Array) -> Batch: ...

    def options(self, moment: Predicted) -> Batch:
        """What each discrete action would teach or, for continuous actions, fixed probes."""
        return moment.first

    def encode(self, moment: Predicted, wanted: Any) -> Array:
        """The actions nearest to what is `wanted`, in natural units: λ (C, N) or a `Batch`."""
        raise TeachingError("These actions are scores, so there is nothing to encode.")
