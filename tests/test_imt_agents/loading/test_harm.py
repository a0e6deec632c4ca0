"""A quick part of the grid in benchmarks/networks.py, and the guards that hold for any teacher."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import TensorDataset

from imt_agents import TeacherLoader, load
from imt_gym.datasets.builtin import mnist_sample
from imt_gym.datasets.clusters import with_wrong_labels


@pytest.fixture(scope="module")
def digits():
    x, y = mnist_sample()
    order = np.random.default_rng(1).permutation(len(x))
    images = torch.tensor(x[order]).float().reshape(-1, 1, 28, 28)
    return F.avg_pool2d(images, 4).flatten(1), torch.tensor(y[order])


def accuracy(teacher, train, test, steps, optimizer, seed):
    torch.manual_seed(seed)
    hidden = nn.Linear(test[0].shape[1], 64), nn.BatchNorm1d(64), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(64, int(test[1].max()) + 1))
    optimizer = (
        torch.optim.Adam(model.parameters(), 0.02)
        if optimizer == "Adam"
        else torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    plain_steps = 100 if teacher else steps
    for x, y in TeacherLoader(
        model,
        TensorDataset(*train),
        steps,
        32,
        teacher or "sgd",
        seed=seed,
        plain_steps=plain_steps,
    ):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
        schedule.step()
    return 100 * float((model.eval()(test[0]).argmax(1) == test[1]).float().mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "passes", "labels", "classes", "optimizer"),
    [
        (500, 20, "clean", 2, "Adam"),
        (500, 20, "uniform", 10, "momentum"),
        (2000, 4, "pairwise", 10, "Adam"),
        (2000, 4, "tail", 2, "momentum"),
        (2000, 4, "clean", 100, "momentum"),
        (2000, 3, "uniform", 2, "Adam"),
    ],
)
def test_the_general_teacher_does_no_harm(digits, rows, passes, labels, classes, optimizer):
    x, y = digits
    if classes == 100:
        x, y = torch.cat((x, x.roll(1, 0)), 1), 10 * y + y.roll(1)
    elif classes == 2:
        y = (y == 8).long() if labels == "tail" else y // 5
    share = 0.3 * (labels in ("uniform", "pairwise"))
    given = with_wrong_labels(
        y[:rows].numpy(), share, np.random.default_rng(0), labels == "pairwise"
    )
    run = (x[:rows], torch.tensor(given)), (x[2000:], y[2000:]), passes * rows // 32, optimizer
    general = load("ready:general")
    gaps = np.array([accuracy(general, *run, s) - accuracy(None, *run, s) for s in range(3)])
    assert gaps.mean() + 2 * gaps.std(ddof=1) / 3**0.5 > -0.5


class Extreme:
    """It picks the hardest rows, and teaches them their own labels."""

    features, mixture = ("loss",), (1, -1, -1, -1)

    def __init__(self, spec):
        pass

    def act(self, observations, view):
        actions = np.zeros((*observations.shape, 6), np.float32)
        ranks = observations.argsort(1).argsort(1) / observations.shape[1]
        actions[..., 0], actions[..., 1:5] = 2 * ranks - 1, self.mixture
        return actions.reshape(len(actions), -1)


class Credulous(Extreme):
    """It teaches whatever the student has said so far."""

    mixture = (-1, 1, -1, -1)


def test_hard_examples_do_not_run_away_with_batchnorms_statistics(digits):
    x, y = digits[0], digits[1] // 5
    run = (x[:2000], y[:2000]), (x[2000:], y[2000:]), 250, "Adam", 0
    assert accuracy(Extreme, *run) > accuracy(None, *run) - 1


def test_a_student_that_only_guesses_is_taught_the_given_labels(digits):
    rows = TensorDataset(*digits, digits[1])
    loader = TeacherLoader(nn.Linear(49, 10), rows, 20, teacher=Credulous, plain_steps=0)
    assert np.mean([(y.argmax(1) == given).float().mean() for _, y, given in loader]) > 0.95


def relabelled_share(model, x, y, steps):
    """In the last 20 steps, under a teacher that would teach the model its own opinions."""
    loader = TeacherLoader(model, TensorDataset(x, y, y), steps, teacher=Credulous, plain_steps=0)
    shares = [1 - F.nll_loss(-taught, given) for _, taught, given in loader]
    return np.mean(shares[-20:])


@pytest.mark.parametrize(
    ("wrong", "pairwise", "steps", "free"),
    [(0.3, False, 400, True), (0.3, True, 40, False), (0, False, 40, True), (0, False, 400, False)],
)
def test_a_teacher_is_free_only_with_fresh_rows_or_random_errors(wrong, pairwise, steps, free):
    true = torch.arange(1000) % 10
    given = with_wrong_labels(true.numpy(), wrong, np.random.default_rng(0), pairwise)
    logits = 3 * F.one_hot(true) + 2 * pairwise * F.one_hot((true + 1) % 10)
    logits = logits + 0.3 * torch.randn(1000, 10, generator=torch.Generator().manual_seed(0))
    share = relabelled_share(nn.Identity(), logits, torch.tensor(given), steps)
    # A clean label agrees with the model, so even a free teacher moves it little.
    assert share > (0.2 if wrong else 1e-5) if free else share < 1e-6
