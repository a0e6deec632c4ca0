"""A task: the data, the student, its start w0, the target w*, and the teaching budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from imt_gym.arrays import is_sparse, read_only
from imt_gym.datasets.checks import (
    MAX_HORIZON,
    MAX_MAGNITUDE,
    as_finite,
    as_labels,
    as_weights,
    flat,
)
from imt_gym.datasets.prepare import Choices, table_fields, task_fields
from imt_gym.datasets.rates import mean_sq_norm
from imt_gym.datasets.source import Reading, Source
from imt_gym.datasets.splits import Scaler, as_inputs
from imt_gym.datasets.target import Target
from imt_gym.datasets.task_file import read_task, task_arrays
from imt_gym.errors import TeachingError, check_choice, check_count, check_number
from imt_gym.files import atomic_write
from imt_gym.students import Student, properties

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch.nn import Module
    from torch.utils.data import Dataset


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Task:
    """Immutable. Build one with `from_arrays` or `load`, and vary it with `dataclasses.replace`."""

    x_train: np.ndarray
    y_train: np.ndarray
    """Indices into `classes`, or numbers for regression; or soft labels (M, K)."""
    x_test: np.ndarray
    y_test: np.ndarray
    x_val: np.ndarray
    y_val: np.ndarray
    held_out: np.ndarray
    """The training rows that make up the validation split; empty if it was given separately."""
    student: Student
    w0: np.ndarray
    target: Target
    lr: float
    horizon: int
    l2: float
    init_std: float
    scaler: Scaler
    classes: tuple[Any, ...] = ()
    batch_size: int = 1
    notes: tuple[str, ...] = ()
    """What was chosen when the task was made."""
    source: Source = Source()  # noqa: RUF009
    """The user's own columns and row numbers."""

    def __init__(self, w_star: ArrayLike | None = None, **values: Any) -> None:
        for name, value in values.items():
            check_choice("field", name, [item.name for item in fields(self)])
            object.__setattr__(self, name, value)
        if w_star is not None:
            given = read_only(as_weights("w_star", w_star, self.student.size))
            object.__setattr__(self, "target", Target((given, None)))
        check_number("lr", self.lr, 1e-30, 1e6)
        check_number("l2", self.l2, 0, 1e6)
        check_number("init_std", self.init_std, 1e-30, MAX_MAGNITUDE)
        check_count("horizon", self.horizon, 1, MAX_HORIZON)
        check_count("batch_size", self.batch_size, 1, 4096)
        self._freeze("w0", as_weights("w0", self.w0, self.student.size))
        self._freeze("held_out", np.asarray(self.held_out, np.int64))
        for split in ("train", "test", "val"):
            x = as_inputs(f"x_{split}", getattr(self, f"x_{split}"))
            y = as_finite(f"y_{split}", getattr(self, f"y_{split}"))
            shapes = [x.shape[:1], (*x.shape[:1], self.student.loss.outputs)]
            if x.ndim < 2 or y.shape not in shapes or flat(x).shape[1] != len(self.scaler.x_mean):
                raise TeachingError(f"x_{split} {x.shape} and y_{split} {y.shape} do not fit.")
            hard = self.classes and y.ndim == 1
            if hard and not np.isin(y, range(len(self.classes))).all():
                raise TeachingError(f"y_{split} must hold indices into classes {self.classes}.")
            x = x if is_sparse(x) else read_only(np.ascontiguousarray(x, self.input_dtype))
            object.__setattr__(self, f"x_{split}", x)
            self._freeze(f"y_{split}", y.astype(np.int64) if hard else y)
        if not np.all((self.held_out >= 0) & (self.held_out < len(self.x_train))):
            raise TeachingError("held_out must hold row numbers of x_train.")
        object.__setattr__(self, "source", self.source.of(self.x_train, self.y_train))

    if TYPE_CHECKING:  # `dataclasses.replace` takes it, though it is no field
        w_star: np.ndarray = field(default_factory=lambda: np.zeros(0))
    else:

        @property
        def w_star(self) -> np.ndarray:
            """Flat, like `w0`. A network's is trained when it is first read."""
            return self.target.weights()[0]

    @property
    def input_dtype(self) -> str:
        return self.student.dtype if "real_inputs" in properties(self.student).provides else "int64"

    def _freeze(self, name: str, array: np.ndarray) -> None:
        object.__setattr__(self, name, read_only(array))

    @staticmethod
    def from_arrays(
        x_train: ArrayLike | Dataset[Any],
        y_train: ArrayLike | None = None,
        x_test: ArrayLike | Dataset[Any] | None = None,
        y_test: ArrayLike | None = None,
        **choices: Unpack[Choices],
    ) -> Task:
        """A task from arrays or DataFrames. `notes` names each default that was chosen.

        Args:
            x_train: The pool's inputs, (rows, ...); a SciPy sparse matrix; or a torch `Dataset`
                of (input, label) pairs.
            y_train: A class, a number or class probabilities for each row.
            x_test: The inputs on which students are scored.
            y_test: Their labels.
            choices: See `imt_gym.datasets.prepare.Choices`.
        """
        return Task(**task_fields(x_train, y_train, x_test, y_test, choices))

    @staticmethod
    def from_table(
        table: str | PathLike[str] | DataFrame,
        target: str,
        drop: str | Sequence[str] = (),
        categorical: str | Sequence[str] = (),
        header: bool | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        **choices: Unpack[Choices],
    ) -> Task:
        """A task from a table, with a fifth of it kept to test on.

        Args:
            table: A CSV, .csv.gz, .xlsx or Parquet file, or a DataFrame.
            target: The column to predict.
            drop: Columns to leave out.
            categorical: Columns to read as categories, exactly as spelt.
            header: False if the file has none, and its columns are 0, 1, 2 and so on. True if its
                names are numbers.
            decimal: The decimal mark of numbers that could have either, "." or ",".
            encoding: That of a text file that is not UTF-8, such as "cp1251" or "shift_jis".
            sheet: The name of a workbook's sheet. By default, the first that names the target.
            choices: See `imt_gym.datasets.prepare.Choices`.
        """
        reading = Reading(target, header, encoding, sheet)
        return Task(**table_fields(table, reading, drop, categorical, decimal, choices))

    @staticmethod
    def load(path: str | PathLike[str], student: Student | Module | None = None) -> Task:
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

    @cached_property
    def image_shape(self) -> tuple[int, ...]:
        """Of one input, if it has two or three axes or is a square of pixels; otherwise ()."""
        shape, columns = self.x_train.shape[1:], self.source.columns
        if is_sparse(self.x_train) or self.input_dtype == "int64":
            return ()
        side, named = math.isqrt(shape[0]), columns and not columns[0].name.startswith("pixel")
        if shape == (side * side,) and side >= 8 and not named:
            return side, side
        return shape if len(shape) in (2, 3) else ()

    @cached_property
    def x_rms(self) -> float:
        """The typical size of one feature; of sparse ones, where it is not zero."""
        x = flat(self.x_train)
        return float(np.sqrt(mean_sq_norm(x) * len(x) / max(x.size, 1))) or 1.0

    def __deepcopy__(self, memo: dict[int, Any]) -> Task:
        return self  # Gymnasium deep-copies every environment's arguments

    def __repr__(self) -> str:
        shape = " × ".join(f"{size:,}" for size in self.x_train.shape)
        return (
            f"Task({self.student.kind}, {shape} training data, "
            f"lr={self.lr:g}, horizon={self.horizon}, l2={self.l2:g})"
        )
