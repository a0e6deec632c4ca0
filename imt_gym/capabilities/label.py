"""`Label`: the teacher picks the label of a random input from a uniform grid (thesis §3.1)."""

import itertools
import math

import numpy as np

from imt_gym.arrays import Array, dot, take
from imt_gym.batch import Batch
from imt_gym.capabilities.dial import MAX_LEVELS
from imt_gym.classroom.capability import Capability, Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.errors import TeachingError, check_count


class Label(Capability):
    """Two classes: P(class 1) from 0 to 1. More: the simplex grid. Numbers: offsets to ±1 s.d."""

    keeps_inputs = batches = True

    def __init__(self, data: TaskData, levels: int = 3) -> None:
        check_count("levels", levels, 2, MAX_LEVELS)
        self.relative = not data.loss.classes
        if self.relative:
            grid = np.linspace(-1, 1, levels)[:, None] * data.label_scale
        else:
            grid = simplex_grid(data.loss.classes, levels)[:, -data.loss.outputs :]
        self.grid = data.array(grid.T.copy())
        self.choices = self.grid[:, :, None]
        self.option_count = len(grid)

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        y = take(self.grid, actions, axis=1)
        return Batch(moment.x, moment.y + y if self.relative else y)

    def options(self, moment: Predicted) -> Batch:
        return Batch(moment.x, moment.y + self.choices if self.relative else self.choices)

    def encode(self, moment: Predicted, wanted: Batch) -> Array:
        gaps = self.options(moment).y[:, :, None] - wanted.y[:, None]
        return dot(gaps, gaps).argmin(0)


def simplex_grid(classes: int, levels: int) -> np.ndarray:
    """Every label (A, K) whose entries are multiples of 1/(levels − 1) and sum to 1."""
    count = math.comb(classes + levels - 2, classes - 1)
    if count > MAX_LEVELS:
        raise TeachingError(
            f"levels={levels} with {classes} classes gives more than {MAX_LEVELS:,} labels. "
            "Lower levels (2 gives the hard labels), or use LabelSynthesis."
        )
    shares = itertools.combinations_with_replacement(range(classes), levels - 1)
    return np.array([np.bincount(share, minlength=classes) for share in shares]) / (levels - 1)
