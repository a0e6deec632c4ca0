"""A bank of equal-shaped tasks, read through each student's task index."""

from typing import Any

import numpy as np

from imt_gym.arrays import Array, dot, is_tensor, lazy, read_only, take, to_device, to_numpy
from imt_gym.batch import Batch
from imt_gym.students import Forward, Linear, Student
from imt_gym.task import Task


class Bank:
    """The tasks' data on one device. A single task is a bank of one.

    With `validate_on`, rows held out for validation leave the pool.
    """

    def __init__(
        self, tasks: tuple[Task, ...], device: str | None, validate_on: str | None
    ) -> None:
        self.tasks, self.task, self.device = tasks, tasks[0], device
        self.student: Student = self.task.student
        self.linear = isinstance(self.student, Linear)
        self.validate_on, self.validates = validate_on, validate_on is not None
        self._pools = [
            (np.delete(t.x_train, t.held_out, 0), np.delete(t.y_train, t.held_out, 0))
            if self.validates and len(t.held_out)
            else (t.x_train, t.y_train)
            for t in tasks
        ]
        xs, ys = zip(*self._pools, strict=True)
        self.pool_size = len(xs[0])
        x = xs[0] if len(xs) == 1 else np.concatenate(xs)
        # Rows lie together, so a draw costs the same in any pool; but narrow ones gather slowly.
        self.x = self.array(np.asfortranarray(x) if x.shape[1] <= 4 else x)
        """Every task's pool, one after another: (T·M, D)."""
        self.y = self.array(self.task.labels(np.concatenate(ys)))
        by_task = (a.reshape(len(xs), self.pool_size, -1).swapaxes(0, 2) for a in (self.x, self.y))
        self._whole_pool = Batch(*by_task)

    def array(self, values: Any) -> Array:
        """`values` in the student's precision, on this device; read-only if NumPy."""
        if self.device is not None and is_tensor(values):
            return values.to(self.device, self.x.dtype)
        array = to_numpy(values).astype(self.student.dtype, copy=False)
        return read_only(array) if self.device is None else to_device(array, self.device)

    def inputs(self, rows: Array, task: Array) -> Array:
        return self._gather(self.x, rows, task)

    def labels(self, rows: Array, task: Array) -> Array:
        return self._gather(self.y, rows, task)

    def examples(self, rows: Array, task: Array) -> Batch:
        return Batch(self.inputs(rows, task), self.labels(rows, task))

    def pool(self, task: Array) -> Batch:
        return Batch(*(self.by_task(array, task) for array in self._whole_pool[:2]))

    def target(self, task: Array) -> Array:
        if self.student.size <= 8:  # for short vectors, NumPy's broadcasting costs more than a copy
            return take(self.targets, task, axis=1)
        return self.by_task(self.targets, task)

    def target_outputs(self, rows: Array, task: Array) -> Array:
        return self._gather(self._target_outputs, rows, task)

    def validation_split(self, task: Array) -> Batch:
        return Batch(*(self.by_task(array, task) for array in self.validation[:2]))

    def forward(self, weights: Array, x: Array) -> Forward:
        """The student's forward pass. On the whole pool, it reuses the inputs' lengths."""
        forward = self.student.forward(weights, x)
        if x is self._whole_pool.x and self.linear:
            forward.input_sq_norm = self._pool_sq_norm  # type: ignore[attr-defined]
        return forward

    def by_task(self, stacked: Array, task: Array) -> Array:
        """Each student's entry of an array whose last axis is the bank; one task is shared."""
        return stacked if len(self.tasks) == 1 else stacked[..., task]

    def stack(self, splits: list[tuple[Array, Array]]) -> Batch:
        """Each task's (x, y) as one batch whose last axis is the bank."""
        x = np.stack([x.T for x, _ in splits], axis=-1)
        y = np.stack([self.task.labels(y).T for _, y in splits], axis=-1)
        return Batch(self.array(x), self.array(y))

    def require(self, who: str, *needs: str) -> None:
        """A bank hides nothing. A `Lesson` refuses here what its settings do not provide."""

    @lazy
    def targets(self) -> Array:
        self.require("Reading the distance or the scores", "target")
        return self.array(np.stack([task.w_star for task in self.tasks], axis=-1))

    @lazy
    def validation(self) -> Batch:
        self.require("Reading the validation loss", "validation")
        splits, labels = [(task.x_val, task.y_val) for task in self.tasks], self.task.labels
        if self.validate_on == "all":
            splits = [
                (np.concatenate([x, pool_x]), np.concatenate([labels(y), labels(pool_y)]))
                for (x, y), (pool_x, pool_y) in zip(splits, self._pools, strict=True)
            ]
        return self.stack(splits)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Bank":
        return self

    def _gather(self, table: Array, rows: Array, task: Array) -> Array:
        if len(self.tasks) > 1:
            rows = rows + task * self.pool_size
        if self.device is None:
            if table.flags.f_contiguous:
                return table.T.take(rows, 1)
            if table.shape[1] <= 32 and table.shape[1] * len(rows) <= 2000:
                return np.ascontiguousarray(table.take(rows, 0).transpose(2, 0, 1))
        return take(table, rows.T).swapaxes(0, 2)  # as batched matrix products want them

    @lazy
    def _target_outputs(self) -> Array:
        outputs = self.student.forward(self.targets, self._whole_pool.x).outputs
        return outputs.swapaxes(0, 2).reshape(len(self.x), -1)

    @lazy
    def _pool_sq_norm(self) -> Array:
        assert isinstance(self.student, Linear)
        return dot(self._whole_pool.x, self._whole_pool.x) + float(self.student.bias)
