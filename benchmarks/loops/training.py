"""One training loop for every method: 5% of warm-up, then cosine decay over the budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from imt_gym.students.optimizers import SCHEDULES

BATCH = 32
Split = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Problem:
    network: Callable[[], nn.Module]
    train: Split
    validation: Split
    test: Split
    true_labels: Tensor
    """Of the training rows. Only the score for finding wrong labels reads them."""
    reference: nn.Module | None = None


@dataclass(frozen=True)
class Run:
    problem: Problem
    updates: int
    lr: float
    seed: int
    optimizer: str = "Adam"

    def on(self, split: Split, updates: int) -> Run:
        """A run of a helper model, from another start."""
        problem = replace(self.problem, train=split)
        return replace(self, problem=problem, updates=updates, seed=self.seed + 1000)


Losses = Callable[[nn.Module, Run], Iterator[Tensor]]
"""A method: the loss of each update, of a model that is updated between them."""


def shuffled(rows: int, size: int = BATCH) -> Iterator[Tensor]:
    """Endless shuffled passes."""
    while True:
        yield from torch.randperm(rows)[: rows // size * size].split(size)  # type: ignore[no-untyped-call]


def plain(model: nn.Module, run: Run, smoothing: float = 0.0) -> Iterator[Tensor]:
    x, y = run.problem.train
    for rows in shuffled(len(x)):
        yield cross_entropy(model(x[rows]), y[rows], label_smoothing=smoothing)


def trained(run: Run, method: Losses = plain) -> nn.Module:
    torch.manual_seed(run.seed)
    model = run.problem.network()
    optimizer = (
        torch.optim.Adam(model.parameters(), run.lr)
        if run.optimizer == "Adam"
        else torch.optim.SGD(model.parameters(), run.lr, momentum=0.9)
    )
    rise = max(run.updates // 20, 1)
    for step, loss in zip(range(run.updates), method(model, run), strict=False):
        share = min((step + 1) / rise, SCHEDULES["cosine"](step, run.updates))
        optimizer.param_groups[0]["lr"] = share * run.lr
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
    return model


def logits_of(model: nn.Module, x: Tensor) -> Tensor:
    """In evaluation mode, and in pieces that fit the cache."""
    with torch.no_grad():
        model.eval()
        logits = torch.cat([model(piece) for piece in torch.split(x, 2 * BATCH)])
    model.train()
    return logits
