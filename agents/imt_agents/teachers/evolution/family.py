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

TASKS, VALIDATION_ROWS = 4, 2000
TAIL = 0.75
"""A test's class shares are the pool's to this power. At 0 a teacher would learn to rebalance,
which harms users whose test is as uneven as their pool, and at 1 to sacrifice rare classes."""


def for_curate(config: Config, rng: np.random.Generator) -> Lesson:
    """A few tasks of one random kind, under `config` but for how the student is trained."""
    # Some students are short of updates. Others, with many passes, can learn their pool by heart.
    small, rare = rng.random() < 0.35, rng.random() < 0.2
    classes, horizon = round(_between(rng, 2, 3 if rare else 40)), round(_between(rng, 120, 480))
    passes = _between(rng, 3, 30) if small else _between(rng, 0.7, 3)
    errors = rng.choice(["none", "uniform", "pairwise"], p=[0.45, 0.47, 0.08])
    kind = Kind.draw(rng, classes, horizon * 16 / passes, small, "none" if rare else errors, rare)
    reference = rng.choice(["none", "weak", "strong"], p=[0.7, 0.12, 0.18])

    def task() -> Task:
        made, mixture, x = kind.task(rng, TAIL)
        if reference == "none":
            return made
        error = rng.uniform(0.1, 0.3) if reference == "strong" else rng.uniform(0.5, 1.1)
        logits = _bayes(mixture, x, error) * rng.uniform(0.5, 1) / (1 + error**2)
        return dataclasses.replace(made, target=Target(seen=(made.x_train, logits)))

    knowledge = "hidden_target" if reference == "none" else "omniscient"
    config = dataclasses.replace(config, knowledge=knowledge, horizon=horizon, batch_size=16)
    return make_lesson(tuple(task() for _ in range(TASKS)), _with_optimizer(config, rng))


def for_replay(config: Config, rng: np.random.Generator) -> Lesson:
    """The same, with longer runs and more kinds of wrong labels, and never a reference."""
    small, rare = rng.random() < 0.55, rng.random() < 0.12
    classes, horizon = round(_between(rng, 2, 5 if rare else 60)), round(_between(rng, 200, 700))
    passes = _between(rng, 4, 30) if small else _between(rng, 1, 5)
    errors = rng.choice(["none", "uniform", "pairwise", "plausible"], p=[0.45, 0.25, 0.1, 0.2])
    kind = Kind.draw(rng, classes, horizon * 32 / passes, small, "none" if rare else errors, rare)
    tail = rng.choice([1.0, TAIL])
    config = dataclasses.replace(config, horizon=horizon, batch_size=32)
    return make_lesson(
        tuple(kind.task(rng, tail)[0] for _ in range(2)), _with_optimizer(config, rng)
    )


FAMILIES = {"Curate": for_curate, "Replay": for_replay}


@dataclasses.dataclass(frozen=True)
class Kind:
    classes: int
    features: int
    rows: int
    condition: float
    errors: str
    wrong: float
    rare: bool
    """Whether a rare class overlaps a common one, so that the student seldom predicts it."""

    @staticmethod
    def draw(
        rng: np.random.Generator, classes: int, rows: float, small: bool, errors: str, rare: bool
    ) -> Kind:
        features = round(_between(rng, 32, 64) if small else _between(rng, 16, 32))
        condition = _between(rng, 1, 4) if small else _between(rng, 2, 40)
        wrong = rng.uniform(0.1, 0.45 if classes > 2 and errors == "uniform" else 0.3)
        return Kind(classes, features, max(round(rows), 160), condition, errors, wrong, rare)

    def task(self, rng: np.random.Generator, tail: float) -> tuple[Task, Mixture, np.ndarray]:
        """A task, its clusters, and its inputs before they were mixed."""
        classes, mixture = self.classes, Mixture(rng, self.classes, self.features)
        mixture.spread = _between(rng, 0.9, 1.8) if self.rare else _between(rng, 0.35, 1.05)
        uneven = _between(rng, 2, 50) if rng.random() < 0.25 else 1
        x, y = mixture.sample(self.rows, _between(rng, 3, 12) if self.rare else uneven)
        shares = np.bincount(y) ** tail
        if self.errors == "plausible":  # the hardest rows are the likeliest to get their runner-up
            logits = _bayes(mixture, x, 0.5)
            others = np.where(np.arange(classes) == y[:, None], -np.inf, logits)
            lead = others.max(1) - logits[np.arange(len(y)), y]
            lead += rng.uniform(0, 2) * lead.std() * rng.standard_normal(len(y))
            y = np.where(lead > np.quantile(lead, 1 - self.wrong), others.argmax(1), y)
        elif self.errors != "none":
            y = with_wrong_labels(y, self.wrong, rng, self.errors == "pairwise")
        y[:classes] = np.arange(classes)  # these rows keep their labels, so each class still occurs
        tested = rng.choice(classes, VALIDATION_ROWS, p=shares / shares.sum())
        x_val, y_val = mixture.of_classes(tested)
        mixing = _mixing(rng, self.features, self.condition)
        student = Mlp(self.features, Softmax(classes), HIDDEN)
        made = Task.from_arrays(
            x @ mixing, y, x_val=x_val @ mixing, y_val=y_val, student=student, standardize=False
        )
        return made, mixture, x


def _with_optimizer(config: Config, rng: np.random.Generator) -> Config:
    adam = rng.random() < 0.8
    lr = _between(rng, 0.015, 0.045) if adam else _between(rng, 0.05, 0.2)
    lr /= 5 if rng.random() < 0.15 else 1  # a slow student's opinions are worth less
    return dataclasses.replace(
        config, optimizer="adam" if adam else "momentum", lr=lr, init="random"
    )


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _mixing(rng: np.random.Generator, features: int, condition: float) -> np.ndarray:
    """It hides some directions, so that a student is short of updates, as real networks are."""
    scales = np.geomspace(1, 1 / condition, features)
    rotation = np.linalg.qr(rng.standard_normal((features, features)))[0]
    return scales[:, None] * rotation / np.sqrt(np.mean(scales**2))


def _bayes(mixture: Mixture, x: np.ndarray, error: float) -> np.ndarray:
    """The logits (M, K) of Bayes' rule, with the clusters misplaced by `error` of their spread."""
    shift = error * mixture.spread * mixture.rng.standard_normal(mixture.centres.shape)
    centres = mixture.centres + shift
    nearness = (centres @ x.T - (centres**2).sum(2)[:, :, None] / 2) / mixture.spread**2
    logits = logsumexp(nearness + np.log(mixture.shares)[:, None], 1).T
    return logits - logits.mean(1, keepdims=True)
