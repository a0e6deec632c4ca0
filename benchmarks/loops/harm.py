"""A grid of awkward settings, in which a teacher could do worse than plain training."""

import itertools
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from loops.problems import corrupted, dense
from loops.training import BATCH, Problem, Split

LABELS = ("clean", "uniform", "pairwise", "tail, even test", "tail in test too")
SIZES = ((500, 1), (500, 10), (500, 30), (5000, 1), (2000, 5), (5000, 30), (58_000, 1))
"""Rows, and passes over them."""
COSTLY = 1000
RESNETS = "ResNet, clean", "ResNet, uniform"


class Cell(NamedTuple):
    rows: int
    passes: int
    labels: str
    classes: int
    optimizer: str

    def updates(self, problem: Problem) -> int:
        return self.passes * (len(problem.train[0]) // BATCH)


def cells() -> list[Cell]:
    """Every combination; for the costly sizes, a spread of seven out of the thirty."""
    kinds = list(itertools.product(LABELS, (2, 10, 100), ("Adam", "momentum")))
    return [
        Cell(rows, passes, *kind)
        for place, (rows, passes) in enumerate(SIZES)
        for index, kind in enumerate(kinds)
        if rows * passes < COSTLY * BATCH or (index * 7 + place) % 30 < 7
    ]


def more_cells() -> list[Cell]:
    """Rare classes that overlap common ones, and a small ResNet with augmentation."""
    sizes = (2000, 10), (60_000, 1), (20_000, 3)
    overlaps = [Cell(*size, "overlap", classes, "Adam") for size in sizes for classes in (2, 5)]
    return [*overlaps, *(Cell(4000, 6, kind, 10, "momentum") for kind in RESNETS)]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return (x + super().forward(x)).relu()  # type: ignore[no-untyped-call]


class Shaken(nn.Module):
    """In training, each image is flipped at random, and the batch moved by up to a pixel."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            x = x.where(torch.rand(len(x), 1, 1, 1) < 0.5, x.flip(3))
            x = x.roll(torch.randint(-1, 2, (2,)).tolist(), (2, 3))
        return x.contiguous(memory_format=torch.channels_last)


def resnet() -> nn.Module:
    def layer(before: int, after: int, stride: int = 1) -> list[nn.Module]:
        return [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)]

    def stage(before: int, width: int) -> list[nn.Module]:
        block = Residual(*layer(width, width), nn.ReLU(), *layer(width, width))
        return [*layer(before, width, 2), nn.ReLU(), block]

    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)
    return nn.Sequential(Shaken(), *stage(1, 16), *stage(16, 32), *head)


def overlapping(cell: Cell) -> Problem:
    """Gaussian classes with no wrong label. The commonest is eight times the rarest."""
    generator, rows = torch.Generator().manual_seed(0), cell.rows + 22_000
    y = torch.logspace(0, 1, cell.classes, 1 / 8).multinomial(rows, True, generator=generator)
    x = torch.randn(rows, 10, generator=generator)
    x += 0.35 * torch.randn(cell.classes, 10, generator=generator)[y]
    parts = (torch.split(a, [cell.rows, 2000, 20_000]) for a in (x, y))
    train, validation, test = zip(*parts, strict=True)
    return Problem(dense(10, cell.classes), train, validation, test, train[1])


def problem_of(cell: Cell, images: Problem) -> Problem:
    if cell.labels == "overlap":
        return overlapping(cell)
    if cell.labels not in RESNETS:
        return regrouped_images(cell, images)
    x, y = (part[: cell.rows] for part in images.train)
    problem = Problem(resnet, (x, y), images.validation, images.test, y)
    return corrupted(problem) if "uniform" in cell.labels else problem


@cache
def _shrunk(images: Tensor) -> Tensor:
    return nn.functional.adaptive_avg_pool2d(images, 10).flatten(1)


def regrouped_images(cell: Cell, images: Problem) -> Problem:
    """A dense network with BatchNorm, on ten classes of images that are regrouped and thinned."""
    generator = torch.Generator().manual_seed(0)

    def regrouped(split: Split) -> Split:
        x, y = _shrunk(split[0]), split[1]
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
