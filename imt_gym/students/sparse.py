"""The linear student on sparse inputs. Products with an example cost only its non-zero entries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from imt_gym.arrays import Array, dot
from imt_gym.sparse import SparseInputs
from imt_gym.students.linear import Linear, LinearForward


@dataclass(frozen=True)
class SparseLinear(Linear):
    def forward(self, weights: Array, x: Any) -> LinearForward:
        kind = SparseForward if isinstance(x, SparseInputs) else LinearForward
        return kind(self, weights, x)

    def outputs(self, weights: Array, x: Any) -> Array:
        if not isinstance(x, SparseInputs):
            return super().outputs(weights, x)
        (matrix, bias), (_, examples, students) = self.split(weights), x.shape
        if students == 1 or weights.shape[1] == 1:  # one side is shared
            product = np.stack([x.matrix @ columns for columns in matrix])
        else:
            product = np.stack([_apart(x) @ columns.ravel() for columns in matrix])
        product = product.reshape(len(matrix), examples, -1)
        return product + bias if self.bias else product


class SparseForward(LinearForward):
    x: Any

    @cached_property
    def input_sq_norm(self) -> Array:
        return self.x.matrix.power(2).sum(1).reshape(self.x.shape[1:]) + float(self.student.bias)

    def gradient(self, residual: Array) -> Array:
        x, total = self.x, residual.sum(1)
        residual = total[:, None] if x.shape[1] == 1 else residual
        if x.shape[2] == 1:
            parts = [x.matrix.T @ part for part in residual]
        else:
            parts = [(_apart(x).T @ part.ravel()).reshape(len(x), -1) for part in residual]
        return np.concatenate([*parts, *[total] * self.student.bias])

    def sq_norm(self, residual: Array, scale: Array | None = None) -> Array:
        if scale is None:
            return super().sq_norm(residual)
        squares: Any = SparseInputs(self.x.matrix.power(2), self.x.shape[2])
        return dot(residual * residual, self.student.outputs(scale * scale, squares))


def _apart(x: SparseInputs) -> Any:
    """A matrix (C·N, D·N), in which each example meets only its own student's weights."""
    matrix, (features, examples, students) = x.matrix, x.shape
    owners = np.tile(np.arange(students), examples).repeat(np.diff(matrix.indptr))
    places = matrix.indices.astype(np.int64) * students + owners
    return csr_array(
        (matrix.data, places, matrix.indptr), (len(matrix.indptr) - 1, features * students)
    )
