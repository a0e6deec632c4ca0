"""A task: the data, the student, its start w0, the target w*, and the teaching budget."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from imt_gym.arrays import lazy, read_only
from imt_gym.datasets.checks import MAX_HORIZON, MAX_MAGNITUDE, as_finite, as_labels, as_weights
from imt_gym.datasets.prepare import Choices, Scaler, table_fields, task_fields
from imt_gym.datasets.task_file import read_task, task_arrays
from imt_gym.errors import TeachingError, check_count, check_number
from imt_gym.files import atomic_write
from imt_gym.students import Student

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch.nn import Module


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """Immutable. Build one with `from_arrays` or `load`, and vary it with `dataclasses.replace`."""

    x_train: np.ndarray
    y_train: np.ndarray
    """Indices into `classes`, or numbers for regression; a distilled set has soft labels (M, K)."""
    x_test: np.ndarray
    y_test: np.ndarray
    x_val: np.ndarray
    y_val: np.ndarray
    held_out: np.ndarray
    """The training rows that make up the validation split; empty if it was given separately."""
    student: Student
    w0: np.ndarray
    w_star: np.ndarray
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

    def _freeze(self, name: str, array: np.ndarray) -> None:
        object.__setattr__(self, name, read_only(array))

    @staticmethod
    def from_arrays(
        x_train: ArrayLike,
        y_train: ArrayLike,
        x_test: ArrayLike | None = None,
        y_test: ArrayLike | None = None,
        **choices: Unpack[Choices],
    ) -> "Task":
        """A task from arrays or DataFrames. `notes` names each default that was chosen.

        Args:
            x_train: The pool's inputs, (rows, features).
            y_train: A class or a number for each row.
            x_test: The inputs on which students are scored.
            y_test: Their labels.
            choices: See `imt_gym.datasets.prepare.Choices`.
        """
        return Task(**task_fields(x_train, y_train, x_test, y_test, choices))

    @staticmethod
    def from_table(
        table: "str | PathLike[str] | DataFrame",
        target: str,
        drop: str | Sequence[str] = (),
        categorical: str | Sequence[str] = (),
        header: bool | None = None,
        decimal: str | None = None,
        **choices: Unpack[Choices],
    ) -> "Task":
        """A task from a table, with a fifth of it kept to test on.

        Args:
            table: A CSV, .csv.gz, .xlsx or Parquet file, or a DataFrame.
            target: The column to predict.
            drop: Columns to leave out.
            categorical: Columns to read as categories, exactly as spelt.
            header: False if the file has none, and its columns are 0, 1, 2 and so on. True if its
                names are numbers.
            decimal: The decimal mark of numbers that could have either, "." or ",".
            choices: See `imt_gym.datasets.prepare.Choices`.
        """
        return Task(**table_fields(table, target, drop, categorical, header, decimal, choices))

    @staticmethod
    def load(path: str | PathLike[str], student: "Student | Module | None" = None) -> "Task":
        """Read a task file.

        Args:
            path: An .npz from `save`, or one of plain arrays.
            student: A student of your own. A file holds no code, so it must be given again.
        """
        return read_task(path, student, Task)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a task file to `path`, whole or not at all."""
        with atomic_write(path) as file:
            np.savez(file, **task_arrays(vars(self)))

    def labels(self, y: np.ndarray) -> np.ndarray:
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
