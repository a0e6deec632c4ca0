"""Students who do not simply obey (thesis §7.1). Each says which examples it accepts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from imt_gym.arrays import Array, dot, namespace
from imt_gym.batch import Batch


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


def weighted_by_class(batch: Batch, class_weight: Array) -> Batch:
    """The batch on which the plain loss is Σₖ class_weightₖ·yₖ·(−log pₖ), for weights (K, 1, 1)."""
    y = batch.y if len(batch.y) > 1 else namespace(batch.y).concatenate((1 - batch.y, batch.y))
    total = dot(class_weight, y)
    label = (class_weight * y / (total + (total == 0)))[-len(batch.y) :]
    return Batch(batch.x, label, total if batch.weight is None else total * batch.weight)
