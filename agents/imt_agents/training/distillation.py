"""Dataset distillation (eq. 5.1; Wang et al. 2018) and condensation (Zhao et al. 2021)."""

import dataclasses
import os
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from imt_agents.evaluation.curves import Curves
from imt_agents.evaluation.estimates import announce
from imt_agents.evaluation.result import TEST_SCORES
from imt_agents.teachers.common.learning import backward
from imt_agents.teachers.common.shares import apportion, class_rows
from imt_agents.threads import one_torch_thread
from imt_agents.training.small_sets import (
    ONLY_TASK,
    REAL_BATCH,
    RealData,
    fresh_start,
    gradient_mismatch,
    loss_after_training,
    owners,
    set_lesson,
    train_on,
)
from imt_gym import Batch, Task, TeachingError
from imt_gym.arrays import Array, detached, from_torch, tensor, to_numpy
from imt_gym.classroom import Lesson
from imt_gym.datasets import load_tasks
from imt_gym.errors import check_choice, check_count, check_flag, check_number
from imt_gym.students import Linear
from imt_gym.students.losses import class_shares

MAX_DEFAULT_SIZE, COPIES = 200, 5
LONG_STEP, SHORT_STEP = 0.3, 0.05
STEADY = 1.5
"""The most that lr·‖x‖² may be for least squares. At 2, errors swing and never shrink."""


