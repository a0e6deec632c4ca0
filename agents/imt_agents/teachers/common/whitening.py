"""Turning δ towards the directions in which the inputs vary least, and learning is slowest.

Those directions need the most time, so a far-sighted teacher attends to them first.
"""

from functools import lru_cache

import numpy as np

from imt_gym.arrays import Array, Scalars, like, norm, to_numpy
from imt_gym.classroom import Lesson
from imt_gym.students.linear import by_output


class Whitener:
    def __init__(self, lesson: Lesson) -> None:
        k, (rows, d) = lesson.loss.outputs, lesson.data.x.shape
        x = to_numpy(lesson.data.x[:: max(rows // 5000, 1)])
        x = np.hstack([x, np.ones((len(x), lesson.student.size // k - d))])
        values, self.vectors = np.linalg.eigh(x.T @ x / len(x))
        self.log_values = np.log(values + 0.02 * values.mean() + 1e-30)[:, None]
        self.by_output = by_output(k, d, lesson.student.size)
        self.flat_order = self.by_output.ravel().argsort()

    def __call__(self, delta: Array, whitening: Scalars) -> Array:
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
