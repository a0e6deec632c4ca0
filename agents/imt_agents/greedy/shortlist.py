"""Greedy selection from a large pool. The weights move slowly, so the best examples stay good."""

import numpy as np

from imt_agents.scripted import Scripted
from imt_gym import Spec, View
from imt_gym.arrays import Array, pick
from imt_gym.classroom import Moment
from imt_gym.errors import check_count, check_number


class Shortlist(Scripted):
    """Scans the whole pool now and then, and in between chooses among its best `size` examples.

    Each scan shows how much of the best gain the old list had come to miss. If that is more than
    `tolerance` the next scan comes sooner, and otherwise later.
    """

    needs = ("weights", "target", "whole_pool", "numpy")

    def __init__(self, spec: Spec, size: int = 4000, tolerance: float = 0.1) -> None:
        super().__init__(spec)
        check_count("size", size, 1, 10**7)
        check_number("tolerance", tolerance, 0, 1)
        self.size, self.tolerance = min(size, spec.lesson.pool_size), tolerance
        self.reset(None)

    def reset(self, mask: Array) -> None:
        self.rows: Array = None
        self.period, self.wait = 32.0, 0

    def act(self, observations: Array, view: View) -> Array:
        moment = view.core
        if self.wait <= 0:
            self._scan(moment)
        self.wait -= 1
        best = moment.scores(moment.trial(self.examples), moment.aim).argmin(0)
        return pick(self.rows, best[None])[0]

    def _scan(self, moment: Moment) -> None:
        scores = moment.scores(moment.options, moment.aim)
        if self.rows is not None:
            best = scores.min(0)
            missed = np.mean((pick(scores, self.rows).min(0) - best) / (abs(best) + 1e-30))
            change = np.sqrt(self.tolerance / (missed + 1e-9)).clip(0.5, 2)
            self.period = max(self.period * change, 1.0)
        self.rows = np.argpartition(scores.T, self.size - 1)[:, : self.size].T.copy()
        self.examples = moment.lesson.examples(self.rows, moment.state.task)
        self.wait = round(self.period)
