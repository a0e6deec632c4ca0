"""Published alternatives to a teacher, each as the leanest loop that we could write."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from loops.training import BATCH, Run, logits_of, plain, shuffled, trained

CANDIDATES = 4 * BATCH


def mixup(model: nn.Module, run: Run, alpha: float) -> Iterator[Tensor]:
    """Zhang et al. 2018."""
    (x, y), shares = run.problem.train, torch.distributions.Beta(alpha, alpha)
    for rows in shuffled(len(x)):
        share, others = shares.sample(), rows.roll(1)
        logits = model(torch.lerp(x[others], x[rows], share))
        yield torch.lerp(cross_entropy(logits, y[others]), cross_entropy(logits, y[rows]), share)


def _helper_logits(run: Run, given: str) -> Tensor:
    """The reference's, or else those of a copy that is first trained for half the budget."""
    problem = run.problem
    split = problem.validation if given == "validation" else problem.train
    helper = problem.reference if given == "reference" else trained(run.on(split, run.updates // 2))
    assert helper is not None
    return logits_of(helper, problem.train[0])


def distillation(model: nn.Module, run: Run, temperature: float, given: str) -> Iterator[Tensor]:
    """Hinton et al. 2015, with a tenth of the weight on the label."""
    (x, y), soft = run.problem.train, (_helper_logits(run, given) / temperature).softmax(1)
    for rows in shuffled(len(x)):
        logits = model(x[rows])
        imitation = temperature**2 * cross_entropy(logits / temperature, soft[rows])
        yield 0.9 * imitation + 0.1 * cross_entropy(logits, y[rows])


def rho_loss(model: nn.Module, run: Run, candidates: int, given: str) -> Iterator[Tensor]:
    """Mindermann et al. 2022: the highest of the model's loss less the helper's."""
    x, y = run.problem.train
    irreducible = cross_entropy(_helper_logits(run, given), y, reduction="none")
    for drawn in shuffled(len(x), candidates):
        losses = cross_entropy(logits_of(model, x[drawn]), y[drawn], reduction="none")
        rows = drawn[(losses - irreducible[drawn]).topk(BATCH).indices]
        yield cross_entropy(model(x[rows]), y[rows])


def selective_backprop(model: nn.Module, run: Run, power: float) -> Iterator[Tensor]:
    """Jiang et al. 2019: a row's chance is its loss's percentile to a power."""
    x, y = run.problem.train
    candidates = round((power + 1) * BATCH)  # as many as their rule needs to fill a batch
    chances = torch.arange(1.0, candidates + 1) ** power
    for drawn in shuffled(len(x), candidates):
        losses = cross_entropy(logits_of(model, x[drawn]), y[drawn], reduction="none")
        rows = drawn[losses.argsort()[chances.multinomial(BATCH)]]
        yield cross_entropy(model(x[rows]), y[rows])


def infobatch(model: nn.Module, run: Run, dropped: float) -> Iterator[Tensor]:
    """Qin et al. 2024: drop some rows whose last loss was low, and weight the others up."""
    x, y = run.problem.train
    last, step = torch.ones(len(x)), 0
    while True:
        easy = (last < last.mean()) & (step < 7 / 8 * run.updates)
        kept = torch.where(~easy | (torch.rand(len(x)) > dropped))[0]
        weight = torch.where(easy, 1 / (1 - dropped), 1.0)
        for _, places in zip(range(len(kept) // BATCH), shuffled(len(kept)), strict=False):
            rows, step = kept[places], step + 1
            losses = cross_entropy(model(x[rows]), y[rows], reduction="none")
            last[rows] = losses.detach()
            yield (weight[rows] * losses).mean()


def cleanlab(model: nn.Module, run: Run, filter_by: str) -> Iterator[Tensor]:
    """Northcutt et al. 2021, by their package: three folds of a quarter of the budget each."""
    from cleanlab.filter import find_label_issues

    x, y = run.problem.train
    fold, beliefs = torch.randperm(len(x)) % 3, torch.zeros(len(x), int(y.max()) + 1)
    for held in (fold == index for index in range(3)):
        helper = trained(run.on((x[~held], y[~held]), run.updates // 4))
        beliefs[held] = logits_of(helper, x[held]).softmax(1)
    kept = ~find_label_issues(y.numpy(), beliefs.numpy(), filter_by=filter_by, n_jobs=1)
    yield from plain(model, run.on((x[kept], y[kept]), run.updates))
