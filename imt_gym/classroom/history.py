"""What an episode remembers beyond the students' state. It lives outside the pure step."""

from typing import NamedTuple

import numpy as np

from imt_gym.arrays import Array, contiguous, namespace, take
from imt_gym.classroom.beliefs import Beliefs, disputed_shares
from imt_gym.classroom.state import State
from imt_gym.replay import Past

FADING = 0.9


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
    disputed: Array
    """A running estimate of the share of wrong labels in the pool, (N,)."""
    scattered: Array
    """And of the share that were drawn at random from the other classes, (N,)."""
    predicted: Array
    """The student's recent mean prediction for each class, (K, N)."""

    def averaged(self, logits: Array) -> Array:
        """`average` with this draw's logits in it. The k-th draw has the weight 2/(k + 1)."""
        return self.average + (logits - self.average) * (2 / (self.drawn + 2))


class Answers(NamedTuple):
    """What a hidden student was asked just before this step. A question not asked is all zeros."""

    asked: Array
    """1 or 0, (Q, N)."""
    x: Array
    """(D, Q, N), in the teacher's own features."""
    outputs: Array
    """(K, Q, N)"""
    estimate: State | None
    """A linear student, as all the episode's answers suggest."""


class History(NamedTuple):
    rows: RowHistory | None = None
    validation: Array | None = None
    """The loss and accuracy when they were last measured, (2, N)."""
    answers: Answers | None = None
    replay: Past | None = None


class RowMemory:
    """Every row's history, for N students. It changes in place, as fast for any pool size."""

    def __init__(self, average: Array) -> None:
        """`average` is zeros, (N, M, K), in the precision and on the device to use."""
        xp, (students, rows, outputs) = namespace(average), average.shape
        classes = max(outputs, 2)
        self.average = average.reshape(students * rows, -1)
        self.counts = xp.zeros((2, students * rows), dtype=xp.float32, device=average.device)
        self.recent = xp.zeros((3 + classes, students), dtype=average.dtype, device=average.device)
        """Fading sums over steps: of 1, the two shares, and each class's mean prediction."""
        self.offsets = xp.arange(students, device=average.device) * rows

    @property
    def means(self) -> Array:
        """The two shares and the mean predictions. Each is 1 before anything is known."""
        return (self.recent[1:] + 1e-9) / (self.recent[0] + 1e-9)

    def recall(self, rows: Array, class_share: Array, noise: Array) -> RowHistory:
        places = rows + self.offsets
        average = contiguous(take(self.average, places).swapaxes(0, 2).swapaxes(1, 2))
        drawn, taught, means = self.counts[0][places], self.counts[1][places], self.means
        return RowHistory(average, drawn, taught, class_share, noise, means[0], means[1], means[2:])

    def note_scores(self, rows: Array, beliefs: Beliefs, averaged: Array | None) -> None:
        """There is no `averaged` where a reference stands in its place."""
        places = rows + self.offsets
        if averaged is not None:
            self.average[places] = averaged.swapaxes(1, 2).swapaxes(0, 2)
        self.counts[0][places] += 1
        self.recent *= FADING
        self.recent[0] += 1
        for place, share in enumerate(disputed_shares(beliefs), 1):
            self.recent[place] += share
        self.recent[3:] += beliefs.p.mean(1)

    def note_taught(self, taught_rows: Array) -> None:
        self.counts[1][taught_rows + self.offsets] += 1

    def forget(self, students: Array) -> None:
        """A first draw overwrites the average, so that needs no clearing."""
        self.recent[:, students] = 0
        self.counts.reshape(2, len(self.offsets), -1)[:, students] = 0


def gumbel(uniform: np.ndarray) -> np.ndarray:
    return -np.log(-np.log(uniform))
