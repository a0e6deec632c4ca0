"""What every capability has, and the dial that most of them turn."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from gymnasium import spaces

from imt_gym.arrays import Array, cast, namespace, take
from imt_gym.batch import Batch
from imt_gym.classroom import Moment
from imt_gym.errors import TeachingError, check_count

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson

MAX_LEVELS = 2000


class Capability(ABC):
    """Turns actions into examples. Its constructor takes the lesson, then its options.

    Actions are (C, N) whole numbers or, for a Box, (size, C, N): C actions for each student.
    """

    needs: ClassVar[tuple[str, ...]] = ()
    provides: frozenset[str] = frozenset({"discrete", "bounded"})
    draws = 1
    """How many examples are drawn at each step."""
    option_count = 1
    """How many examples `options` gives."""

    @abstractmethod
    def __init__(self, lesson: "Lesson", **options: Any) -> None: ...

    def space(self) -> spaces.Space[Any]:
        return spaces.Discrete(self.option_count)

    @abstractmethod
    def decode(self, moment: Moment, actions: Array) -> Batch: ...

    @abstractmethod
    def options(self, moment: Moment) -> Batch:
        """What each discrete action would teach or, for continuous actions, fixed probes."""

    @abstractmethod
    def encode(self, moment: Moment, wanted: Any) -> Array:
        """The actions nearest to what is `wanted`, in natural units: λ (C, N) or a `Batch`."""


class Dial(Capability):
    """One number λ from 0 to 1: `levels` evenly spaced values, or any value if `continuous`."""

    def __init__(self, lesson: "Lesson", levels: int = 3, continuous: bool = False) -> None:
        check_count("levels", levels, 2, MAX_LEVELS)
        if not isinstance(continuous, bool):
            raise TeachingError(f"continuous must be True or False, not {continuous!r}.")
        self.continuous = continuous
        self.option_count = 3 if continuous else int(levels)
        self.grid = lesson.array(np.linspace(0, 1, self.option_count))
        if continuous:
            self.provides = frozenset({"continuous", "bounded"})

    @abstractmethod
    def blend(self, moment: Moment, lam: Array) -> Batch:
        """The examples for λ of shape (C, N)."""

    def space(self) -> spaces.Space[Any]:
        return spaces.Box(-1, 1, (1,), np.float32) if self.continuous else super().space()

    def decode(self, moment: Moment, actions: Array) -> Batch:
        return self.blend(
            moment, (actions[0] + 1) / 2 if self.continuous else take(self.grid, actions)
        )

    def options(self, moment: Moment) -> Batch:
        return self.blend(moment, self.grid[:, None])

    def encode(self, moment: Moment, wanted: Array) -> Array:
        lam = wanted.clip(0, 1)
        if self.continuous:
            return 2 * lam[None] - 1
        return cast((lam * (self.option_count - 1)).round(), namespace(lam).int64)
