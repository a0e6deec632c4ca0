"""A quick part of the grid in benchmarks/networks.py. Its limit does not grow with the noise."""

from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import TensorDataset

from imt_agents import TeacherLoader
from imt_gym.datasets.builtin import mnist_sample
from imt_gym.datasets.clusters import with_wrong_labels

pytestmark = pytest.mark.slow


def problem(rows, labels, classes):
    rng = np.random.default_rng(1)
    if labels == "overlap":  # a sixth of the rows are positive, and none is mislabelled
        x = torch.tensor(rng.normal(size=(rows + 20_000, 10))).float()
        y = (
            torch.tensor(rng.random(len(x))) < (1.2 * x[:, 0] + 0.8 * x[:, 1] - 2.2).sigmoid()
        ).long()
        return (x[:rows], y[:rows]), (x[rows:], y[rows:])
    images, digits = mnist_sample()
    order = rng.permutation(len(images))
    x = F.avg_pool2d(torch.tensor(images[order]).float().reshape(-1, 1, 28, 28), 4).flatten(1)
    y = torch.tensor(digits[order]) // (10 // classes)
    y = torch.tensor(digits[order] == 8).long() if labels == "tail" else y
    share = 0.3 * (labels in ("uniform", "pairwise"))
    given = with_wrong_labels(y[:rows].numpy(), share, rng, labels == "pairwise")
    return (x[:rows], torch.tensor(given)), (x[2000:], y[2000:])


@cache
def scores(teacher, rows, passes, labels, classes, optimizer):
    """The accuracy and balanced accuracy, in points, as means over five seeds."""
    (train, (x_test, y_test)), found = problem(rows, labels, classes), []
    for seed in range(5):
        torch.manual_seed(seed)
        hidden = nn.Linear(x_test.shape[1], 64), nn.BatchNorm1d(64), nn.ReLU()
        model = nn.Sequential(*hidden, nn.Linear(64, classes))
        stepper = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        stepper = torch.optim.Adam(model.parameters(), 0.01) if optimizer == "Adam" else stepper
        options = {"epochs": passes, "teacher": teacher, "seed": seed, "drop_last": True}
        loader = TeacherLoader(TensorDataset(*train), **options)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(stepper, passes * len(loader))
        for x, y in (batch for _ in range(passes) for batch in loader):
            stepper.zero_grad()
            loader.loss(model(x), y).backward()
            stepper.step()
            schedule.step()
        right = 100.0 * (model.eval()(x_test).argmax(1) == y_test).numpy()
        found.append([right.mean(), np.mean([right[y_test == k].mean() for k in range(classes)])])
    return np.mean(found, 0)


def is_harmless(teacher, *setting):
    return (scores(teacher, *setting) - scores(None, *setting)).min() > -0.5


OVERLAP = 8000, 3, "overlap", 2, "Adam"


@pytest.mark.parametrize(
    "setting",
    [
        (500, 20, "clean", 10, "Adam"),
        (500, 20, "uniform", 10, "momentum"),
        (2000, 5, "clean", 2, "Adam"),
        (2000, 4, "pairwise", 10, "Adam"),
        (2000, 4, "tail", 2, "momentum"),
        OVERLAP,
    ],
)
def test_the_default_teacher_does_no_harm(setting):
    assert is_harmless("ready:replay", *setting)


def test_a_teacher_that_replays_errors_without_importance_weights_fails_that_test():
    def hardest(examples, summary):
        return np.stack((0 * examples[..., 0], -examples[..., 2].clip(-1, 1)), 2)

    assert not is_harmless(hardest, *OVERLAP)
