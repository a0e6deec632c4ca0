"""Dataset distillation (eq. 5.1; Wang et al. 2018) and condensation (Zhao et al. 2020)."""

import dataclasses
import os
import warnings
from collections.abc import Callable

import numpy as np
import torch

from imt_agents.evaluation.curves import Curves
from imt_agents.evaluation.result import TEST_SCORES
from imt_agents.teachers.common.shares import apportion, class_rows
from imt_agents.threads import one_torch_thread
from imt_gym import Batch, Task, TeachingError
from imt_gym.arrays import Array, detached, from_torch, tensor, to_device, to_numpy
from imt_gym.classroom import Lesson, Moment
from imt_gym.classroom.probe import probe
from imt_gym.classroom.update import update
from imt_gym.config import Config
from imt_gym.datasets import load_tasks
from imt_gym.errors import check_choice, check_count, check_number
from imt_gym.lessons import make_lesson
from imt_gym.students import Linear

REAL_BATCH, MAX_DEFAULT_SIZE = 256, 200
ONLY_TASK = np.zeros(1, int)
STEADY = 1.5
"""The most that lr·‖x‖² may be for least squares. At 2, errors swing and never shrink."""


@one_torch_thread()
def distil(
    task: Task | str | os.PathLike[str],
    size: int | None = None,
    learn: str = "inputs",
    method: str = "unroll",
    *,
    student_steps: int = 30,
    student_lr: float | None = None,
    updates: int = 300,
    seed: int = 0,
) -> Task:
    """A task whose training set is a few made-up examples, divided by the classes' shares.

    A student that starts at w0 and trains on the whole set should do well on the real data.

    Args:
        task: A `Task`, a task file or a built-in name.
        size: How many examples. By default the rarest class gets one.
        learn: What to optimise: "inputs", "labels" or "both".
        method: "unroll" minimises that student's loss; "match" matches each class's gradient on
            the way; "real" just draws real examples, for comparison.
        student_steps: How many steps that student takes.
        student_lr: Its rate; by default 30 times the task's. It is lowered if it would diverge.
        updates: How many steps the optimisation takes.
        seed: Chooses the real examples drawn.
    """
    check_choice("learn", learn, ("inputs", "labels", "both"))
    check_choice("method", method, ("unroll", "match", "real"))
    source, *others = load_tasks(task)
    if others:
        raise TeachingError("Distil one task, not a list of them.")
    classes = class_rows(source.labels(source.y_train), len(source.classes))
    counts = [len(rows) for rows in classes]
    if size is None:
        size = len(classes) if source.classes else min(10, sum(counts))
        if max(counts) > 1.5 * min(counts):  # enough for the rarest class's one to be its share
            size = min(
                round(sum(counts) / min(counts)), max(MAX_DEFAULT_SIZE, 4 * size), sum(counts)
            )
    check_count("size", size, len(classes), min(4096, len(source.x_train)))
    check_count("student_steps", student_steps, 1, 10_000)
    check_count("updates", updates, 0, 1_000_000)
    if student_lr is None:
        student_lr = 30 * source.lr
    check_number("student_lr", student_lr, 1e-30, 1e6)

    _lesson(source, student_lr).require("distil", "jacobians", "real_inputs", "target_weights")
    rng, places = np.random.default_rng(seed), apportion(classes, size)
    real = RealData(_lesson(source, student_lr), classes, rng)
    x, y, _ = real.draw(places)
    if not isinstance(source.student, Linear):
        real.lesson = _lesson(source, _steady_lr(source, student_lr, Batch(x, y), student_steps))
    lesson = real.lesson
    if method != "real":
        if source.classes and learn != "labels":  # the class means are a far better start
            means = [real.of_class(k, REAL_BATCH).x.mean(1) for k in range(len(classes))]
            x = 0.1 * x * (size > len(classes)) + torch.stack(means, 1)[:, _owners(places)]
        objective = _loss_after_training if method == "unroll" else _gradient_mismatch
        x, y = _optimise(
            lesson, x, y, learn, updates, lambda made: objective(made, places, real, student_steps)
        )
    soft = learn != "inputs" and method != "real"
    notes = [f"distilled to {size} examples: method={method}, learn={learn}"]
    if not soft and abs(places / size - real.shares).sum() > 0.3:
        notes.append("too few to keep the classes' shares: raise size, or set learn='both'")
        warnings.warn(f"{size} examples are {notes[-1]}.", stacklevel=1)
    lr = _steady_lr(source, lesson.rule.lr, Batch(x, y), student_steps)
    notes += [f"lr lowered to {lr:.3g}, so that no student diverges"] * (lr < student_lr)
    return dataclasses.replace(
        source,
        x_train=to_numpy(x[:, :, 0].T).reshape(-1, *source.x_train.shape[1:]),
        y_train=to_numpy(
            y[:, :, 0].T if soft else y[0, :, 0] if len(y) == 1 else y[:, :, 0].argmax(0)
        ),
        held_out=np.zeros(0),
        lr=lr,
        horizon=student_steps,
        batch_size=size,
        notes=(*source.notes, *notes),
    )


def score_set(task: Task) -> dict[str, float]:
    """The test scores of a student that takes `horizon` steps on the task's whole training set."""
    lesson = _lesson(task, task.lr)
    end = _train(lesson, lesson.data.pool(ONLY_TASK), task.horizon)[-1]
    scores = {name: value.item() for name, value in Curves(lesson).measure(end.state).items()}
    return {name: scores[name] for name in TEST_SCORES if not np.isnan(scores[name])}


