"""What a benchmark job records besides its result: its costs, and its checkpoints' scores."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imt_agents.evaluation.result import Result

FILE = "training.npz"


class Training(NamedTuple):
    """For a teacher that does not learn, only `seconds` is filled."""

    steps: np.ndarray
    """Those taken by each checkpoint that was scored. The last checkpoint always is."""
    returns: np.ndarray
    """(checkpoints, episodes)"""
    test_accuracy: np.ndarray
    seconds: np.ndarray
    """On one core, to train and then to be scored once."""

    @staticmethod
    def read(folder: Path) -> Training:
        with np.load(folder / FILE, allow_pickle=False) as arrays:
            return Training(**arrays)


class Tracker:
    """An `on_checkpoint`. Its scores are on the test episodes, so nothing is chosen by them."""

    def __init__(self, score: Callable[[Any], Result], budget: int) -> None:
        self.score, self.budget, self.start = score, budget, time.process_time()
        self.steps: list[int] = []
        self.results: list[Result] = []

    def __call__(self, steps: int, teacher: Any) -> None:
        quarter = self.budget / 4
        if self.steps and steps < min(self.steps[-1] + quarter, 3 * quarter):
            return
        began = time.process_time()
        self.steps.append(steps)
        self.results.append(self.score(teacher))
        self.start += time.process_time() - began

    def save(self, folder: Path) -> None:
        training = Training(
            np.array(self.steps, int),
            np.array([result.returns for result in self.results]),
            np.array([result.test_accuracy[:, -1] for result in self.results]),
            np.array(time.process_time() - self.start),
        )
        np.savez(folder / FILE, **training._asdict())
