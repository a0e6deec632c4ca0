"""Synthetic classification tasks that behave a little like real ones, to train teachers on."""

from functools import cache

import numpy as np

from imt_gym.datasets.task import Task
from imt_gym.students import Mlp, Softmax

FAMILY_SIZE, FEATURES, HIDDEN, HELD_OUT = 32, 24, 48, 500


class Mixture:
    """Several Gaussian clusters for each class, with a long tail of rare ones.

    A fifth of the clusters lie close to one of another class, so some examples stay hard.
    """

    def __init__(self, rng: np.random.Generator, classes: int, features: int = FEATURES) -> None:
        self.rng, each = rng, max(80 // classes, 4)
        scale = (FEATURES / features) ** 0.5  # so that distances do not grow with the features
        centres = rng.normal(0, 0.2 if classes == 2 else 0.6, (classes, 1, features))
        centres = centres + rng.normal(0, 0.6, (classes, each, features))
        others = (np.arange(classes)[:, None] + rng.integers(1, classes, (classes, each))) % classes
        near = centres[others, rng.integers(each, size=others.shape)] + rng.normal(
            0, 0.35, centres.shape
        )
        self.centres = scale * np.where(rng.random((classes, each, 1)) < 0.2, near, centres)
        self.shares = 0.035 ** (np.arange(each) / each)
        self.spread = rng.uniform(0.5, 0.95)

    def sample(self, rows: int, imbalance: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """The commonest class is `imbalance` times as common as the rarest. Each occurs."""
        rng, classes = self.rng, len(self.centres)
        shares = rng.permutation(np.geomspace(imbalance, 1, classes))
        drawn = rng.choice(classes, rows - classes, p=shares / shares.sum())
        return self.of_classes(np.r_[np.arange(classes), drawn])

    def of_classes(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rng, rows, (_, each, features) = self.rng, len(y), self.centres.shape
        cluster = rng.choice(each, rows, p=self.shares / self.shares.sum())
        noise = rng.standard_normal((rows, features), np.float32)
        return (self.centres[y, cluster] + self.spread * noise).astype(np.float32), y


def with_wrong_labels(
    y: np.ndarray, share: float, rng: np.random.Generator, pairwise: bool = False
) -> np.ndarray:
    """`share` of the labels moved to another class: a random one or, if `pairwise`, the next."""
    y, classes = y.copy(), y.max() + 1
    moved = rng.permutation(len(y))[: round(share * len(y))]
    y[moved] = (y[moved] + (1 if pairwise else rng.integers(1, classes, len(moved)))) % classes
    return y


@cache
def clusters(held_out: bool = False) -> tuple[Task, ...]:
    """Ten classes and 2,000 rows, with 10% to 45% of wrong labels; some with a long tail."""

    def member(seed: int) -> Task:
        rng = np.random.default_rng([seed, 1])
        mixture = Mixture(rng, 10)
        x, y = mixture.sample(2000, rng.uniform(1, 50) if rng.random() < 0.3 else 1)
        y = with_wrong_labels(y, rng.uniform(0.1, 0.45), rng, pairwise=rng.random() < 0.25)
        x_val, y_val = mixture.sample(HELD_OUT)
        student = Mlp(FEATURES, Softmax(10), HIDDEN)
        return Task.from_arrays(
            x, y, *mixture.sample(1000), x_val=x_val, y_val=y_val, student=student,
            standardize=False, lr=0.02, horizon=150, batch_size=16,
        )  # fmt: skip

    return tuple(member(2 * index + held_out) for index in range(FAMILY_SIZE))
