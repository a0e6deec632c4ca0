"""The examples drawn for a step. No student is involved."""

from functools import cached_property

from imt_gym.arrays import Array, pick
from imt_gym.batch import Batch
from imt_gym.classroom.data import TaskData


class Draw:
    """C rows of the pool for each of N students, gathered when first read."""

    def __init__(self, data: TaskData, task: Array, rows: Array) -> None:
        self.data, self.task, self.rows = data, task, rows

    @cached_property
    def x(self) -> Array:
        """(D, C, N)"""
        return self.data.gather(self.data.x, self.rows, self.task)

    @cached_property
    def y(self) -> Array:
        """(K, C, N)"""
        return self.data.gather(self.data.y, self.rows, self.task)

    @cached_property
    def target_outputs(self) -> Array:
        """What the target says of them, (K, C, N)."""
        return self.data.gather(self.data.target_outputs, self.rows, self.task)

    @cached_property
    def first(self) -> Batch:
        """What plain SGD would be taught: the first example, or the first batch."""
        if len(self.rows) == self.data.per_step:
            return Batch(self.x, self.y)
        return self.data.examples(self.rows[: self.data.per_step], self.task)

    def pick(self, choices: Array) -> Batch:
        """Each student's `choices` (Q, N) among its draw."""
        return self.data.examples(pick(self.rows, choices), self.task)
