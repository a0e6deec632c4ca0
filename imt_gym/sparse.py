"""Inputs that are mostly zeros. Only a task that has them imports this, and so SciPy."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array


class Rows(csr_array):  # type: ignore[misc]
    """A CSR matrix that has a length, as arrays do."""

    def __len__(self) -> int:
        return int(self.shape[0])


class SparseInputs:
    """In the place of a core array (D, C, N). Example c of student n is row c·N + n."""

    __array_ufunc__ = None  # so that NumPy leaves `lam * x` to us

    def __init__(self, matrix: Any, students: int = 1) -> None:
        self.matrix = matrix
        self.shape = matrix.shape[1], matrix.shape[0] // students, students

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: tuple[slice, slice]) -> SparseInputs:
        """`x[:, examples]`"""
        return self._taken(self._places()[index[1]])

    def __rmul__(self, factors: np.ndarray) -> SparseInputs:
        """By a number for each example, (C, N)."""
        places, factors = np.broadcast_arrays(self._places(), factors)
        product = self._taken(places)
        product.matrix.data *= factors.ravel().repeat(np.diff(product.matrix.indptr))
        return product

    def __add__(self, other: SparseInputs) -> SparseInputs:
        return SparseInputs(self.matrix + other.matrix, self.shape[2])

    def reshape(self, features: int, examples: int, students: int) -> SparseInputs:
        return SparseInputs(self.matrix, self._places().reshape(examples, students).shape[1])

    def dense(self) -> np.ndarray:
        return self.matrix.toarray().reshape(*self.shape[1:], -1).transpose(2, 0, 1)

    def _places(self) -> np.ndarray:
        return np.arange(self.matrix.shape[0]).reshape(self.shape[1:])

    def _taken(self, places: np.ndarray) -> SparseInputs:
        return SparseInputs(self.matrix[places.ravel()], places.shape[1])
