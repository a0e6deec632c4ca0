"""A task's sparse inputs: their checks, their defaults and their form in a file."""

from typing import Any

import numpy as np

from imt_gym.datasets.checks import MAX_VALUES, as_finite
from imt_gym.datasets.rates import mean_sq_norm, one_digit
from imt_gym.errors import TeachingError
from imt_gym.sparse import Rows
from imt_gym.students import Linear, Student
from imt_gym.students.sparse import SparseLinear

MAX_WEIGHTS = 10_000_000
PARTS = ("data", "indices", "indptr")


def as_rows(name: str, x: Any) -> Rows:
    """A checked, read-only copy of a SciPy matrix."""
    if isinstance(x, Rows) and not x.data.flags.writeable:
        return x
    if x.ndim != 2 or max(x.nnz, x.shape[0]) > MAX_VALUES // 2 or x.shape[1] > MAX_WEIGHTS:
        raise TeachingError(
            f"{name} has shape {x.shape} and {x.nnz:,} non-zero values. Give (rows, features), "
            f"with at most {MAX_WEIGHTS:,} features and {MAX_VALUES // 2:,} values."
        )
    rows = Rows(x, copy=True)
    rows.check_format()
    rows.sum_duplicates()
    rows.data = as_finite(f"The data of {name}", rows.data).astype(np.float64, copy=False)
    rows.data.setflags(write=False)
    return rows


def check_labels(x: Any, classes: int) -> None:
    """Labels are dense, however sparse the inputs are."""
    if x.nnz + len(x) * classes > MAX_VALUES:
        raise TeachingError(
            f"x_train has {len(x):,} rows and {classes:,} classes. The limit is {MAX_VALUES:,} "
            "values, with one label for each row and class: use a sample, or fewer classes."
        )


def sparse_student(student: Student) -> Student:
    if not isinstance(student, Linear):
        raise TeachingError(
            "Sparse inputs need a linear student. For a network, pass x.toarray(), or reduce the "
            "features first, as with scikit-learn's TruncatedSVD."
        )
    if student.size > MAX_WEIGHTS:
        raise TeachingError(
            f"The student would have {student.size:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use fewer features or classes."
        )
    return SparseLinear(student.features, student.loss, student.bias)


def mean_squares(x: Any) -> np.ndarray:
    """Each column's, (D,)."""
    return np.bincount(x.indices, x.data**2, x.shape[1]) / len(x)


def statistics(x: Any) -> tuple[np.ndarray, np.ndarray]:
    """A mean and a scale for each column. Only one whose mean square is above 1 is changed.

    The others are left alone, since a rare word would blow up. A large one is centred as well if
    it is mostly filled, which at most doubles its values.
    """
    squares, filled = mean_squares(x), np.bincount(x.indices, minlength=x.shape[1]) > len(x) / 2
    mean = np.where((squares > 1 + 1e-9) & filled, x.mean(0), 0)
    around = np.bincount(x.indices, (x.data - mean[x.indices]) ** 2, x.shape[1])
    around += (len(x) - np.bincount(x.indices, minlength=x.shape[1])) * mean**2
    varies = around > 1e-20 * len(x) * squares
    return mean, np.where((squares > 1 + 1e-9) & varies, np.sqrt(around / len(x)), 1)


def scaled(x: Any, mean: np.ndarray, scale: np.ndarray) -> Any:
    """(x − mean) / scale, as a sparse matrix."""
    rows = Rows(x - Rows(np.ones((len(x), 1))) @ Rows(mean[None]))
    rows.data /= scale[rows.indices]
    return rows


def sparse_l2(x: Any) -> float:
    """Each weight is seldom used, so the usual penalty would leave little but the bias."""
    return one_digit(1e-3 * mean_squares(x).clip(max=1).sum())


def sparse_lr(student: Student, x: Any) -> float:
    """A step then moves a typical example's own output by about its residual."""
    length = mean_sq_norm(x) if student.loss.classes else x.power(2).sum(1).max()
    return one_digit(1 / (length + 1))


def to_arrays(name: str, x: Rows) -> dict[str, np.ndarray]:
    return {f"{name}_{part}": getattr(x, part) for part in PARTS}


def from_arrays(name: str, arrays: dict[str, np.ndarray], features: int) -> Rows:
    parts = tuple(arrays[f"{name}_{part}"] for part in PARTS)
    return as_rows(name, Rows(parts, (len(parts[2]) - 1, features)))
