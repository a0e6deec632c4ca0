"""Training on a small set, and the two measures of how good a set is."""

import numpy as np
import torch

from imt_agents.teachers.common.shares import class_rows
from imt_gym import Batch, Task
from imt_gym.arrays import Array, from_torch
from imt_gym.classroom import Lesson, Moment
from imt_gym.classroom.probe import probe
from imt_gym.classroom.update import update
from imt_gym.config import Config
from imt_gym.datasets.checks import flat
from imt_gym.lessons import make_lesson
from imt_gym.students import properties
from imt_gym.students.base import run

REAL_BATCH = 256
ONLY_TASK = np.zeros(1, int)


class RealData:
    """Random real examples, by class, as batches for one student."""

    def __init__(self, lesson: Lesson, x: Array, y: Array, rng: np.random.Generator) -> None:
        self.data, self.rng = lesson.data, rng
        self.x, self.y = flat(x), lesson.data.task.labels(y)
        self.classes = class_rows(self.y, lesson.loss.classes)
        self.shares = np.array([len(rows) for rows in self.classes]) / len(y)

    def of_class(self, index: int, count: int) -> Batch:
        return self.draw(count * (np.arange(len(self.classes)) == index))

    def draw(self, counts: Array) -> Batch:
        rows = np.concatenate([*map(self.rng.choice, self.classes, counts, strict=True)])
        return Batch(*(self.data.array(part[rows].T[:, :, None]) for part in (self.x, self.y)))

    def sample(self, each: int) -> Batch:
        """As many of every class, with weights that sum to the class's share of the data."""
        weight = self.data.array(self.shares.repeat(each)[:, None] / each)
        return self.draw(np.full(len(self.classes), each))._replace(weight=weight)


def owners(places: Array) -> Array:
    return np.arange(len(places)).repeat(places)


def set_lesson(task: Task, lr: float) -> Lesson:
    config = Config("Filter", lr=lr, batch_size=1, whole_batch=True, features=(), device="cpu")
    return make_lesson((task,), config)


def fresh_start(task: Task, seed: int) -> Array:
    """The weights of a new copy of the student."""
    known = properties(task.student)
    if known.fresh_start:
        return known.fresh_start(seed)
    noise = task.init_std * np.random.default_rng(seed).standard_normal((len(task.w0), 1))
    return known.random_start(task.w0[:, None], noise)[:, 0]


def train_on(lesson: Lesson, batch: Batch, steps: int, start: Array) -> list[Moment]:
    """The student at its start, and after each step on the whole batch."""
    mean = batch._replace(weight=lesson.data.array(1 / batch.x.shape[1]))
    path = [lesson.rule.start(lesson.data.array(start[:, None]), lesson.data.move(ONLY_TASK))]
    for _ in range(steps):
        path.append(update(lesson.rule, path[-1], probe(lesson.student, path[-1], mean, True)))
    return [Moment(lesson, state, ONLY_TASK[None]) for state in path]


def loss_after_training(
    lesson: Lesson, made: Batch, places: Array, real: RealData, steps: int, start: Array
) -> Array:
    """Eq. 5.1, on a sample of `real`."""
    x, y, weight = real.sample(max(REAL_BATCH // len(real.classes), 1))
    end = train_on(lesson, made, steps, start)[-1]
    return (weight * lesson.loss.value(end.probe(Batch(x, y)).forward.outputs, y)).sum()


def gradient_mismatch(
    lesson: Lesson, made: Batch, places: Array, real: RealData, steps: int, start: Array
) -> Array:
    """How far each class's made-up gradient is from its real one, along the student's way.

    Lengths count as well as directions: they carry the classes' shares, and keep steps stable.
    """
    with torch.no_grad():
        path = train_on(lesson, made, steps, start)

    def by_class(moment: Moment, batch: Batch, counts: Array) -> Array:
        """(P, classes). Each class is taken for a student, with its own examples alone."""
        rank = np.arange(counts.max())[:, None]
        places = counts.cumsum() - counts + rank % counts
        x, y = batch.x[:, places, 0], batch.y[:, places, 0]
        weight = (batch.weight + 0 * batch.y[0])[places, 0] * lesson.data.array(rank < counts)
        weights = moment.state.weights + 0 * weight[:1]
        forward = run(lesson.student, weights, x, moment.state.carried)
        return forward.gradient((lesson.loss.predict(forward.outputs) - y) * weight)

    gaps = []
    for moment in path[:: max(steps // 3, 1)]:
        wanted = by_class(moment, real.sample(64), np.full(len(places), 64))
        gap = by_class(moment, made._replace(weight=1 / places.sum()), places) - wanted
        gaps.append(((gap**2).sum() + (gap.sum(1) ** 2).sum()) / (wanted**2).sum())
    return from_torch(torch.stack(gaps).mean())
