"""What a run has found out about each row."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from imt_gym.classroom.beliefs import LEAST_WRONG, MOST_WRONG, label_power, posterior
from imt_gym.classroom.history import RowMemory

if TYPE_CHECKING:
    from pandas import DataFrame

PIECE = 500_000
"""Logits at a time, so that memory does not grow with the data."""


def row_report(memory: RowMemory, labels: np.ndarray) -> DataFrame:
    import pandas as pd

    suspicion, suggested = np.full((2, len(labels)), np.nan)
    scored = np.flatnonzero(memory.counts[0])
    if len(scored):
        classes = np.arange(memory.average.shape[1])[:, None]
        pieces = np.array_split(scored, len(scored) * len(classes) // PIECE + 1)
        sample = scored[:: len(pieces)]
        wrong = memory.means[0].astype(float).clip(LEAST_WRONG, MOST_WRONG)
        scale = _likeliest_scale(memory.average[sample], labels[sample], wrong.item())
        power = label_power(memory.counts[1].mean())  # one for all, which keeps the rows' order
        for rows in pieces:
            y, logits = 1.0 * (classes == labels[rows]), memory.average[rows].T.astype(float)
            belief = posterior(softmax(scale * logits, 0), y, wrong, power)
            suspicion[rows], suggested[rows] = (belief * (1 - y)).sum(0), logits.argmax(0)
    return pd.DataFrame(
        {
            "times_taught": memory.counts[1].astype(int),
            "suspicion": suspicion,
            "suggested": pd.array(suggested, "Int64"),
        }
    )


def _likeliest_scale(logits: np.ndarray, labels: np.ndarray, wrong: float) -> float:
    """For logits (M, K). A model that has met wrong labels is too unsure, which would hide them."""
    logits, rows = logits.astype(float), np.arange(len(labels))

    def cost(scale: float) -> float:
        at_label = softmax(scale * logits, 1)[rows, labels]
        return -np.log((1 - wrong) * at_label + wrong / logits.shape[1]).mean()

    return minimize_scalar(cost, bounds=(0.5, 4)).x
