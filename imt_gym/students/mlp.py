"""A two-layer ReLU network in closed form, which never builds per-example gradients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from imt_gym.arrays import Array, dot, namespace
from imt_gym.students.base import USUAL, Properties
from imt_gym.students.losses import Loss


@dataclass(frozen=True)
class Mlp:
    """Weights are ordered as in `Sequential(Linear(D, H), ReLU(), Linear(H, K))`.

    An input may carry H more entries, which are added to the hidden activations. That is how the
    `Perturb` capability reaches the last layer.
    """

    features: int
    loss: Loss
    hidden: int = 64
    kind = "mlp"
    dtype = "float32"

    @property
    def size(self) -> int:
        return self.hidden * (self.features + 1) + self.loss.outputs * (self.hidden + 1)

    @property
    def properties(self) -> Properties:
        has = USUAL | {"mlp", "last_layer"}
        return Properties(has, self.hidden, last_inputs=self.hidden, fresh_start=self.start)

    def start(self, seed: int = 0) -> np.ndarray:
        """Uniform within ±1/√fan-in, as in PyTorch."""
        first = self.hidden * (self.features + 1)
        fan_in = np.where(np.arange(self.size) < first, self.features, self.hidden)
        return np.random.default_rng(seed).uniform(-1, 1, self.size) / np.sqrt(fan_in)

    def forward(self, weights: Array, x: Array) -> MlpForward:
        return MlpForward(self, weights, x)

    def layers(self, weights: Array) -> tuple[Array, Array, Array, Array]:
        """Views of weights (P, N), student first: (N, H, D), (N, 1, H), (N, K, H), (N, 1, K)."""
        d, h, k = self.features, self.hidden, self.loss.outputs
        flat, a, b = weights.T, h * d, h * (d + 1)
        return (
            flat[:, :a].reshape(-1, h, d),
            flat[:, None, a:b],
            flat[:, b:-k].reshape(-1, k, h),
            flat[:, None, -k:],
        )


class MlpForward:
    """Works student first, (N, C, ·), because batched matrix products need that."""

    def __init__(self, student: Mlp, weights: Array, x: Array) -> None:
        self.student = student
        self.x = x[: student.features].swapaxes(0, 2)
        w1, b1, self.w2, b2 = student.layers(weights)
        self.activations = _through(self.x, w1)
        self.activations += b1  # in place, since new arrays of this size cost more than the sums
        if isinstance(x, np.ndarray):
            np.maximum(self.activations, 0, out=self.activations)
        else:
            self.activations = self.activations.clip(0, None)
        self.hidden = self.activations
        if len(x) > student.features:
            self.hidden = self.hidden + x[student.features :].swapaxes(0, 2)
        self.outputs = (self.hidden @ self.w2.mT + b2).swapaxes(0, 2)

    @cached_property
    def active(self) -> Array:
        return self.activations > 0

    def last_inputs(self) -> Array:
        return self.hidden.swapaxes(0, 2)

    def tangent(self, direction: Array) -> Array:
        v1, c1, v2, c2 = self.student.layers(direction)
        moved = (_through(self.x, v1) + c1) * self.active
        return (moved @ self.w2.mT + self.hidden @ v2.mT + c2).swapaxes(0, 2)

    def gradient(self, residual: Array) -> Array:
        if self.outputs.shape[1] == 1 < residual.shape[1]:
            residual = residual.sum(1)[:, None]
        outer, inner = self._errors(residual)
        if isinstance(outer, np.ndarray) and outer.shape[1] == 1:
            # The first layer is nearly all of a step's time, so write it in place, just once.
            gradient = np.empty((len(outer), self.student.size), outer.dtype).T
            w1, b1, w2, b2 = self.student.layers(gradient)
            np.einsum("nch,ncd->nhd", inner, self.x, out=w1)
            b1[:], w2[:], b2[:] = inner, outer.mT * self.hidden, outer
            return gradient
        parts = (inner.mT @ self.x, inner.sum(1), outer.mT @ self.hidden, outer.sum(1))
        return namespace(outer).concatenate([p.reshape(len(outer), -1) for p in parts], 1).T

    def sq_norm(self, residual: Array, scale: Array | None = None) -> Array:
        outer, inner = self._errors(residual)
        if scale is None:
            return _sq(inner) * (_sq(self.x) + 1) + _sq(outer) * (_sq(self.hidden) + 1)
        s1, t1, s2, t2 = self.student.layers(scale * scale)
        first, second = self.x**2 @ s1.mT + t1, self.hidden**2 @ s2.mT + t2
        return ((inner**2 * first).sum(2) + (outer**2 * second).sum(2)).T

    def _errors(self, residual: Array) -> tuple[Array, Array]:
        """The residual at the outputs, and carried back to the hidden layer."""
        outer = residual.swapaxes(0, 2)
        return outer, (outer @ self.w2) * self.active


def _sq(values: Array) -> Array:
    """The squared lengths of (N, C, ·), as (C, N)."""
    return dot(core := values.swapaxes(0, 2), core)


def _through(x: Array, matrix: Array) -> Array:
    """(N, C, D) through (N, H, D). A few vectors, one by one, are thrice as fast as a product."""
    if isinstance(x, np.ndarray) and 1 < x.shape[1] <= 6:
        return (matrix[:, None] @ np.ascontiguousarray(x)[..., None])[..., 0]
    return x @ matrix.mT
