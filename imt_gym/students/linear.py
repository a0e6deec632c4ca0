"""Linear students: logistic, softmax and least squares. A gradient is residual ⊗ (x, 1)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from imt_gym.arrays import Array, dot, namespace
from imt_gym.students.base import USUAL, Properties
from imt_gym.students.losses import Loss


@dataclass(frozen=True)
class Linear:
    """Weights are flat: the (K, D) matrix row by row, then the bias."""

    features: int
    loss: Loss
    bias: bool = True
    dtype = "float64"

    @property
    def kind(self) -> str:
        return self.loss.name

    @property
    def size(self) -> int:
        return self.loss.outputs * (self.features + self.bias)

    @property
    def properties(self) -> Properties:
        return Properties(
            USUAL | {"linear", "last_layer"},
            order="C",
            random_start=lambda w0, noise: self.centred(noise),
            last_inputs=self.features,
        )

    def start(self) -> np.ndarray:
        return np.zeros(self.size)

    def forward(self, weights: Array, x: Array) -> LinearForward:
        return LinearForward(self, weights, x)

    def split(self, weights: Array) -> tuple[Array, Array]:
        """Flat weights (P, N) as the matrix (K, D, N) and the bias (K, 1, N), if any."""
        cut = self.loss.outputs * self.features
        return weights[:cut].reshape(self.loss.outputs, self.features, -1), weights[cut:, None]

    def outputs(self, weights: Array, x: Array) -> Array:
        features, examples, students = x.shape
        if examples == 1 and len(weights) <= features + 1:  # the usual step, in the fewest calls
            product = dot(weights[:features], x[:, 0])
            if self.bias:
                product += weights[features]
            return product[None, None]
        matrix, bias = self.split(weights)
        if students == 1 and examples > 32:  # a shared pool: one matrix product serves everyone
            # It leaves the examples, the long axis, last in memory.
            rows = matrix.swapaxes(1, 2).reshape(-1, features) @ x[:, :, 0]
            product = rows.reshape(len(matrix), -1, examples).swapaxes(1, 2)
        elif features * examples * len(matrix) > 2000:
            product = (x.swapaxes(0, 2) @ matrix.swapaxes(0, 2)).swapaxes(0, 2)
        else:
            product = namespace(x).einsum("kdn,dcn->kcn", matrix, x)
        if self.bias:
            product += bias
        return product

    def centred(self, weights: np.ndarray) -> np.ndarray:
        """`weights` without the shift shared by all classes, along which a softmax never learns."""
        if self.loss.outputs == 1:
            return weights
        parts = [part - part.mean(0) for part in self.split(weights)[: 1 + self.bias]]
        return np.concatenate([part.reshape(-1, weights.shape[1]) for part in parts])


def by_output(outputs: int, features: int, size: int) -> np.ndarray:
    """Where each output's weights, and then its bias, lie in the flat order: (K, D + bias)."""
    flat, cut = np.arange(size), outputs * features
    return np.hstack([flat[:cut].reshape(outputs, features), flat[cut:].reshape(outputs, -1)])


class LinearForward:
    def __init__(
        self, student: Linear, weights: Array, x: Array, sq_lengths: Array | None = None
    ) -> None:
        self.student, self.x, self.sq_lengths = student, x, sq_lengths
        self.outputs = student.outputs(weights, x)

    @cached_property
    def input_sq_norm(self) -> Array:
        """‖(x, 1)‖², (C, N)."""
        lengths = dot(self.x, self.x) if self.sq_lengths is None else self.sq_lengths
        return lengths + float(self.student.bias)

    def last_inputs(self) -> Array:
        return self.x

    def tangent(self, direction: Array) -> Array:
        return self.student.outputs(direction, self.x)

    def gradient(self, residual: Array) -> Array:
        x, xp = self.x, namespace(residual)
        if residual.shape[:2] == (1, 1) and self.student.bias:  # the usual step, in few calls
            return xp.concatenate((residual[0] * x[:, 0], residual[0]))
        total = residual[:, 0] if residual.shape[1] == 1 else residual.sum(1)
        if x.shape[1] == 1:
            matrix = total[:, None] * x[:, 0]
        elif x.shape[2] == 1:
            rows = residual.swapaxes(1, 2).reshape(-1, x.shape[1]) @ x[:, :, 0].T
            matrix = rows.reshape(len(residual), -1, len(x)).swapaxes(1, 2)
        else:
            matrix = xp.einsum("kcn,dcn->kdn", residual, x)
        matrix = matrix.reshape(-1, total.shape[1])
        return xp.concatenate((matrix, total)) if self.student.bias else matrix

    def sq_norm(self, residual: Array, scale: Array | None = None) -> Array:
        if scale is None:
            return dot(residual, residual) * self.input_sq_norm
        return dot(residual * residual, self.student.outputs(scale * scale, self.x * self.x))
