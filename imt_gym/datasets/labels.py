"""Telling classes from numbers, and turning labels into class indices."""

from typing import Any

import numpy as np

from imt_gym.arrays import to_numpy
from imt_gym.datasets.checks import MAX_CLASSES, as_finite
from imt_gym.errors import TeachingError, check_choice
from imt_gym.students import Student

MAX_GUESSED_CLASSES = 20
ONE_OUTPUT = "Multi-output regression is not supported: make one task for each target column."


def as_column(name: str, values: Any) -> np.ndarray:
    """Labels as numbers or strings (M,), with none missing, or as probabilities (M, K)."""
    y = np.array(values, object) if isinstance(values, list | tuple) else to_numpy(values)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim == 2 and len(y):
        soft = as_finite(name, y)
        if soft.min() >= 0 and np.allclose(soft.sum(1), 1, atol=1e-3):
            return soft.astype(np.float64)
    if y.ndim != 1 and len(y):
        raise TeachingError(
            f"{name} has shape {y.shape}. {ONE_OUTPUT} For classes, give one label for each row, "
            "or its class probabilities, which sum to 1."
        )
    if y.dtype.kind == "O":
        import pandas as pd

        if (missing := pd.isna(y)).any():
            raise TeachingError(f"{name} is missing (NaN) at row {missing.argmax()}. Drop the row.")
        # Strings of a fixed width would each take the room of the longest.
        y = np.array(
            y.tolist(), "T" if any(isinstance(label, str | pd.Interval) for label in y) else None
        )
    if y.dtype.kind not in "USTb":
        as_finite(name, y, np.finfo(float).max)
    return y.astype("T") if y.dtype.kind in "US" else y


def find_classes(
    y: np.ndarray, labels: str | None, student: Any, outputs: int | None
) -> tuple[Any, ...]:
    """The sorted classes of `y`, or () for regression. docs/tasks.md gives the rules.

    `outputs` is the number of outputs of a student that is a module.
    """
    if y.ndim == 2:
        if labels == "numbers" or student == "least_squares":
            raise TeachingError(f"y_train has shape {y.shape}. {ONE_OUTPUT}")
        return tuple(range(y.shape[1]))
    values = np.unique(y)
    if len(values) < 2:
        raise TeachingError(
            f"y_train has only one class or value, {values.tolist()}. A student needs at least two."
        )
    is_text = y.dtype.kind == "T"
    whole = not is_text and bool(np.all(values == np.round(values.astype(float))))
    kind = student.loss.name if isinstance(student, Student) else student
    if labels is not None:
        check_choice("labels", labels, ("classes", "numbers"))
    elif kind in ("logistic", "softmax", "least_squares"):
        labels = "numbers" if kind == "least_squares" else "classes"
    else:
        few = (
            len(values) <= min(MAX_GUESSED_CLASSES, len(y) / 2) if outputs is None else outputs > 1
        )
        labels = "classes" if is_text or len(values) == 2 or (whole and few) else "numbers"
    if labels == "numbers":
        if is_text:
            raise TeachingError("Regression needs numbers, but y_train holds text.")
        return ()
    if len(values) > MAX_CLASSES:
        raise TeachingError(
            f"y_train has {len(values):,} distinct labels, and the limit is {MAX_CLASSES:,} "
            "classes. Is it an identifier, or numbers stored as text?"
        )
    if whole and outputs and len(values) < outputs == values[-1] + 1 and values[0] >= 0:
        return tuple(range(outputs))  # as in PyTorch, label k is output k, even if some are absent
    return tuple(sorted(values.tolist(), key=str.casefold) if is_text else values.tolist())


def encode_labels(name: str, y: np.ndarray, classes: tuple[Any, ...]) -> np.ndarray:
    if y.ndim == 2:
        return y
    if not classes:
        return as_finite(name, y, np.finfo(float).max).astype(np.float64)
    values, inverse = np.unique(y, return_inverse=True)
    if unknown := [value for value in values.tolist() if value not in classes]:
        raise TeachingError(f"{name} holds the class {unknown[0]!r}, which y_train does not.")
    return np.array([classes.index(value) for value in values.tolist()], np.int64)[inverse]
