"""Checking actions before they touch any state."""

from typing import Any

import numpy as np

from imt_gym.arrays import Array, cast, is_tensor, namespace, to_numpy
from imt_gym.classroom import Lesson
from imt_gym.errors import TeachingError

INT64, UINT64 = np.dtype(np.int64), np.dtype(np.uint64)


class ActionChecker:
    """Returns N legal actions as the core takes them, or raises an error that names the fault."""

    def __init__(self, lesson: Lesson, students: int) -> None:
        self.space = space = lesson.capability.space()
        self.move, self.dtype = lesson.data.move, lesson.data.x.dtype
        self.shape = (students, *(space.shape or ()))
        self.count = (
            None
            if lesson.capability.size
            else lesson.capability.levels or lesson.capability.option_count
        )
        self.bound = 1.0 if "bounded" in lesson.provides else float(np.finfo(np.float32).max)

    def __call__(self, actions: Any) -> Array:
        # The usual case, in the fewest calls. Without its sign, a negative action looks huge.
        usual = (
            type(actions) is np.ndarray and actions.dtype == INT64 and actions.shape == self.shape
        )
        if usual and self.count and actions.view(UINT64).max() < self.count:
            return self.move(actions)
        if not is_tensor(actions):
            actions = self._numbers(actions)
        if actions.shape != self.shape:
            raise TeachingError(
                f"The actions have shape {tuple(actions.shape)}, but {self.shape[0]} student(s) "
                f"acting in {self.space} need shape {self.shape}."
            )
        actions = self.move(actions)
        if self.count is None:
            if not float(abs(actions).max()) <= self.bound:
                raise self._illegal(actions, abs(actions) <= self.bound)
            # A copy: the caller may reuse its buffer, and the example taught is kept.
            return cast(actions, self.dtype) * 1
        legal = (actions >= 0) & (actions < self.count) & (actions.clip(0, self.count) % 1 == 0)
        if not legal.all():
            raise self._illegal(actions, legal)
        return cast(actions, namespace(actions).int64)

    def one(self, action: Any) -> Array:
        """A single environment's action as a batch of one."""
        action = self._numbers(action)
        if action.shape != self.shape[1:] and (self.shape[1:] or action.shape != (1,)):
            raise TeachingError(
                f"The action has shape {action.shape}, but {self.space} needs {self.shape[1:]}."
            )
        return action.reshape(self.shape)

    def _numbers(self, actions: Any) -> Array:
        if type(actions) is not np.ndarray:
            try:
                actions = to_numpy(actions)
            except ValueError as error:
                raise TeachingError(f"The actions do not form an array: {error}") from error
        if actions.dtype.kind not in "iufb":
            raise TeachingError(f"Actions must be numbers in {self.space}, not {actions!r}.")
        return actions

    def _illegal(self, actions: Array, legal: Array) -> TeachingError:
        where = tuple(np.argwhere(~to_numpy(legal))[0])
        value = to_numpy(actions)[where]
        fault = "is NaN" if value != value else f"{value} is out of range"
        return TeachingError(f"Student {where[0]}'s action {fault}: it must lie in {self.space}.")
