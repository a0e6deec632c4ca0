"""Dataset distillation (eq. 5.1; Wang et al. 2018) and condensation (Zhao et al. 2020)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from imt_agents.playing import Curves
from imt_agents.simulation import Simulation
from imt_agents.threads import one_torch_thread
from imt_gym import Batch, Task, TeachingError
from imt_gym.arrays import Array, dot, norm, to_device, to_numpy
from imt_gym.classroom import Moment
from imt_gym.config import Config
from imt_gym.datasets import load_tasks
from imt_gym.errors import check_choice, check_count, check_number
from imt_gym.lesson import Lesson

REAL_BATCH = 256


@one_torch_thread()
def distil(
    task: Any,
    size: int | None = None,
    learn: str = "inputs",
    method: str = "unroll",
    *,
    student_steps: int = 30,
    student_lr: float | None = None,
    updates: int = 300,
    seed: int = 0,
) -> Task:
    """A task whose training set is `size` made-up examples: by default, one for each class.

    A student that starts at w0 and takes `student_steps` steps on the whole set should do well on
    the real data. `learn` is "inputs", "labels" or "both". `method` is "unroll", which minimises
    that student's loss; "match", which matches each class's gradient on the way; or "real", which
    just draws real examples, for comparison. `student_lr` is 30 times the task's by default.
    """
    check_choice("learn", learn, ("inputs", "labels", "both"))
    check_choice("method", method, ("unroll", "match", "real"))
    source, *others = load_tasks(task)
    if others:
        raise TeachingError("Distil one task, not a bank of them.")
    groups = len(source.classes) or 1
    size = (len(source.classes) or 10) if size is None else size
    student_lr = 30 * source.lr if student_lr is None else student_lr
    check_count("size", size, groups, min(4096, len(source.x_train)))
    check_count("student_steps", student_steps, 1, 10_000)
    check_count("updates", updates, 0, 1_000_000)
    check_number("student_lr", student_lr, 1e-30, 1e6)
    if size % groups:
        raise TeachingError(f"size must be a multiple of the number of classes, {groups}.")

    lesson, rng = _lesson(source, student_lr), np.random.default_rng(seed)
    rows = (
        [np.flatnonzero(source.y_train == k) for k in range(groups)]
        if source.classes
        else [np.arange(len(source.x_train))]
    )

    def real(count: int) -> Batch:
        """`count` examples of each class, with the class on the last axis."""
        chosen = np.stack([rng.choice(group, count) for group in rows], 1)
        return lesson.examples(to_device(chosen, "cpu"), None)

    x, y, _ = real(size // groups)
    if method != "real":
        if source.classes and learn != "labels":  # the class means are a far better start
            x = 0.1 * x * (size > groups) + real(REAL_BATCH).x.mean(1, keepdim=True)
        objective = _loss_after_training if method == "unroll" else _gradient_mismatch
        x, y = _optimise(
            lesson, x, y, learn, updates, lambda made: objective(lesson, made, real, student_steps)
        )
    x, y, _ = _as_one_batch(Batch(x, y))
    soft = learn != "inputs" and method != "real"
    return dataclasses.replace(
        source,
        x_train=to_numpy(x[:, :, 0].T),
        y_train=to_numpy(
            y[:, :, 0].T if soft else y[0, :, 0] if len(y) == 1 else y[:, :, 0].argmax(0)
        ),
        held_out=(),
        lr=student_lr,
        horizon=student_steps,
        batch_size=size,
        notes=(*source.notes, f"distilled to {size} examples: method={method}, learn={learn}"),
    )


def score_set(task: Task) -> dict[str, float]:
    """The test scores of a student that takes `horizon` steps on the task's whole training set."""
    lesson = _lesson(task, task.lr)
    end = _train(lesson, lesson.pool(None), task.horizon)[-1]
    scores = {name: to_numpy(v).item() for name, v in Curves(lesson).measure(end).items()}
    return {
        name: scores[name] for name in ("test_loss", "test_accuracy") if not np.isnan(scores[name])
    }


def _lesson(task: Task, lr: float) -> Lesson:
    return Lesson((task,), Config("Filter", lr=lr, batch_size=1, features=(), device="cpu"))


def _as_one_batch(by_class: Batch) -> Batch:
    return Batch(*(part.swapaxes(1, 2).reshape(len(part), -1, 1) for part in by_class[:2]))


def _train(lesson: Lesson, batch: Batch, steps: int) -> list[Moment]:
    """The student at its start, and after each step on the whole batch."""
    start = lesson.start(lesson.array(lesson.task.w0[:, None]), torch.zeros(1, dtype=torch.int64))
    simulation, mean = (
        Simulation(lesson, start, np.zeros(1, int)),
        batch._replace(weight=1 / batch.x.shape[1]),
    )
    return [*(moment for moment, _ in simulation.unroll(lambda _: mean, steps)), simulation.moment]


def _loss_after_training(
    lesson: Lesson, made: Batch, real: Callable[[int], Batch], steps: int
) -> Array:
    x, y, _ = _as_one_batch(real(max(REAL_BATCH // made.x.shape[2], 1)))
    end = _train(lesson, _as_one_batch(made), steps)[-1]
    return lesson.loss.value(end.trial(Batch(x, y)).forward.outputs, y).mean()


def _gradient_mismatch(
    lesson: Lesson, made: Batch, real: Callable[[int], Batch], steps: int
) -> Array:
    """One minus the cosine between each class's real and made-up gradients, along the way."""
    with torch.no_grad():
        path = _train(lesson, _as_one_batch(made), steps)

    def direction(moment: Moment, batch: Batch) -> Array:
        weights = moment.state.weights.expand(-1, batch.x.shape[2])
        forward = lesson.student.forward(weights, batch.x)
        gradient = forward.gradient(lesson.loss.predict(forward.outputs) - batch.y)
        return gradient / norm(gradient)

    visited = path[:: max(steps // 3, 1)]
    cosines = [dot(direction(moment, made), direction(moment, real(64))) for moment in visited]
    return 1 - torch.stack(cosines).mean()


def _optimise(
    lesson: Lesson,
    x: Array,
    y: Array,
    learn: str,
    updates: int,
    objective: Callable[[Batch], Array],
) -> tuple[Array, Array]:
    x = x.clone().requires_grad_(learn != "labels")
    free_y = (3 * (2 * y - 1) if lesson.loss.classes else y.clone()).requires_grad_(
        learn != "inputs"
    )

    def labels() -> Array:  # class labels are learned as logits, so that they stay probabilities
        return y if learn == "inputs" else lesson.loss.predict(free_y)

    rates = [{"params": [x], "lr": 0.3 * lesson.input_scale}, {"params": [free_y], "lr": 0.4}]
    optimizer = torch.optim.Adam(rates)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max(updates, 1))
    for _ in range(updates):
        optimizer.zero_grad()
        objective(Batch(x, labels())).backward()
        if torch.nn.utils.clip_grad_norm_([x, free_y], 1.0).isfinite():
            optimizer.step()
        schedule.step()
    return x.detach(), labels().detach()
