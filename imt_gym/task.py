"""A task: the data, the student, its start w0, the target w*, and the teaching budget."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from imt_gym.arrays import Array, lazy, read_only, to_numpy
from imt_gym.errors import TeachingError, check_choice, check_count, check_number, keywords
from imt_gym.students import Student

MAX_HORIZON = 10_000_000
MAX_MAGNITUDE = 1e9
"""With data, weights and steps this small, a bounded step cannot overflow a float32 observation."""


class Scaler(NamedTuple):
    """What was subtracted from, and then divided into, the features and the regression target."""

    x_mean: Array
    x_scale: Array
    y_mean: float
    y_scale: float


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """Immutable. Build one with `from_arrays` or `load`, and vary it with `dataclasses.replace`."""

    x_train: Array
    y_train: Array
    """Indices into `classes`, or numbers for regression; a distilled set has soft labels (M, K)."""
    x_test: Array
    y_test: Array
    x_val: Array
    y_val: Array
    held_out: Array
    """The training rows that make up the validation split; empty if it was given separately."""
    student: Student
    w0: Array
    w_star: Array
    """Flat, like `w0`: the weight matrix row by row, then the bias."""
    lr: float
    horizon: int
    l2: float
    init_std: float
    scaler: Scaler
    classes: tuple[Any, ...] = ()
    batch_size: int = 1
    notes: tuple[str, ...] = field(default=())
    """What was chosen when the task was made."""

    def __post_init__(self) -> None:
        check_number("lr", self.lr, 1e-30, 1e6)
        check_number("l2", self.l2, 0, 1e6)
        check_number("init_std", self.init_std, 1e-30, MAX_MAGNITUDE)
        check_count("horizon", self.horizon, 1, MAX_HORIZON)
        check_count("batch_size", self.batch_size, 1, 4096)
        for name in ("w0", "w_star"):
            self._freeze(name, as_weights(name, getattr(self, name), self.student.size))
        self._freeze("held_out", np.asarray(self.held_out, np.int64))
        for split in ("train", "test", "val"):
            x, y = (as_finite(name, getattr(self, name)) for name in (f"x_{split}", f"y_{split}"))
            shapes = [x.shape[:1], (*x.shape[:1], self.student.loss.outputs)]
            if x.ndim != 2 or y.shape not in shapes or x.shape[1] != len(self.scaler.x_mean):
                raise TeachingError(f"x_{split} {x.shape} and y_{split} {y.shape} do not fit.")
            hard = self.classes and y.ndim == 1
            if hard and not np.isin(y, range(len(self.classes))).all():
                raise TeachingError(f"y_{split} must hold indices into classes {self.classes}.")
            self._freeze(f"x_{split}", np.ascontiguousarray(x, self.student.dtype))
            self._freeze(f"y_{split}", y.astype(np.int64) if hard else y)
        if not np.all((self.held_out >= 0) & (self.held_out < len(self.x_train))):
            raise TeachingError("held_out must hold row numbers of x_train.")

    def _freeze(self, name: str, array: Array) -> None:
        object.__setattr__(self, name, read_only(array))

    @staticmethod
    def from_arrays(
        x_train: Any, y_train: Any, x_test: Any = None, y_test: Any = None, **choices: Any
    ) -> "Task":
        """A task from arrays or DataFrames; `datasets.prepare.prepare_task` lists the choices."""
        from imt_gym.datasets.prepare import prepare_task

        for name in choices:
            check_choice("keyword", name, keywords(prepare_task)[3:])
        return prepare_task(x_train, y_train, x_test, y_test, **choices)

    @staticmethod
    def from_table(table: Any, target: str, **choices: Any) -> "Task":
        """A task from a CSV, Excel or Parquet file, or a DataFrame. A fifth is kept to test on."""
        from imt_gym.datasets.prepare import prepare_table

        return prepare_table(table, target, **choices)

    @staticmethod
    def load(path: str | PathLike[str], student: Any = None) -> "Task":
        """Read a task file. A file holds no code, so pass a student of your own again."""
        from imt_gym.datasets.task_file import read_task

        return read_task(path, student)

    def save(self, path: str | PathLike[str]) -> None:
        from imt_gym.datasets.task_file import write_task

        write_task(self, path)

    def labels(self, y: Array) -> Array:
        """Class indices or numbers (M,) as the student's labels (M, K)."""
        return as_labels(y, self.student)

    @lazy
    def x_rms(self) -> float:
        """The typical size of one feature."""
        squares = np.einsum("md,md->", self.x_train, self.x_train, dtype=np.float64)
        return float(np.sqrt(squares / self.x_train.size)) or 1.0

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        return self  # Gymnasium deep-copies every environment's arguments

    def __repr__(self) -> str:
        rows, features = self.x_train.shape
        return (
            f"Task({self.student.kind}, {rows:,} × {features} training data, "
            f"lr={self.lr:g}, horizon={self.horizon}, l2={self.l2:g})"
        )


def as_labels(y: Array, student: Student) -> Array:
    outputs = student.loss.outputs
    if y.ndim == 1:
        y = y[:, None] if outputs == 1 else y[:, None] == np.arange(outputs)
    return y.astype(student.dtype)


def as_finite(name: str, values: Any, limit: float = MAX_MAGNITUDE) -> Array:
    """`values` as floats, all finite and within ±`limit`."""
    try:
        array = to_numpy(values)
        if array.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        array = array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TeachingError(f"{name} must be an array of numbers: {error}") from error
    if array.size and not -limit <= float(array.min()) <= float(array.max()) <= limit:
        where = tuple(np.argwhere(~(np.abs(array, dtype=np.float64) <= limit))[0].tolist())
        if np.isfinite(array[where]):
            raise TeachingError(f"{name} holds {array[where]:g} at {where}. Rescale to ±{limit:g}.")
        raise TeachingError(f"{name} holds NaN or infinity at {where}. Drop or fill it.")
    return array


def as_weights(name: str, values: Any, size: int) -> Array:
    weights = as_finite(name, values).astype(np.float64)
    if weights.shape != (size,):
        raise TeachingError(
            f"{name} has shape {weights.shape}, but the student has {size} weights. "
            "Give them flat: the weight matrix row by row, then the bias."
        )
    return weights
