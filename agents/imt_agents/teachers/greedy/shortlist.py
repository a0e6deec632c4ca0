"""Greedy selection from a large pool. The weights move slowly, so the best examples stay good."""

import numpy as np

from imt_agents.teachers.baselines import Scripted
from imt_gym import Spec, View
from imt_gym.arrays import Array, pick
from imt_gym.classroom import Moment, scoring
from imt_gym.classroom.scoring import greedy_goal
from imt_gym.errors import check_count, check_number

SHORTEST_PERIOD = 50


class Shortlist(Scripted):
    """Scans the whole pool now and then, and in between chooses among its best `size` examples.

    Each step also tries a few fresh ones, which bound how stale its choice can get. Each scan shows
    how much of the best gain was being missed: above `tolerance` the next comes sooner, else later.
    """

    needs = (
        "dense",
        "weights",
        "target",
        "whole_pool",
        "numpy",
        "one_example",
        "jacobians",
        "target_weights",
    )

    def __init__(self, spec: Spec, size: int = 3000, tolerance: float = 0.2) -> None:
        super().__init__(spec)
        check_count("size", size, 1, 10**7)
        check_number("tolerance", tolerance, 0, 1)
        self.size, self.tolerance = min(size, spec.lesson.data.pool_size), tolerance
        self.reset(np.ones(1, bool))

    def reset(self, mask: Array) -> None:
        self.rows, self.negligible = np.zeros(0, int), np.zeros(0)
        self.period, self.wait = float(SHORTEST_PERIOD), 0

    def act(self, observations: Array, view: View) -> Array:
        moment, lesson = view.core, self.spec.lesson
        # A run of rows that moves on at each step: reading them in order is far cheaper.
        fresh = (view.step[0] * self.size + np.arange(self.size)[:, None]) % lesson.data.pool_size
        if self.wait <= 0:
            self._scan(moment, fresh[:, 0])
        self.wait -= 1
        batches = self.examples, lesson.data.examples(fresh, moment.state.task)
        scores = np.concatenate(
            [scoring.scores(moment.probe(b), greedy_goal(moment)) for b in batches]
        )
        rows = np.concatenate([self.rows, np.broadcast_to(fresh, self.rows.shape)])
        return pick(rows, scores.argmin(0)[None])[0]

    def _scan(self, moment: Moment, fresh: Array) -> None:
        scores = scoring.scores(moment.options, greedy_goal(moment))
        best = scores.min(0)
        if not len(self.rows):
            self.negligible = 0.05 * abs(best) + 1e-30  # near w*, there is little left to miss
        else:
            found = np.minimum(pick(scores, self.rows).min(0), scores[fresh].min(0))
            missed = np.mean((found - best) / (abs(best) + self.negligible))
            change = np.sqrt(self.tolerance / (missed + 1e-9)).clip(0.5, 2)
            self.period = max(self.period * change, SHORTEST_PERIOD)
        self.rows = np.argpartition(scores.T, self.size - 1)[:, : self.size].T.copy()
        self.examples = moment.data.examples(self.rows, moment.state.task)
        self.wait = round(self.period)
