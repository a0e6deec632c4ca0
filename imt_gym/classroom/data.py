"""Equal-shaped tasks as arrays on one device, read through each student's task index."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from imt_gym.arrays import (
    Array,
    cast,
    dot,
    is_sparse,
    is_tensor,
    namespace,
    read_only,
    shared,
    take,
    to_device,
    to_numpy,
)
from imt_gym.batch import Batch
from imt_gym.config import Config
from imt_gym.datasets.checks import flat
from imt_gym.datasets.task import Task
from imt_gym.errors import TeachingError
from imt_gym.needs import KNOWLEDGE, require
from imt_gym.students import Forward, Linear, properties
from imt_gym.students.base import Carried, run
from imt_gym.students.linear import LinearForward

WEIGHT_LIMIT = 1e12
"""A student that is driven to diverge stops here, so that every value stays finite."""
USUAL_RANGES = {"float64": WEIGHT_LIMIT, "float32": 1e3}
"""How far weights and made-up examples can go, on data of unit size, and never overflow."""


class TaskData:
    """T tasks of M examples each. Under a validation reward, held-out rows leave the pool.

    `rows` is always (C, N), and `task` (N,).
    """

    def __init__(self, tasks: tuple[Task, ...], config: Config, validates: bool) -> None:
        self.tasks, self.task, self.config, self.device = tasks, tasks[0], config, config.device
        self.student, self.loss = self.task.student, self.task.student.loss
        self.batch_size = int(config.batch_size or self.task.batch_size)
        self.per_step = self.batch_size if config.whole_batch else 1
        """How many examples a step teaches."""
        facts = {
            "validation": validates,
            "target_accuracy": config.target_accuracy is not None,
            "own_goal": config.own_goal is not None,
            "images": bool(self.task.image_shape)
            and all(np.ptp(part) == 0 for part in self.task.scaler[:2]),
            "classes": self.loss.classes > 0,
            "one_output": self.loss.outputs == 1,
            "least_squares": self.student.kind == "least_squares",
            "one_task": len(tasks) == 1,
            "real_answers": config.answers == "real",
            "queries": config.queries is not None,
            "dense": not is_sparse(self.task.x_train),
            "same_features": config.teacher_features == "same",
            "numpy": self.device is None,
            "target_weights": not self.task.target.in_outputs,
            "whole_batch" if config.whole_batch else "one_example": True,
        }
        self.provides = KNOWLEDGE[config.knowledge] | properties(self.student).provides
        self.provides |= {name for name, holds in facts.items() if holds}
        if self.provides >= {"linear", "dense", "one_example"} and "weights" not in self.provides:
            self.provides |= {"estimate"}
        self.sparse = not facts["dense"]
        if validates and not len(self.task.x_val):
            raise TeachingError("No class has a second row to validate on. Give x_val and y_val.")
        for option, wanted in (
            ("A list of tasks", len(tasks) > 1),
            ("device", config.device),
            ("screen", config.screen),
            ("queries", config.queries is not None),
            ("teacher_features", config.teacher_features != "same"),
            ("validate_on='all'", config.validate_on == "all"),
        ):
            self.require(option, *["dense"] * bool(wanted))

        # For short vectors, NumPy's broadcasting costs more than the arithmetic.
        self._tiled = len(tasks) == 1 and self.student.size <= 8 and self.device is None
        self.kept = [
            np.delete(np.arange(len(t.x_train)), t.held_out)
            if facts["validation"] and len(t.held_out)
            else slice(None)
            for t in tasks
        ]
        self._pools = [
            (flat(t.x_train if isinstance(k, slice) else t.x_train[k]), t.y_train[k])
            for t, k in zip(tasks, self.kept, strict=True)
        ]
        xs, ys = zip(*self._pools, strict=True)
        self.pool_size, self.input_size = xs[0].shape
        x = xs[0] if len(xs) == 1 else np.concatenate(xs)
        # Rows lie together, so a draw costs the same in any pool; but narrow ones gather slowly.
        self.x = x if self.sparse else self.array(np.asfortranarray(x) if x.shape[1] <= 4 else x)
        """Every task's pool, one after another: (T·M, D)."""
        self.y = self.array(self.task.labels(np.concatenate(ys)))
        """(T·M, K)"""
        self._pool = [
            shared(a) if self.sparse else a.reshape(len(xs), self.pool_size, -1).swapaxes(0, 2)
            for a in (self.x, self.y)
        ]

    def require(self, who: str, *needs: str) -> None:
        require(who, needs, self.provides)

    def move(self, values: ArrayLike) -> Array:
        """`values` on this device."""
        return to_device(values, self.device)

    def array(self, values: ArrayLike) -> Array:
        """`values` in the student's precision, on this device; read-only if NumPy."""
        if self.device is not None and is_tensor(values):
            return cast(self.move(values), self.x.dtype)
        array = to_numpy(values).astype(self.student.dtype, copy=False)
        return read_only(array) if self.device is None else self.move(array)

    def gather(self, table: Array, rows: Array, task: Array) -> Array:
        """From a table (T·M, size) with a line for each example, (size, C, N)."""
        if len(self.tasks) > 1:
            rows = rows + task * self.pool_size
        if isinstance(table, np.ndarray):
            if table.flags.f_contiguous:
                return table.T.take(rows, 1)
            if table.shape[1] <= 32 and table.shape[1] * len(rows) <= 2000:
                return np.ascontiguousarray(table.take(rows, 0).transpose(2, 0, 1))
        elif self.sparse:
            return type(self._pool[0])(table[rows.ravel()], rows.shape[1])
        return take(table, rows.T).swapaxes(0, 2)  # as batched matrix products want them

    def examples(self, rows: Array, task: Array) -> Batch:
        return Batch(self.gather(self.x, rows, task), self.gather(self.y, rows, task))

    def pool(self, task: Array) -> Batch:
        return Batch(*(self.by_task(array, task) for array in self._pool))

    def pool_forward(self, weights: Array, task: Array, carried: Carried) -> Forward:
        """The students on the whole pool. Linear ones share its lengths from step to step."""
        x = self.by_task(self._pool[0], task)
        if isinstance(self.student, Linear) and not self.sparse:
            return LinearForward(self.student, weights, x, self.by_task(self._sq_lengths, task))
        return run(self.student, weights, x, carried)

    def target(self, task: Array) -> Array:
        """w*, (P, N) or (P, 1)."""
        if self._tiled:
            return _tiled_target(self, len(task))
        return self.by_task(self.targets, task)

    def validation_split(self, task: Array) -> Batch:
        return Batch(*(self.by_task(array, task) for array in self._validation[:2]))

    def by_task(self, stacked: Array, task: Array) -> Array:
        """Each student's entry of an array (..., T). A single task is shared, not copied."""
        return stacked if len(self.tasks) == 1 else stacked[..., task]

    def shaped(self, x: Array) -> Array:
        """Inputs (..., D) in the task's own shape, and as whole numbers if they are ids."""
        x = (
            x.reshape(*x.shape[:-1], *self.task.x_train.shape[1:])
            if x.shape[-1] == self.input_size
            else x
        )
        return x if "real_inputs" in self.provides else cast(x, namespace(x).int64)

    def stack(self, splits: list[tuple[np.ndarray, np.ndarray]]) -> Batch:
        """Each task's (x, y) as one batch whose last axis is T."""
        y = np.stack([self.task.labels(y).T for _, y in splits], axis=-1)
        if self.sparse:
            return Batch(shared(splits[0][0]), self.array(y))
        x = np.stack([flat(x) for x, _ in splits]).T  # each example stays in one piece
        return Batch(self.array(x), self.array(y))

    @cached_property
    def targets(self) -> Array:
        """(P, T)"""
        self.require("Reading the distance or the scores", "target", "target_weights")
        return self.array(np.stack([task.w_star for task in self.tasks], axis=-1))

    @cached_property
    def target_outputs(self) -> Array:
        """What the target says of each example, (T·M, K)."""
        self.require("Reading the target's outputs", "target")
        if self.task.target.in_outputs:
            pools = zip(self.tasks, self.kept, strict=True)
            return self.array(
                np.concatenate([t.target.outputs(t.x_train)[kept] for t, kept in pools])
            )
        carried: Carried = ()
        buffers: list[Any] = [task.target.weights()[1] for task in self.tasks]
        if all(part is not None for part in buffers):
            carried = self.array(np.stack(buffers, -1)), self.move(np.zeros(len(buffers), int))
        outputs = run(self.student, self.targets, self._pool[0], carried).outputs
        return outputs.swapaxes(0, 2).reshape(len(self.x), -1)

    @cached_property
    def weight_limit(self) -> float:
        """A module guards its own outputs. Other students need a limit that suits the data."""
        if self.student.kind == "module":
            return WEIGHT_LIMIT
        size = max(abs(part).max() for t in self.tasks for part in (t.w0, t.labels(t.y_train)))
        return min(USUAL_RANGES[self.student.dtype] * max(float(size), 1), WEIGHT_LIMIT)

    # Scales, which bring features and policies' inputs to about 1

    @cached_property
    def weight_scale(self) -> float:
        return self.task.init_std

    @cached_property
    def input_scale(self) -> float:
        return float(np.mean([task.x_rms for task in self.tasks]))

    @cached_property
    def gradient_scale(self) -> float:
        return float(self.label_scale * np.sqrt(self.entries * self.input_scale**2 + 1) * 1.5)

    @cached_property
    def entries(self) -> float:
        """How many numbers an input holds, on average."""
        return self.x.size / len(self.x) if self.sparse else self.input_size

    @cached_property
    def neutral_label(self) -> float:
        """Each entry of the uniform label; zero for regression."""
        return 1 / self.loss.classes if self.loss.classes else 0.0

    @cached_property
    def label_scale(self) -> float:
        return 0.5 if self.loss.classes else float(self.task.y_train.std()) or 1.0

    @cached_property
    def _validation(self) -> Batch:
        self.require("Reading the validation loss", "validation")
        splits, labels = [(task.x_val, task.y_val) for task in self.tasks], self.task.labels
        if self.config.validate_on == "all":
            splits = [
                (np.concatenate([flat(x), pool_x]), np.concatenate([labels(y), labels(pool_y)]))
                for (x, y), (pool_x, pool_y) in zip(splits, self._pools, strict=True)
            ]
        return self.stack(splits)

    @cached_property
    def _sq_lengths(self) -> Array:
        return dot(self._pool[0], self._pool[0])


@lru_cache(maxsize=4)
def _tiled_target(data: TaskData, students: int) -> Array:
    return read_only(data.targets.repeat(students, 1))
