"""Dividing a small set among classes."""

import numpy as np


def class_rows(y: np.ndarray, classes: int) -> list[np.ndarray]:
    """The rows of each class that occurs in labels (M, K); for regression, all rows."""
    groups = np.zeros(len(y)) if not classes else y.argmax(1) if y.shape[1] > 1 else y[:, 0] > 0.5
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]


def apportion(rows: list[np.ndarray], size: int) -> np.ndarray:
    """How many of `size` places each class gets: one at least, and otherwise its share."""
    counts, places = np.array([len(group) for group in rows]), np.ones(len(rows), int)
    for _ in range(size - len(rows)):
        places[np.argmax(counts / (places + 0.5) * (places < counts))] += 1
    return places
