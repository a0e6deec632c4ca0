"""Telling classes from numbers, and turning labels into class indices."""

from typing import Any

import numpy as np

from imt_gym.arrays import Array, to_numpy
from imt_gym.errors import TeachingError
from imt_gym.students import Student
from imt_gym.task import as_finite

MAX_GUESSED_CLASSES = 20
MAX_CLASSES = 1000


def as_column(name: str, values: Any) -> Array:
    """Labels as one flat array of numbers or of strings, with none missing."""
    y = to_numpy(values)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise TeachingError(f"{name} has shape {y.shape}. Give one label per row, not one-hot.")
    if y.dtype.kind == "O":
        import pandas as pd

        if (missing := pd.isna(y)).any():
            raise TeachingError(f"{name} is missing (NaN) at row {missing.argmax()}. Drop the row.")
        y = np.array(y.tolist())
    if y.dtype.kind not in "USb":
        as_finite(name, y, np.finfo(float).max)
    return y.astype(str) if y.dtype.kind == "S" else y


def find_classes(y: Array, student: Any) -> tuple[Any, ...]:
    """The sorted classes of `y`, or () for regression.

    Unless the student settles it: text, two distinct values, or up to 20 distinct whole numbers
    that each occur twice on average, are classes.
    """
    values = np.unique(y)
    if len(values) < 2:
        raise TeachingError(
            f"y_train has only one class or value, {values.tolist()}. A student needs at least two."
        )
    kind = student.loss.name if isinstance(student, Student) else student
    is_text = y.dtype.kind == "U"
    if kind == "least_squares":
        if is_text:
            raise TeachingError("A least_squares student needs numbers, but y_train holds text.")
        return ()
    if not (kind in ("logistic", "softmax") or is_text or len(values) == 2):
        few = len(values) <= min(MAX_GUESSED_CLASSES, len(y) / 2)
        if not (few and np.all(values == np.round(values))):
            return ()
    if len(values) > MAX_CLASSES:
        raise TeachingError(
            f"y_train has {len(values):,} distinct labels, and the limit is {MAX_CLASSES:,} "
            "classes. Is it an identifier, or numbers stored as text?"
        )
    return tuple(sorted(values.tolist(), key=str.casefold) if is_text else values.tolist())


def encode_labels(name: str, y: Array, classes: tuple[Any, ...]) -> Array:
    if not classes:
        return as_finite(name, y, np.finfo(float).max).astype(np.float64)
    values, inverse = np.unique(y, return_inverse=True)
    if unknown := [value for value in values.tolist() if value not in classes]:
        raise TeachingError(f"{name} holds the class {unknown[0]!r}, which y_train does not.")
    return np.array([classes.index(value) for value in values.tolist()], np.int64)[inverse]
