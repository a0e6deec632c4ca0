"""`Label`: the teacher picks the label of a random input from a uniform grid (thesis §3.1)."""

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

from imt_gym.arrays import Array, dot, take
from imt_gym.batch import Batch
from imt_gym.capabilities.base import MAX_LEVELS, Capability
from imt_gym.classroom import Moment
from imt_gym.errors import TeachingError, check_count

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson


class Label(Capability):
    """Two classes: P(class 1) from 0 to 1. More: the simplex grid. Numbers: offsets to ±1 s.d."""

    def __init__(self, lesson: "Lesson", levels: int = 3) -> None:
        check_count("levels", levels, 2, MAX_LEVELS)
        self.relative = not lesson.loss.classes
        if self.relative:
            grid = np.linspace(-1, 1, levels)[:, None] * lesson.label_scale
        else:
            grid = simplex_grid(lesson.loss.classes, levels)[:, -lesson.loss.outputs :]
        self.grid = lesson.array(grid.T.copy())
        self.labels = self.grid[:, :, None]
        self.option_count = len(grid)

    def decode(self, moment: Moment, actions: Array) -> Batch:
        y = take(self.grid, actions, axis=1)
        return Batch(moment.x, moment.y + y if self.relative else y)

    def options(self, moment: Moment) -> Batch:
        return Batch(moment.x, moment.y + self.labels if self.relative else self.labels)

    def encode(self, moment: Moment, wanted: Batch) -> Array:
        gaps = self.options(moment).y[:, :, None] - wanted.y[:, None]
        return dot(gaps, gaps).argmin(0)


def simplex_grid(classes: int, levels: int) -> Array:
    """Every label (A, K) whose entries are multiples of 1/(levels − 1) and sum to 1."""
    count = math.comb(classes + levels - 2, classes - 1)
    if count > MAX_LEVELS:
        raise TeachingError(
            f"levels={levels} with {classes} classes gives more than {MAX_LEVELS:,} labels. "
            "Lower levels (2 gives the hard labels), or use LabelSynthesis."
        )
    shares = itertools.combinations_with_replacement(range(classes), levels - 1)
    return np.array([np.bincount(share, minlength=classes) for share in shares]) / (levels - 1)
