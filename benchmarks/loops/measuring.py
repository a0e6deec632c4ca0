"""Tuning on the validation split, and scoring on the test split. Each run is kept in a file."""

import json
import math
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score
from torch import nn

from imt_gym.students import Softmax
from imt_gym.students.losses import smooth_error
from loops.methods import METHODS
from loops.training import Problem, Run, Split, logits_of, trained

USUAL_RATE = {"Adam": 0.003, "momentum": 0.04}


class Measurements:
    """Runs on one problem. A run that is in `file` is not made again."""

    def __init__(
        self,
        file: Path,
        problem: Callable[[], Problem],
        seeds: int,
        optimizer: str = "Adam",
        tuning_seed: int = 0,
    ) -> None:
        self.file, self.problem, self.seeds, self.optimizer = file, cache(problem), seeds, optimizer
        self.tuning_seed = tuning_seed
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()

    def tuned(self, method: str, updates: int) -> tuple[float, Any]:
        """The rate, doubled or halved while that helps, and then the method's own setting."""

        def error(lr: float, setting: Any) -> float:
            return self.one(method, updates, lr, setting, self.tuning_seed)["validation_error"]

        lr, settings = USUAL_RATE[self.optimizer], METHODS[method].settings
        for factor in (2, 0.5):
            while error(factor * lr, settings[0]) < error(lr, settings[0]):
                lr *= factor
        return lr, min(settings, key=lambda setting: error(lr, setting))

    def over_seeds(self, method: str, updates: int, lr: float, setting: Any) -> dict[str, Any]:
        runs = [self.one(method, updates, lr, setting, seed) for seed in range(self.seeds)]
        return {name: np.array([run[name] for run in runs]) for name in runs[0]}

    def one(
        self, method: str, updates: int, lr: float, setting: Any, seed: int
    ) -> dict[str, float]:
        key = [method, updates, lr, setting, seed, self.optimizer]
        for kept_key, kept in map(json.loads, self.file.read_text().splitlines()):
            if kept_key == key:
                return kept
        problem = self.problem()
        run, start = Run(problem, updates, lr, seed, self.optimizer), time.process_time()
        model = trained(run, lambda model, run: METHODS[method].losses(model, run, setting))
        seconds, (x, y) = time.process_time() - start, problem.test
        right = 100.0 * (logits_of(model, x).argmax(1) == y).numpy()
        result = {
            "accuracy": right.mean(),
            "balanced": np.mean([right[y.numpy() == k].mean() for k in np.unique(y)]),
            "seconds": seconds,
            "validation_error": _smooth_error(model, problem.validation),
            "f1": _f1(model, problem),
        }
        with self.file.open("a") as file:
            print(json.dumps([key, result]), file=file)
        return result


def _smooth_error(model: nn.Module, split: Split) -> float:
    """On 2,000 rows, it ranks settings with far less noise than a count of errors does."""
    logits = logits_of(model, split[0]).numpy().T[..., None]
    y = np.eye(len(logits))[split[1]].T[..., None]
    return float(np.nan_to_num(smooth_error(Softmax(len(logits)), logits, y, 8)[0], nan=1))


def _f1(model: nn.Module, problem: Problem) -> float:
    wrong = problem.train[1] != problem.true_labels
    if not (hasattr(model, "report") and wrong.any()):
        return math.nan
    return float(f1_score(wrong, vars(model)["report"]().suspicion > 0.5))
