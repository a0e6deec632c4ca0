"""The teacher and its peers, each as the leanest loop that we could write."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import TensorDataset

from imt_agents import TeacherLoader
from loops.training import BATCH, Run, logits_of, shuffled, trained


def taught(model: nn.Module, run: Run, _: None, teacher: str) -> Iterator[Tensor]:
    data = TensorDataset(*run.problem.train)
    epochs = -(-run.updates // (len(data) // BATCH))
    loader = TeacherLoader(
        data, BATCH, epochs=epochs, teacher=teacher, seed=run.seed, drop_last=True
    )
    vars(model)["report"] = loader.report
    for x, y in islice(chain.from_iterable(repeat(loader)), run.updates):
        yield loader.loss(model(x), y)


def plain(model: nn.Module, run: Run, _: None = None) -> Iterator[Tensor]:
    x, y = run.problem.train
    for rows in shuffled(run):
        yield cross_entropy(model(x[rows]), y[rows])


def elr(model: nn.Module, run: Run, setting: tuple[float, float]) -> Iterator[Tensor]:
    """Liu et al. 2020: a pull towards each row's running mean prediction."""
    (x, y), (strength, memory) = run.problem.train, setting
    past = torch.zeros(len(x), int(y.max()) + 1)
    for rows in shuffled(run):
        logits = model(x[rows])
        p = logits.softmax(1).clip(1e-4, 1 - 1e-4)
        past[rows] = mean = past[rows].lerp((p / p.sum(1, keepdim=True)).detach(), 1 - memory)
        yield cross_entropy(logits, y[rows]) + strength * (1 - (mean * p).sum(1)).log().mean()


def infobatch(model: nn.Module, run: Run, dropped: float) -> Iterator[Tensor]:
    """Qin et al. 2024: drop some rows whose last loss was low, and weight the others up."""
    x, y = run.problem.train
    last, step = torch.ones(len(x)), 0
    while True:
        easy = (last < last.mean()) & (step < 7 / 8 * run.updates)
        kept = torch.where(~easy | (torch.rand(len(x)) > dropped))[0]
        weight = torch.where(easy, 1 / (1 - dropped), 1.0)
        for rows in kept[torch.randperm(len(kept))].unfold(0, BATCH, BATCH):
            losses, step = cross_entropy(model(x[rows]), y[rows], reduction="none"), step + 1
            last[rows] = losses.detach()
            yield (weight[rows] * losses).mean()


def averaging(model: nn.Module, run: Run, span: float) -> Iterator[Tensor]:
    """A moving average of the weights and buffers, over this share of the run."""
    live = [part for part in model.state_dict().values() if part.is_floating_point()]
    means = [part.clone() for part in live]
    for step, loss in enumerate(plain(model, run)):
        for mean, part in zip(means, live, strict=True) if step % 8 == 0 else ():
            mean.lerp_(part, max(8 / (span * run.updates), 8 / (step + 8)))
        yield loss
    for mean, part in zip(means, live, strict=True):
        part.copy_(mean)


def cleanlab_flags(run: Run) -> dict[str, np.ndarray]:
    """Northcutt et al. 2021, by their package, from five folds that each get the whole budget."""
    from cleanlab.filter import find_label_issues

    x, y = run.problem.train
    fold = torch.randperm(len(x), generator=torch.Generator().manual_seed(run.seed)) % 5
    beliefs = torch.zeros(len(x), int(y.max()) + 1)
    for held in (fold == index for index in range(5)):
        others = replace(run, problem=replace(run.problem, train=(x[~held], y[~held])))
        beliefs[held] = logits_of(trained(others, plain), x[held]).softmax(1)
    flagged = partial(find_label_issues, y.numpy(), beliefs.numpy(), n_jobs=1)
    return {rule: flagged(filter_by=rule) for rule in ("prune_by_noise_rate", "confident_learning")}


class Method(NamedTuple):
    losses: Callable[..., Iterator[Tensor]]
    settings: tuple[Any, ...] = (None,)
    """The values tried for its own setting."""


METHODS = {
    "ready:replay": Method(partial(taught, teacher="ready:replay")),
    "replay_rule": Method(partial(taught, teacher="replay_rule")),
    "plain": Method(plain),
    "ELR": Method(elr, ([3, 0.7], [1, 0.7], [7, 0.7], [3, 0.9])),
    "InfoBatch": Method(infobatch, (0.5, 0.75)),
    "weight averaging": Method(averaging, (0.05, 0.2)),
}
