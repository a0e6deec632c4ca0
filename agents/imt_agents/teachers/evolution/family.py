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

TASKS, VALIDATION_ROWS = 6, 1000


def draw_lesson(config: Config, rng: np.random.Generator) -> Lesson:
    """A few tasks of one random size, under `config` but for how the student is trained."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    classes, features = round(between(2, 24)), round(between(16, 32))
    rows, horizon = round(between(300, 6000)), round(between(80, 300))
    reference = rng.choice(["none", "weak", "strong"], p=[0.65, 0.2, 0.15])
    optimizer, lr = (
        ("adam", between(0.01, 0.04)) if rng.random() < 0.8 else ("momentum", between(0.04, 0.15))
    )

    def task() -> Task:
        mixture = Mixture(rng, classes, features)
        x, y = mixture.sample(rows, between(2, 50) if rng.random() < 0.25 else 1)
        if rng.random() < 0.55:
            y = with_wrong_labels(
                y, rng.uniform(0.1, 0.45 if classes > 2 else 0.3), rng, rng.random() < 0.25
            )
        x_val, y_val = mixture.sample(VALIDATION_ROWS)
        student = Mlp(features, Softmax(classes), HIDDEN)
        made = Task.from_arrays(x, y, x_val=x_val, y_val=y_val, student=student, standardize=False)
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
        batch_size=16,
        init="random",
    )
    return make_lesson(tuple(task() for _ in range(TASKS)), config)


def _reference_logits(mixture: Mixture, x: np.ndarray, strong: bool) -> np.ndarray:
    """Bayes' rule, less sure of itself as a network is; a weak one has the clusters misplaced."""
    rng = mixture.rng
    error = rng.uniform(0.1, 0.3) if strong else rng.uniform(0.5, 1.1)
    centres = mixture.centres + error * mixture.spread * rng.standard_normal(mixture.centres.shape)
    nearness = (centres @ x.T - (centres**2).sum(2)[:, :, None] / 2) / mixture.spread**2
    logits = logsumexp(nearness + np.log(mixture.shares)[:, None], 1).T
    return (logits - logits.mean(1, keepdims=True)) * rng.uniform(0.5, 1) / (1 + error**2)
