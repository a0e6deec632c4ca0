"""Turning what users give into arrays that a task can hold, within its limits."""

import math
from typing import Any

import numpy as np

from imt_gym.arrays import to_numpy
from imt_gym.errors import TeachingError
from imt_gym.students import Student

MAX_VALUES = 200_000_000
MAX_FEATURES = 5000
MAX_CLASSES = 1000
MAX_HORIZON = 10_000_000
MAX_MAGNITUDE = 1e9
"""With data, weights and steps this small, a bounded step cannot overflow a float32 observation."""


def check_size(
    rows: int, columns: int, what: str = "The data", classes: int = 0, wide: bool = False
) -> None:
    """`wide` inputs, such as images, may have any number of columns."""
    if rows * (columns + classes) > MAX_VALUES or (columns > MAX_FEATURES and not wide):
        labels = f", and {classes:,} classes" if classes else ""
        raise TeachingError(
            f"{what} has {rows:,} rows and {columns:,} columns{labels}. The limits are "
            f"{MAX_VALUES:,} values and {MAX_FEATURES:,} columns: use a sample, or fewer features."
        )


def flat(x: np.ndarray) -> np.ndarray:
    """Inputs (M, ...) as (M, D)."""
    return x.reshape(len(x), math.prod(x.shape[1:]))


def as_labels(y: np.ndarray, student: Student) -> np.ndarray:
    outputs = student.loss.outputs
    if y.ndim == 1:
        y = y[:, None] if outputs == 1 else y[:, None] == np.arange(outputs)
    return y.astype(student.dtype)


def as_finite(name: str, values: Any, limit: float = MAX_MAGNITUDE) -> np.ndarray:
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


def as_weights(name: str, values: Any, size: int) -> np.ndarray:
    weights = as_finite(name, values).astype(np.float64)
    if weights.shape != (size,):
        raise TeachingError(
            f"{name} has shape {weights.shape}, but the student has {size} weights. "
            "Give them flat: the weight matrix row by row, then the bias."
        )
    return weights
