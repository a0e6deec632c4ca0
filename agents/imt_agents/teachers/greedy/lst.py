"""Locality-sensitive teaching (Xu et al. 2021): look a good example up in hash tables.

For least squares, G without its cross terms is the inner product of [x ⊙ x, y·x, y²], which is
hashed once, with a vector that depends on the student alone. A logistic student is treated as least
squares near the boundary. The rows found are ranked again by their exact G.
"""

import numpy as np

from imt_agents.teachers.baselines import Scripted
from imt_gym import Spec, View
from imt_gym.arrays import pick
from imt_gym.classroom import scoring
from imt_gym.classroom.scoring import greedy_goal
from imt_gym.errors import check_count

ROWS_AT_ONCE = 50_000


class Lst(Scripted):
    needs = (
        "dense",
        "weights",
        "target",
        "whole_pool",
        "numpy",
        "linear",
        "one_output",
        "one_task",
        "one_example",
        "target_weights",
    )

    def __init__(self, spec: Spec, tables: int = 16, bucket: int = 128) -> None:
        super().__init__(spec)
        check_count("tables", tables, 1, 64)
        check_count("bucket", bucket, 1, 10_000)
        self.lesson = lesson = spec.lesson
        self.bucket, self.bits = (
            bucket,
            int(np.clip(np.log2(lesson.data.pool_size / bucket), 1, 16)),
        )
        sample = self._keys(self.rng.permutation(lesson.data.pool_size)[:ROWS_AT_ONCE])
        self.centre = sample.mean(0)
        # Hashing ranks by cosine, so one more entry pads the keys to a common length.
        self.sq_length = np.quantile(((sample - self.centre) ** 2).sum(1), 0.99)
        self.planes = self.rng.standard_normal(
            (sample.shape[1] + 1, tables * self.bits), np.float32
        )

        starts = range(0, lesson.data.pool_size, ROWS_AT_ONCE)
        codes = np.concatenate([self._hash_rows(slice(i, i + ROWS_AT_ONCE)) for i in starts]).T
        self.order = np.stack([column.argsort(kind="stable").astype(np.int32) for column in codes])
        counts = np.stack([np.bincount(column, minlength=2**self.bits) for column in codes])
        self.counts, self.starts = counts, counts.cumsum(1) - counts

    def act(self, observations: np.ndarray, view: View) -> np.ndarray:
        moment, lesson = view.core, self.lesson
        w, delta = view.weights, greedy_goal(moment).displacement.T
        eta = (
            np.reshape(greedy_goal(moment).rate, (-1, 1)) * lesson.data.gradient_scale**2 / 4
            + 0 * w[:, :1]
        )
        wanted = -np.hstack([eta * w * w - w * delta, delta - 2 * eta * w, eta, 0 * eta])
        codes, tables = self._hash(wanted), np.arange(len(self.order))
        sizes = np.maximum(self.counts[tables, codes], self.bucket)
        # A bucket may be far larger than its share: take a random run of its rows.
        first = self.starts[tables, codes] + self.rng.integers(sizes - self.bucket + 1)
        places = (first[:, :, None] + np.arange(self.bucket)) % lesson.data.pool_size
        rows = self.order[tables[:, None], places].reshape(len(w), -1).T
        scores = scoring.scores(
            moment.probe(lesson.data.examples(rows, moment.state.task)), greedy_goal(moment)
        )
        return pick(rows, scores.argmin(0)[None])[0]

    def _keys(self, rows: np.ndarray | slice) -> np.ndarray:
        x, y = self.lesson.data.x[rows], self.lesson.data.y[rows]
        x = np.hstack([x, np.ones((len(x), self.lesson.student.size - x.shape[1]))])
        y = 4 * y - 2 if self.lesson.loss.classes else y
        return np.hstack([x * x, y * x, y * y], dtype=np.float32)

    def _hash_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        keys = self._keys(rows) - self.centre
        padding = np.sqrt((self.sq_length - (keys**2).sum(1, keepdims=True)).clip(0))
        return self._hash(np.hstack([keys, padding], dtype=np.float32))

    def _hash(self, vectors: np.ndarray) -> np.ndarray:
        """One code for each table, (rows, tables), from the signs of random projections."""
        signs = (vectors @ self.planes > 0).reshape(len(vectors), -1, self.bits)
        return (signs @ 2 ** np.arange(self.bits, dtype=np.float32)).astype(np.uint16)
