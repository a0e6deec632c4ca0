"""An endless family of synthetic lessons, so that a teacher cannot fit any one kind of task."""

import dataclasses

import numpy as np
from scipy.special import logsumexp

from imt_gym import Task
from imt_gym.classroom import Lesson
from imt_gym.config import Config
from imt_gym.datasets.clusters import HIDDEN, Mixture, with_wrong_labels
from imt_gym.datasets.target import Target
from imt_gym.lessons import make_lesson
from imt_gym.students import Mlp, Softmax

TASKS, VALIDATION_ROWS, BATCH = 4, 2000, 16
TAIL = 0.75
"""A test's class shares are the pool's to this power. At 0 a teacher would learn to rebalance,
which harms users whose test is as uneven as their pool, and at 1 to sacrifice rare classes."""


def draw_lesson(config: Config, rng: np.random.Generator) -> Lesson:
    """A few tasks of one random kind, under `config` but for how the student is trained."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    # Some students are short of updates. Others, with many passes, can learn their pool by heart.
    small = rng.random() < 0.35
    classes, horizon = round(between(2, 40)), round(between(120, 480))
    features = round(between(32, 64) if small else between(16, 32))
    rows = max(round(horizon * BATCH / (between(3, 30) if small else between(0.7, 3))), 160)
    condition = between(1, 4) if small else between(2, 40)
    wrong = rng.uniform(0.1, 0.45 if classes > 2 else 0.3) if rng.random() < 0.55 else 0
    reference = rng.choice(["none", "weak", "strong"], p=[0.7, 0.12, 0.18])
    optimizer, lr = (
        ("adam", between(0.015, 0.045)) if rng.random() < 0.8 else ("momentum", between(0.05, 0.2))
    )

    lr /= 5 if rng.random() < 0.15 else 1  # a slow student's opinions are worth less

    def task() -> Task:
        mixture = Mixture(rng, classes, features)
        mixture.spread = between(0.35, 1.05)
        imbalance = between(2, 50) if rng.random() < 0.25 else 1
        x, y = mixture.sample(rows, imbalance)
        shares = np.bincount(y) ** TAIL
        y = with_wrong_labels(y, wrong, rng, rng.random() < 0.15)
        y[:classes] = np.arange(classes)  # these rows keep their labels, so each class still occurs
        x_val, y_val = mixture.of_classes(
            rng.choice(classes, VALIDATION_ROWS, p=shares / shares.sum())
        )
        mixing = _mixing(rng, features, condition)
        student = Mlp(features, Softmax(classes), HIDDEN)
        made = Task.from_arrays(
            x @ mixing, y, x_val=x_val @ mixing, y_val=y_val, student=student, standardize=False
        )
        if reference == "none":
            return made
        logits = _reference_logits(mixture, x, reference == "strong")
        return dataclasses.replace(made, target=Target(seen=(made.x_train, logits)))

    knowledge = "hidden_target" if reference == "none" else "omniscient"
    config = dataclasses.replace(
        config,
        knowledge=knowledge,
        optimizer=optimizer,
        lr=lr,
        horizon=horizon,
        batch_size=BATCH,
        init="random",
    )
    return make_lesson(tuple(task() for _ in range(TASKS)), config)


def _mixing(rng: np.random.Generator, features: int, condition: float) -> np.ndarray:
    """It hides some directions, so that a student is short of updates, as real networks are."""
    scales = np.geomspace(1, 1 / condition, features)
    rotation = np.linalg.qr(rng.standard_normal((features, features)))[0]
    return scales[:, None] * rotation / np.sqrt(np.mean(scales**2))


def _reference_logits(mixture: Mixture, x: np.ndarray, strong: bool) -> np.ndarray:
    """Bayes' rule, less sure of itself as a network is; a weak one has the clusters misplaced."""
    rng = mixture.rng
    error = rng.uniform(0.1, 0.3) if strong else rng.uniform(0.5, 1.1)
    centres = mixture.centres + error * mixture.spread * rng.standard_normal(mixture.centres.shape)
    nearness = (centres @ x.T - (centres**2).sum(2)[:, :, None] / 2) / mixture.spread**2
    logits = logsumexp(nearness + np.log(mixture.shares)[:, None], 1).T
    return (logits - logits.mean(1, keepdims=True)) * rng.uniform(0.5, 1) / (1 + error**2)
