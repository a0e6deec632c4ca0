"""A grid of awkward settings, in which a teacher could do worse than plain training."""

import itertools
from typing import NamedTuple

import torch
from torch import nn

from loops.problems import corrupted
from loops.training import BATCH, Problem, Split

LABELS = ("clean", "uniform", "pairwise", "tail, even test", "tail in test too")
SIZES = ((500, 1), (500, 10), (500, 30), (5000, 1), (2000, 5), (5000, 30), (58_000, 1))
"""Rows, and passes over them."""
COSTLY = 1000


class Cell(NamedTuple):
    rows: int
    passes: int
    labels: str
    classes: int
    optimizer: str

    def updates(self, problem: Problem) -> int:
        return self.passes * len(problem.train[0]) // BATCH


def cells() -> list[Cell]:
    """Every combination; for the costly sizes, a spread of seven out of the thirty."""
    kinds = list(itertools.product(LABELS, (2, 10, 100), ("Adam", "momentum")))
    return [
        Cell(rows, passes, *kind)
        for place, (rows, passes) in enumerate(SIZES)
        for index, kind in enumerate(kinds)
        if rows * passes < COSTLY * BATCH or (index * 7 + place) % 30 < 7
    ]


def problem_of(cell: Cell, images: Problem) -> Problem:
    """A dense network with BatchNorm, on ten classes of images that are regrouped and thinned."""
    generator = torch.Generator().manual_seed(0)

    def regrouped(split: Split) -> Split:
        x, y = nn.functional.adaptive_avg_pool2d(split[0], 10).flatten(1), split[1]
        if cell.classes == 100:  # an example is two images
            return torch.cat((x, x.roll(1, 0)), 1), 10 * y + y.roll(1)
        return x, y // (10 // cell.classes)

    def thinned(split: Split) -> Split:
        """The commonest class is 50 times as common as the rarest; of two, 10 times."""
        chance = min(50.0, 5.0 * cell.classes) ** -(split[1] / (cell.classes - 1))
        kept = torch.rand(len(chance), generator=generator) < chance
        return split[0][kept], split[1][kept]

    train, validation, test = map(regrouped, (images.train, images.validation, images.test))
    if cell.labels.startswith("tail"):
        train = thinned(train)
    if cell.labels == "tail in test too":
        validation, test = thinned(validation), thinned(test)
    x, y = (part[: cell.rows] for part in train)

    def network() -> nn.Module:
        hidden = nn.Linear(x.shape[1], 96), nn.BatchNorm1d(96), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(96, cell.classes))

    problem = Problem(network, (x, y), validation, test, y)
    noisy = cell.labels in ("uniform", "pairwise")
    return corrupted(problem, cell.labels == "pairwise") if noisy else problem