@one_torch_thread()
def distil(
    task: Task | str | os.PathLike[str],
    size: int | None = None,
    learn: str = "inputs",
    method: str = "unroll",
    *,
    fresh: bool = False,
    loss_on: str = "validation",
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
        fresh: Make the set for any newly initialised copy of the student, and not for w0.
        loss_on: Where "unroll" measures the loss: on the "validation" split, or the "train" split.
        student_steps: How many steps that student takes.
        student_lr: Its rate; by default 30 times the task's. It is lowered if it would diverge.
        updates: How many steps the optimisation takes.
        seed: Chooses the real examples drawn.
    """
    check_choice("learn", learn, ("inputs", "labels", "both"))
    check_choice("method", method, ("unroll", "match", "real"))
    check_choice("loss_on", loss_on, ("validation", "train"))
    check_flag("fresh", fresh)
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

    lesson = set_lesson(source, student_lr)
    lesson.require("distil", "real_inputs", "dense")
    rng, places = np.random.default_rng(seed), apportion(classes, size)
    real = RealData(lesson, source.x_train, source.y_train, rng)
    x, y, _ = real.draw(places)
    if not isinstance(source.student, Linear):
        lesson = set_lesson(source, _steady_lr(source, student_lr, Batch(x, y), student_steps))
    notes = [f"distilled to {size} examples: method={method}, learn={learn}" + ", fresh" * fresh]
    if method != "real":
        if source.classes and learn != "labels":  # the class means are a far better start
            means = [real.of_class(k, REAL_BATCH).x.mean(1) for k in range(len(classes))]
            x = 0.1 * x * (size > len(classes)) + torch.stack(means, 1)[:, owners(places)]
        if method == "unroll" and loss_on == "validation":
            held_out = RealData(lesson, source.x_val, source.y_val, rng)
            if len(held_out.classes) >= len(classes):
                real = held_out
            else:  # the set would never teach the missing class
                notes.append(
                    "the validation split lacks a class, so the loss is the training split's"
                )
        measure = loss_after_training if method == "unroll" else gradient_mismatch

        def objective(made: Batch) -> Array:
            start = fresh_start(source, int(rng.integers(COPIES, 2**62))) if fresh else source.w0
            return measure(lesson, made, places, real, student_steps, start)

        # Gradients from ever new starts, or through a deep network, are too noisy for long steps.
        rate = SHORT_STEP
        if not fresh and source.student.kind != "module":
            trial = partial(_optimise, lesson, x, y, learn, objective, -(-updates // 10))
            rate = _better_rate(trial, objective)
        x, y = _optimise(lesson, x, y, learn, objective, updates, rate)
    soft = learn != "inputs" and method != "real"
    if not soft and abs(places / size - np.divide(counts, sum(counts))).sum() > 0.3:
        notes.append("too few to keep the classes' shares: raise size, or set learn='both'")
        warnings.warn(f"{size} examples are {notes[-1]}.", stacklevel=1)
    lr = _steady_lr(source, lesson.rule.lr, Batch(x, y), student_steps)
    notes += [f"lr lowered to {lr:.3g}, so that no student diverges"] * (lr < student_lr)
    small = dataclasses.replace(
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
    if source.classes and method != "real" and updates:
        _compare_with_guessing(small)
    return small


def score_set(task: Task, fresh: bool = False) -> dict[str, float]:
    """The test scores of a student that takes `horizon` steps on the task's whole training set.

    With `fresh`, they are the means of five new copies, which `distil` never trains.
    """
    lesson = set_lesson(task, task.lr)
    starts = [fresh_start(task, seed) for seed in range(COPIES)] if fresh else [task.w0]
    curves, whole = Curves(lesson), lesson.data.pool(ONLY_TASK)
    found = [curves.measure(train_on(lesson, whole, task.horizon, w)[-1].state) for w in starts]
    scores = {name: float(np.mean([each[name] for each in found])) for name in TEST_SCORES}
    return {name: score for name, score in scores.items() if not np.isnan(score)}


def _compare_with_guessing(small: Task) -> None:
    validated = dataclasses.replace(small, x_test=small.x_val, y_test=small.y_val)
    guess = class_shares(small.labels(small.y_val)).max()
    if (accuracy := score_set(validated)["test_accuracy"]) < guess - 0.02:
        warnings.warn(
            f"This set teaches an accuracy of {accuracy:.0%}, and guessing has {guess:.0%}. "
            "Raise size or updates, or set learn='both'.",
            stacklevel=1,
        )


def _steady_lr(task: Task, lr: float, made: Batch, steps: int) -> float:
    """`lr`, lowered if need be, so that training on `made` does not diverge."""
    if isinstance(task.student, Linear):  # for least squares, no mini-batch can then overshoot
        longest = float((made.x**2).sum(0).max()) + task.student.bias + task.l2
        return lr if task.classes else min(lr, STEADY / longest)
    for _ in range(30):
        # Mini-batches are rougher than the whole set, so it must bear twice the rate.
        path = train_on(set_lesson(task, 2 * lr), made, steps, task.w0)
        losses = [
            task.student.loss.value(m.probe(made).forward.outputs, made.y).mean() for m in path
        ]
        if torch.stack(losses).max() < 10 * losses[0] + 1:
            break
        lr /= 2
    return lr


def _better_rate(
    optimise: Callable[[float], tuple[Array, Array]], objective: Callable[[Batch], Array]
) -> float:
    """The long step, unless it overshoots: it can leave a student worse than guessing."""

    def loss(rate: float) -> float:
        made = Batch(*optimise(rate))
        return sum(float(objective(made)) for _ in range(4))

    return min((LONG_STEP, SHORT_STEP), key=loss)


def _optimise(
    lesson: Lesson,
    x: Array,
    y: Array,
    learn: str,
    objective: Callable[[Batch], Array],
    updates: int,
    rate: float,
) -> tuple[Array, Array]:
    free_x = tensor(x).clone().requires_grad_(learn != "labels")
    free_y = tensor(3 * (2 * y - 1) if lesson.loss.classes else 1 * y).requires_grad_(
        learn != "inputs"
    )
    x = from_torch(free_x)

    def labels() -> Array:  # class labels are learned as logits, so that they stay probabilities
        return y if learn == "inputs" else lesson.loss.predict(from_torch(free_y))

    rates = [
        {"params": [free_x], "lr": rate * lesson.data.input_scale},
        {"params": [free_y], "lr": 0.4},
    ]
    optimizer = torch.optim.Adam(rates)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max(updates, 1))
    for update in range(updates):
        start = time.perf_counter()
        optimizer.zero_grad()
        backward(tensor(objective(Batch(x, labels()))))
        if torch.nn.utils.clip_grad_norm_([free_x, free_y], 1.0).isfinite():
            optimizer.step()
        schedule.step()
        if update == 1:  # the first also warms torch up
            seconds = (time.perf_counter() - start) * updates
            announce("Distilling", seconds, "Fewer updates would shorten it.")
        if not lesson.loss.classes:  # any longer input would make least squares overshoot
            longest = max(STEADY / lesson.rule.lr - 1 - lesson.rule.l2, 1.0) ** 0.5
            free_x.data *= (longest / free_x.data.norm(dim=0)).clip(None, 1)
    return detached(x), detached(labels())
