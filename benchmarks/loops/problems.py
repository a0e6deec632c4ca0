"""The networks and data that are reported on. None of them was used to design the teacher."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from imt_gym.datasets.clusters import with_wrong_labels
from imt_gym.datasets.fashion import fashion_mnist
from imt_gym.datasets.images import fashion_target, small_cnn
from loops.training import Problem

LETTERS = "/usr/lib/R/site-library/mlbench/data/LetterRecognition.rda"
"""Frey and Slate 1991, from Debian's r-cran-mlbench."""


def convolutional() -> nn.Module:
    return small_cnn(seed=torch.initial_seed())


def dense(inputs: int = 784, classes: int = 10) -> nn.Module:
    hidden = nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, classes))


class Transformer(nn.Module):
    """Two layers over sixteen patches."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, width, 7, stride=7)
        self.places = nn.Parameter(0.1 * torch.randn(16, width))
        layers = [
            nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(2)
        ]
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width))
        self.head = nn.Linear(width, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(self.patches(x).flatten(2).mT + self.places).mean(1))


@cache
def fashion() -> Problem:
    train, validation, test = (
        (torch.from_numpy(x), torch.from_numpy(y)) for x, y in fashion_mnist().values()
    )
    return Problem(convolutional, train, validation, test, train[1], fashion_target())


def letters() -> Problem:
    """14,000 rows to train on and 2,000 to validate; the usual last 4,000 are the test."""
    import rdata

    table = rdata.read_rda(LETTERS, default_encoding="ascii")["LetterRecognition"]
    y = torch.tensor(table.pop("lettr").cat.codes.to_numpy()).long()
    x = torch.tensor(table.to_numpy()).float()
    x = (x - x[:14_000].mean(0)) / x[:14_000].std(0)
    train, validation, test = zip(
        *(torch.split(a, [14_000, 2000, 4000]) for a in (x, y)), strict=True
    )
    return Problem(lambda: dense(16, 26), train, validation, test, train[1])


def corrupted(problem: Problem, pairwise: bool = False) -> Problem:
    """30% of the training labels are moved to another class."""
    x, y = problem.train
    wrong = with_wrong_labels(y.numpy(), 0.3, np.random.default_rng(0), pairwise)
    return replace(problem, train=(x, torch.tensor(wrong)))


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "noisy": lambda: corrupted(fashion()),
    "clean": fashion,
    "dense": lambda: corrupted(replace(fashion(), network=dense)),
    "transformer": lambda: corrupted(replace(fashion(), network=Transformer)),
    "table": lambda: corrupted(letters()),
}