class RealData:
    """Random real examples, by class, as batches for one student."""

    def __init__(self, lesson: Lesson, classes: list[Array], rng: np.random.Generator) -> None:
        self.lesson, self.classes, self.rng = lesson, classes, rng
        self.shares = np.array([len(rows) for rows in classes]) / lesson.data.pool_size

    def of_class(self, index: int, count: int) -> Batch:
        return self.draw(count * (np.arange(len(self.classes)) == index))

    def draw(self, counts: Array) -> Batch:
        rows = np.concatenate([*map(self.rng.choice, self.classes, counts)])
        return self.lesson.data.examples(to_device(rows[:, None], "cpu"), ONLY_TASK)

    def sample(self, each: int) -> Batch:
        """As many of every class, with weights that sum to the class's share of the data."""
        weight = self.lesson.data.array(self.shares.repeat(each)[:, None] / each)
        return self.draw(np.full(len(self.classes), each))._replace(weight=weight)


def _owners(places: Array) -> Array:
    return np.arange(len(places)).repeat(places)


def _steady_lr(task: Task, lr: float, made: Batch, steps: int) -> float:
    """`lr`, lowered if need be, so that training on `made` does not diverge."""
    if isinstance(task.student, Linear):  # for least squares, no mini-batch can then overshoot
        longest = float((made.x**2).sum(0).max()) + task.student.bias + task.l2
        return lr if task.classes else min(lr, STEADY / longest)
    for _ in range(30):
        # Mini-batches are rougher than the whole set, so it must bear twice the rate.
        path = _train(_lesson(task, 2 * lr), made, steps)
        losses = [
            task.student.loss.value(m.probe(made).forward.outputs, made.y).mean() for m in path
        ]
        if torch.stack(losses).max() < 10 * losses[0] + 1:
            break
        lr /= 2
    return lr


def _lesson(task: Task, lr: float) -> Lesson:
    return make_lesson((task,), Config("Filter", lr=lr, batch_size=1, features=(), device="cpu"))


def _train(lesson: Lesson, batch: Batch, steps: int) -> list[Moment]:
    """The student at its start, and after each step on the whole batch."""
    mean = batch._replace(weight=lesson.data.array(1 / batch.x.shape[1]))
    path = [
        lesson.rule.start(
            lesson.data.array(lesson.data.task.w0[:, None]), lesson.data.move(ONLY_TASK)
        )
    ]
    for _ in range(steps):
        path.append(update(lesson.rule, path[-1], probe(lesson.student, path[-1], mean, True)))
    return [Moment(lesson, state, ONLY_TASK[None]) for state in path]


def _loss_after_training(made: Batch, places: Array, real: RealData, steps: int) -> Array:
    x, y, weight = real.sample(max(REAL_BATCH // len(places), 1))
    end = _train(real.lesson, made, steps)[-1]
    return (weight * real.lesson.loss.value(end.probe(Batch(x, y)).forward.outputs, y)).sum()


def _gradient_mismatch(made: Batch, places: Array, real: RealData, steps: int) -> Array:
    """How far each class's made-up gradient is from its real one, along the student's way.

    Lengths count as well as directions: they carry the classes' shares, and keep steps stable.
    """
    lesson = real.lesson
    with torch.no_grad():
        path = _train(lesson, made, steps)

    def by_class(moment: Moment, batch: Batch, counts: Array) -> Array:
        members = lesson.data.array(_owners(counts)[:, None] == np.arange(len(counts)))
        forward = lesson.student.forward(moment.state.weights + 0 * members[:1], batch.x)
        residual = lesson.loss.predict(forward.outputs) - batch.y
        return forward.gradient(residual * batch.weight * members)

    gaps = []
    for moment in path[:: max(steps // 3, 1)]:
        wanted = by_class(moment, real.sample(64), np.full(len(places), 64))
        gap = by_class(moment, made._replace(weight=1 / places.sum()), places) - wanted
        gaps.append(((gap**2).sum() + (gap.sum(1) ** 2).sum()) / (wanted**2).sum())
    return from_torch(torch.stack(gaps).mean())


def _optimise(
    lesson: Lesson,
    x: Array,
    y: Array,
    learn: str,
    updates: int,
    objective: Callable[[Batch], Array],
) -> tuple[Array, Array]:
    free_x = tensor(x).clone().requires_grad_(learn != "labels")
    free_y = tensor(3 * (2 * y - 1) if lesson.loss.classes else 1 * y).requires_grad_(
        learn != "inputs"
    )
    x = from_torch(free_x)

    def labels() -> Array:  # class labels are learned as logits, so that they stay probabilities
        return y if learn == "inputs" else lesson.loss.predict(from_torch(free_y))

    rates = [
        {"params": [free_x], "lr": 0.3 * lesson.data.input_scale},
        {"params": [free_y], "lr": 0.4},
    ]
    optimizer = torch.optim.Adam(rates)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max(updates, 1))
    for _ in range(updates):
        optimizer.zero_grad()
        torch.autograd.backward(tensor(objective(Batch(x, labels()))))
        if torch.nn.utils.clip_grad_norm_([free_x, free_y], 1.0).isfinite():
            optimizer.step()
        schedule.step()
        if not lesson.loss.classes:  # any longer input would make least squares overshoot
            longest = max(STEADY / lesson.rule.lr - 1 - lesson.rule.l2, 1.0) ** 0.5
            free_x.data *= (longest / free_x.data.norm(dim=0)).clip(None, 1)
    return detached(x), detached(labels())
