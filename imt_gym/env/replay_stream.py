"""The rows that `Replay` draws: whole passes, each planned from what the teacher asked for."""

import numpy as np

from imt_gym.arrays import Array
from imt_gym.classroom import Lesson, Moment
from imt_gym.classroom.moment import Untaught
from imt_gym.replay import ReplayMemory


class ReplayStream:
    """In the place of `ExampleStream`. A pass leaves out the rows that do not fill a batch."""

    def __init__(self, students: int, lesson: Lesson) -> None:
        self.lesson, self.pool = lesson, np.arange(lesson.data.pool_size)
        self.memory = ReplayMemory(students, len(self.pool))
        size = lesson.rule.batch_size
        self.batches = np.zeros((students, len(self.pool) // size, size), np.int64)
        self.keys, self.steps = np.zeros((2, students), np.int64)

    @property
    def rows(self) -> Array:
        """This step's draw, (B, N)."""
        return self.batches[np.arange(len(self.steps)), self.steps % self.batches.shape[1]].T

    def record(self, moment: Moment, actions: Array | Untaught) -> None:
        """Note the step that was just taken from `moment`."""
        if not isinstance(actions, Untaught):
            self.memory.record(
                moment.rows, moment.evidence, self.lesson.capability.unflatten(actions)
            )
        elif self.lesson.features:  # or else nobody reads it
            self.memory.record(moment.rows, moment.evidence, np.zeros((2, *moment.rows.shape)))

    def advance(self) -> Array:
        self.steps += 1
        self._plan(np.flatnonzero(self.steps % self.batches.shape[1] == 0))
        return self.rows

    def restart(self, students: Array, keys: Array) -> None:
        self.keys[students], self.steps[students] = keys, 0
        self.memory.forget(students)
        self._plan(students)

    def _plan(self, students: Array) -> None:
        _, length, size = self.batches.shape
        for student in students.tolist():
            seed = int(self.keys[student]) % 2**64, int(self.steps[student]) // length
            order = self.memory.plan(student, self.pool, len(self.pool), seed)
            self.batches[student] = order[: length * size].reshape(length, size)
