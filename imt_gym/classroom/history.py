"""What an episode remembers beyond the students' state. It lives outside the pure step."""

from typing import NamedTuple

import numpy as np

from imt_gym.arrays import Array, contiguous, namespace, take


class RowHistory(NamedTuple):
    """The past of each row drawn, before this step. Arrays are (C, N) unless noted."""

    average: Array
    """Its logits, averaged over the times that it was drawn, (K, C, N)."""
    drawn: Array
    taught: Array
    class_share: Array
    """Its label's share of the pool."""
    noise: Array
    """Gumbel noise. It belongs to the draw, so a deterministic teacher's picks still vary."""

    def averaged(self, logits: Array) -> Array:
        """`average` with this draw's logits in it. The k-th draw has the weight 2/(k + 1)."""
        return self.average + (logits - self.average) * (2 / (self.drawn + 2))


class History(NamedTuple):
    rows: RowHistory | None = None
    validation: Array | None = None
    """The loss and accuracy when they were last measured, (2, N)."""


class RowMemory:
    """Every row's history, for N students. It changes in place, as fast for any pool size."""

    def __init__(self, average: Array) -> None:
        """`average` is zeros, (N, M, K), in the precision and on the device to use."""
        xp, (students, rows, _) = namespace(average), average.shape
        self.average = average.reshape(students * rows, -1)
        self.counts = xp.zeros((2, students * rows), dtype=xp.float32, device=average.device)
        self.offsets = xp.arange(students, device=average.device) * rows

    def recall(self, rows: Array, class_share: Array, noise: Array) -> RowHistory:
        places = rows + self.offsets
        average = contiguous(take(self.average, places).swapaxes(0, 2).swapaxes(1, 2))
        return RowHistory(
            average, self.counts[0][places], self.counts[1][places], class_share, noise
        )

    def record(self, rows: Array, averaged: Array, taught_rows: Array) -> None:
        places = rows + self.offsets
        self.average[places] = averaged.swapaxes(1, 2).swapaxes(0, 2)
        self.counts[0][places] += 1
        self.counts[1][taught_rows + self.offsets] += 1

    def forget(self, students: Array) -> None:
        """A first draw overwrites the average, so only the counts need clearing."""
        self.counts.reshape(2, len(self.offsets), -1)[:, students] = 0


def gumbel(uniform: np.ndarray) -> np.ndarray:
    return -np.log(-np.log(uniform))
