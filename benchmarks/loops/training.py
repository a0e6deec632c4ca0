"""One training loop for every method: 5% of warm-up, then cosine decay over the budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from imt_agents import TeacherLoader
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


@dataclass(frozen=True)
class Run:
    problem: Problem
    updates: int
    lr: float
    seed: int
    optimizer: str = "Adam"


Losses = Callable[[nn.Module, Run], Iterator[Tensor]]
"""A method: the loss of each update, of a model that is updated between them. It is resumed once
more after the last, to put the model in its final form."""


def shuffled(run: Run) -> Iterator[Tensor]:
    """The rows of each update. The first pass is the teacher's, so that runs are paired."""
    count = len(run.problem.train[0])
    loader = TeacherLoader(range(count), BATCH, teacher=None, seed=run.seed, drop_last=True)
    left = run.updates
    while left:
        for draw in [*(loader.batch_sampler or ())][:left]:
            left -= 1
            yield torch.tensor(draw)


def trained(run: Run, method: Losses) -> nn.Module:
    torch.manual_seed(run.seed)
    model = run.problem.network()
    optimizer = (
        torch.optim.Adam(model.parameters(), run.lr)
        if run.optimizer == "Adam"
        else torch.optim.SGD(model.parameters(), run.lr, momentum=0.9)
    )
    rise = max(run.updates // 20, 1)
    for loss, step in zip(method(model, run), range(run.updates), strict=False):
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
        logits = torch.cat([model(piece) for piece in torch.split(x, 4 * BATCH)])
    model.train()
    return logits
