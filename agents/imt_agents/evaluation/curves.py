"""The student's loss, accuracy and R², and what guessing would score."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from imt_agents.evaluation.result import CURVES, Deferred
from imt_gym import Batch
from imt_gym.arrays import Array, contiguous, to_numpy
from imt_gym.classroom import Lesson, State
from imt_gym.datasets.sampling import OTHER, groups_of, set_aside
from imt_gym.observations import in_output_space
from imt_gym.students import Loss
from imt_gym.students.base import run
from imt_gym.students.losses import correct

CURVE_ROWS = 1000
"""Loss and accuracy curves are taken on at most this many rows of each split."""
WEIGHTS_KEPT = 20_000_000

Point = Callable[[], dict[str, Array]]


def leads_with_test_scores(lesson: Lesson) -> bool:
    """Whether this is the training of a real network, of which nobody asks how near w* it is."""
    return in_output_space(lesson)


class Curves:
    """Measures students on a capped sample of each split.

    A real network's samples are sized to cost a fifth of its training, most of it at the end.
    """

    def __init__(self, lesson: Lesson) -> None:
        self.lesson, self.room = lesson, WEIGHTS_KEPT
        train = test = last = CURVE_ROWS
        if "whole_batch" in lesson.provides and "linear" not in lesson.provides:
            taught = lesson.rule.horizon * lesson.rule.batch_size
            test, last = np.clip(taught // 64, 100, CURVE_ROWS), max(taught // 6, CURVE_ROWS)
            train = test // 2
        self.train, self.test = self._sample("train", train), self._sample("test", test)
        self.last_test = self.test if last == test else self._sample("test", last)

    def _sample(self, split: str, size: int) -> Batch:
        data = self.lesson.data
        splits = [(getattr(t, f"x_{split}"), getattr(t, f"y_{split}")) for t in data.tasks]
        if len(splits[0][0]) <= size:
            return data.stack(splits)
        groups = [groups_of(y, self.lesson.loss.classes) for _, y in splits]
        chosen = [np.resize(set_aside(each, size, OTHER), size) for each in groups]
        return data.stack([(x[rows], y[rows]) for (x, y), rows in zip(splits, chosen, strict=True)])

    def note(self, state: State) -> Point:
        """A point of the curves. It is measured when first called for, if there is room to wait."""
        point = cache(partial(self.measure, State(*state[:3], carried=state.carried)))
        self.room -= math.prod(state.weights.shape)
        return point if self.room > 0 else partial(dict, point())

    def measure(self, state: State) -> dict[str, Array]:
        lesson, loss = self.lesson, self.lesson.loss
        measured = dict.fromkeys(CURVES, np.full(len(state.task), np.nan))
        ended = state.step[0] >= lesson.steps

        def outputs_and_labels(split: Batch) -> tuple[Array, Array]:
            x, y = (lesson.data.by_task(part, state.task) for part in split[:2])
            outputs = run(lesson.student, state.weights, x, state.carried).outputs
            return contiguous(to_numpy(outputs)), contiguous(to_numpy(y))

        if self.test.x.shape[1]:
            measured |= test_scores(
                loss, *outputs_and_labels(self.last_test if ended else self.test)
            )
        return measured | {"train_loss": loss.value(*outputs_and_labels(self.train)).mean(0)}

    def guessing(self) -> dict[str, float]:
        """The test scores of ignoring the input, and answering with the training labels' mean."""
        lesson, y = self.lesson, to_numpy(self.last_test.y)
        if not y.shape[1]:
            return {}
        mean = np.stack([t.labels(t.y_train).mean(0) for t in lesson.data.tasks], -1)[:, None]
        if lesson.loss.classes:  # as logits
            mean = np.log(mean + 1e-12) - (np.log(1 - mean + 1e-12) if len(mean) == 1 else 0)
        scores = test_scores(lesson.loss, np.broadcast_to(mean, y.shape), y)
        return {
            name: float(score.mean()) for name, score in scores.items() if not np.isnan(score).any()
        }


def deferred(points: list[Point]) -> dict[str, Deferred]:
    def whole(name: str) -> np.ndarray:
        return np.stack([point()[name] for point in points], axis=1)

    return {name: Deferred(last, partial(whole, name)) for name, last in points[-1]().items()}


def test_scores(loss: Loss, outputs: Array, y: Array) -> dict[str, Array]:
    """Each student's scores (N,), from its outputs (K, M, N) and the labels (K, M, 1 or N)."""
    scores = {"test_loss": loss.value(outputs, y).mean(0)}
    if not loss.classes:
        variance = np.where(y[0].var(0) > 0, y[0].var(0), np.nan)
        return scores | {"test_r2": 1 - 2 * scores["test_loss"] / variance}
    members = y if len(y) > 1 else np.concatenate([1 - y, y])
    right, counts = correct(outputs, y), members.sum(1, keepdims=True)
    weights = (members / counts.clip(1e-12)).sum(0) / (counts > 0).sum(0)
    return scores | {
        "test_accuracy": right.mean(0),
        "test_balanced_accuracy": (right * weights).sum(0),
    }
