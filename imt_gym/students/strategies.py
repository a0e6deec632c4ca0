"""Students who do not simply obey (thesis §7.1). Each says which examples it accepts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from imt_gym.arrays import Array, dot


@dataclass(frozen=True)
class Skipping:
    """Skips an example whose error, ‖prediction − label‖, is too small or too large."""

    too_easy: float
    too_hard: float

    def accepts(self, x: Array, y: Array, prediction: Array) -> Array:
        sq_error = dot(prediction - y, prediction - y)
        return (sq_error >= self.too_easy**2) & (sq_error <= self.too_hard**2)


class Screening:
    """Rejects an input further from its label's centre than `quantile` of the training data is.

    The centre is the least-squares fit of x on y: for hard labels, the class mean.
    """

    def __init__(
        self, x: np.ndarray, y: np.ndarray, quantile: float, move: Callable[[np.ndarray], Array]
    ) -> None:
        design = np.column_stack([y, np.ones(len(y), y.dtype)])
        fit = np.linalg.lstsq(design, x)[0]
        self.sq_radius = float(np.quantile(((x - design @ fit) ** 2).sum(1), quantile))
        self.slopes = move(fit[:-1, :, None, None])
        self.intercept = move(fit[-1, :, None, None])

    def accepts(self, x: Array, y: Array, prediction: Array) -> Array:
        offset = x[: len(self.intercept)] - dot(self.slopes, y[:, None]) - self.intercept
        return dot(offset, offset) <= self.sq_radius
