"""Turning δ towards the directions in which the inputs vary least, and learning is slowest.

Those directions need the most time, so a far-sighted teacher attends to them first.
"""

from functools import lru_cache

import numpy as np

from imt_gym.arrays import Array, like, norm, to_numpy
from imt_gym.lesson import Lesson


class Whitener:
    def __init__(self, lesson: Lesson) -> None:
        k, (rows, d) = lesson.loss.outputs, lesson.x.shape
        x = to_numpy(lesson.x[:: max(rows // 5000, 1)])
        x = np.hstack([x, np.ones((len(x), lesson.student.size // k - d))])
        values, self.vectors = np.linalg.eigh(x.T @ x / len(x))
        self.log_values = np.log(values + 0.02 * values.mean() + 1e-30)[:, None]
        flat = np.arange(lesson.student.size)
        self.by_output = np.hstack([flat[: k * d].reshape(k, d), flat[k * d :].reshape(k, -1)])
        self.flat_order = self.by_output.ravel().argsort()

    def __call__(self, delta: Array, whitening: Array) -> Array:
        """The unit vector along C^(−whitening)·δ, where C is the inputs' second moment."""
        vectors, gains = (
            like(self.vectors, delta),
            like(np.exp(-whitening * self.log_values), delta),
        )
        turned = vectors @ (gains * (vectors.T @ delta[self.by_output]))
        return turned.reshape(delta.shape)[self.flat_order] / norm(turned.reshape(delta.shape))


@lru_cache(maxsize=2)
def whitener(lesson: Lesson) -> Whitener:
    return Whitener(lesson)
