"""The constants of an environment. `imt_gym.lessons` builds them from its options."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from imt_gym.arrays import Array
from imt_gym.classroom.capability import Capability
from imt_gym.classroom.data import TaskData
from imt_gym.classroom.update import UpdateRule
from imt_gym.config import Config
from imt_gym.needs import require
from imt_gym.students import Loss, Student


@dataclass(frozen=True, eq=False)
class Lesson:
    """Where `knowledge` hides w*, a lesson does not hold it, so nothing can leak it."""

    config: Config
    data: TaskData
    student: Student
    loss: Loss
    rule: UpdateRule
    capability: Capability
    provides: frozenset[str]
    """The keys of `imt_gym.needs.NEEDS` that hold here."""
    steps: int
    """The length of an episode."""
    objective: str
    """The unshaped reward, on which teachers are scored."""
    shaped_reward: str
    validate_every: int
    """The steps from one measurement on the validation split to the next."""
    validation_score: Callable[[Loss, Array, Array], Array] | None
    """What the reward measures there, besides the loss."""
    keeps_best_score: bool
    features: tuple[str, ...] = ()
    columns: int = 0
    """The width of an observation."""
    lens: np.ndarray | None = None
    """The map from the student's features to the teacher's own, if they differ (thesis §4.2)."""
    through_lens: Lesson | None = None

    @cached_property
    def as_teacher_sees(self) -> Lesson:
        """In the teacher's own features z, with its own optimum v*, and with what it assumes."""
        return self.through_lens or self

    @cached_property
    def query_budget(self) -> float:
        """How many queries a student answers in one episode."""
        each = self.config.queries
        return math.inf if each is None else math.floor(each * self.steps + 1e-9)

    @cached_property
    def questions(self) -> int:
        """The most that the environment itself asks at one step."""
        possible = self.capability.draws + (self.config.ask == "taught")
        return max(min(math.ceil(self.config.queries or 0), possible), 1)

    def require(self, who: str, *needs: str) -> None:
        require(who, needs, self.provides)

    def option(self, name: str) -> Any:
        """The value in effect of one of the environment's options; None if it is the default."""
        if name in ("lr", "horizon", "batch_size", "features"):
            return self.features if name == "features" else getattr(self.rule, name)
        return getattr(self.config, name, self.config.capability_options.get(name))

    @property
    def floats_per_student(self) -> int:
        """Roughly the largest arrays that a step makes, for sizing a class to the memory."""
        weights = self.student.size * (1 + self.rule.optimizer.slots + bool(self.rule.own_goal))
        drawn = self.capability.draws * self.data.entries
        validated = len(self.data.task.x_val) * ("validation" in self.provides)
        outputs = (self.capability.option_count + validated) * self.loss.outputs
        outputs += self.data.pool_size * (self.loss.outputs + 2) * ("row_history" in self.provides)
        outputs += self.data.pool_size * 8 * ("replay" in self.provides)
        return int(weights + drawn + outputs + self.columns)

    def __deepcopy__(self, memo: dict[int, Any]) -> Lesson:
        return self
