"""Imagined students, for teachers that plan or unroll. They run on the environments' own core."""

from collections.abc import Callable, Iterator

import numpy as np

from imt_gym import Batch, streams
from imt_gym.arrays import Array, dot, namespace, norm
from imt_gym.classroom import Aim, Moment, State, Trial
from imt_gym.lesson import Lesson

REACH = 10.0
"""The guess at δ is this multiple of the validation gradient: about one over the curvature."""


class Simulation:
    def __init__(self, lesson: Lesson, state: State, seeds: Array) -> None:
        students, draws = len(seeds), lesson.capability.draws
        self.stream = streams.ExampleStream(students, draws, lesson.pool_size, lesson.device)
        self.stream.restart(np.arange(students), streams.episode_keys(seeds, 0 * seeds))
        self.moment = Moment(lesson, state, self.stream.rows)

    def unroll(
        self, teach: Callable[[Moment], Batch], steps: int
    ) -> Iterator[tuple[Moment, Trial]]:
        """Take `steps` steps, yielding the moment before each and the examples as they were taken.

        On torch, `self.moment` stays differentiable in everything that was taught.
        """
        for _ in range(steps):
            moment = self.moment
            trial = moment.trial(teach(moment))
            state, taken = moment.learn(trial)
            self.moment = moment.followed_by(state, self.stream.advance())
            yield moment, trial._replace(batch=taken)


def cost(moment: Moment) -> Array:
    """What the lesson's reward would have a teacher lower, in a form that has a gradient."""
    if moment.lesson.validates:
        return moment.validation_loss
    return moment.sq_distance if moment.lesson.reward.objective == "final" else moment.distance


def coarse(lesson: Lesson, steps: int, largest_step: float) -> Lesson:
    """The lesson in about `steps` steps, at a learning rate raised to match.

    Small steps follow nearly the same path as fewer, larger ones, and cost far more to simulate.
    η‖g‖² is kept below about `largest_step`.
    """
    stride = min(lesson.steps / steps, largest_step / (lesson.lr * lesson.gradient_scale**2))
    if stride <= 1 or lesson.lrs is not None or not lesson.provides >= {"plain", "bounded"}:
        return lesson
    fewer = round(lesson.steps / stride)
    return lesson.vary(lr=lesson.lr * lesson.steps / fewer, horizon=fewer)


def own_aim(moment: Moment) -> Aim:
    """The aim of a greedy teacher. Under a validation reward, that loss's gradient stands for δ."""
    lesson = moment.lesson
    if not lesson.validates:
        return moment.aim
    return moment.aim_from(moment.validation_gradient * (REACH / lesson.input_scale**2))


def shifted(aim: Aim, shift: Array) -> Aim:
    """`aim`, moved by `shift` (P, N) times its own length."""
    return aim._replace(displacement=aim.displacement + shift * norm(aim.displacement))


def situation(moment: Moment, aim: Aim) -> Array:
    """What a policy is told of the student, (inputs, N). For a network, just two numbers."""
    lesson, length = moment.lesson, norm(aim.displacement)
    size = length / (lesson.weight_scale * lesson.student.size**0.5)
    parts = [4 * moment.budget[None] - 2, namespace(size).log(size + 0.01)[None]]
    if lesson.linear:
        weights = moment.state.weights * (2 / (lesson.weight_scale * lesson.student.size**0.5))
        heading, reach = aim.displacement * (2 / length), norm(weights)
        damping = min(30 / len(weights), 1) ** 0.5  # or each update would swing the first layer
        parts += [damping * heading, damping * weights]
        parts += [reach[None] - 2, (dot(heading, weights) / reach)[None]]
    return namespace(size).concatenate(parts)


def situation_size(lesson: Lesson) -> int:
    return 2 + (2 * lesson.student.size + 2) * (lesson.linear)
