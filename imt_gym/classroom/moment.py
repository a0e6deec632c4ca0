"""THE step, and the moment just before it."""

import enum
from functools import cached_property
from typing import Any

import numpy as np

from imt_gym.arrays import Array, cast, contiguous, dot, namespace, read_only, root
from imt_gym.batch import Batch
from imt_gym.classroom.beliefs import Beliefs, beliefs
from imt_gym.classroom.capability import Examples, Predicted
from imt_gym.classroom.history import Answers, History, RowHistory
from imt_gym.classroom.lesson import Lesson
from imt_gym.classroom.probe import Probe, Repeated, labelled, probe, repeated
from imt_gym.classroom.state import State
from imt_gym.classroom.streams import row_uniforms
from imt_gym.classroom.update import update
from imt_gym.errors import TeachingError
from imt_gym.replay import Evidence, ReplayMemory, assess
from imt_gym.students import Forward
from imt_gym.students.base import run


class Untaught(enum.Enum):
    AS_DRAWN = "as drawn"


AS_DRAWN = Untaught.AS_DRAWN
"""In place of actions: teach each student what was drawn first, unchanged, as plain SGD does."""
NO_HISTORY = History()


def step(
    lesson: Lesson,
    state: State,
    rows: Array,
    actions: Array | Untaught,
    moment: Moment | None = None,
) -> State:
    """The students after one action each.

    Args:
        lesson: The constants.
        state: The students now.
        rows: The pool rows drawn for them, (draws, N).
        actions: As a vector environment takes them, or `AS_DRAWN`.
        moment: The `Moment` of the first three, if there is one, to share its forward pass.
    """
    moment, capability = moment or Moment(lesson, state, rows), lesson.capability
    untaught = isinstance(actions, Untaught)
    batch = moment.first if untaught else capability.decode(moment, capability.unflatten(actions))  # type: ignore[arg-type]
    if capability.keeps_inputs:
        return update(lesson.rule, state, labelled(moment.forward, moment.prediction, batch))
    return update(lesson.rule, state, probe(lesson.student, state, batch, training=True))


class Moment(Predicted):
    """The students just before a step, with the rows drawn for it.

    Each quantity is computed when first read, and once: the observation and the step share
    their work, and nobody pays for what they do not read.
    """

    def __init__(
        self, lesson: Lesson, state: State, rows: Array, history: History = NO_HISTORY
    ) -> None:
        self.lesson, self.state, self.history = lesson, state, history
        self.data, self.task, self.rows = lesson.data, state.task, rows

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy computes everything afresh, since a module's graph cannot be copied."""
        return Moment, (self.lesson, self.state, self.rows, self.history)

    # The students on examples

    @cached_property
    def forward(self) -> Forward:
        """On the examples drawn. It is the update's own pass if those are what will be taught."""
        lesson, state = self.lesson, self.state
        return run(
            lesson.student, state.weights, self.x, state.carried, lesson.capability.keeps_inputs
        )

    @cached_property
    def outputs(self) -> Array:
        return contiguous(self.forward.outputs)

    @cached_property
    def noise(self) -> Array:
        return cast(row_uniforms(self.rows, self.state.step, 3), self.state.weights.dtype)

    @cached_property
    def prediction(self) -> Array:
        return self.lesson.loss.predict(self.forward.outputs)

    def probe(self, batch: Batch) -> Probe:
        return probe(self.lesson.student, self.state, batch)

    @cached_property
    def options(self) -> Probe:
        """What each discrete action would teach; for a continuous capability, its probes."""
        capability = self.lesson.capability
        if not capability.options_are_drawn:
            whole_pool = "whole_pool" in capability.provides
            return self.pool if whole_pool else self.probe(capability.options(self))
        if capability.levels < 2:
            return labelled(self.forward, self.prediction, capability.options(self))
        forward, prediction = (
            Repeated(self.forward, capability.levels),
            repeated(self.prediction, capability.levels),
        )
        return labelled(forward, prediction, capability.options(self))

    @cached_property
    def pool(self) -> Probe:
        forward = self.data.pool_forward(self.state.weights, self.task, self.state.carried)
        return labelled(
            forward, self.lesson.loss.predict(forward.outputs), self.data.pool(self.task)
        )

    @cached_property
    def validation(self) -> Probe:
        return self.probe(self.data.validation_split(self.task))

    @cached_property
    def validation_scores(self) -> Array:
        """The loss and the reward's score, (2, N): as last measured, if the episode keeps them."""
        if self.history.validation is not None:
            return self.history.validation
        outputs, y = contiguous(self.validation.forward.outputs), self.validation.batch.y
        loss = self.lesson.loss.value(outputs, y).mean(0)
        measure = self.lesson.validation_score
        score = measure(self.lesson.loss, outputs, y) if measure else 0 * loss
        return namespace(loss).stack((loss, score))

    @property
    def validation_loss(self) -> Array:
        return self.validation_scores[0]

    @cached_property
    def validation_gradient(self) -> Array:
        """(P, N)"""
        residual = self.validation.residual
        return self.validation.forward.gradient(residual) / residual.shape[1]

    # In output space

    @cached_property
    def output_displacement(self) -> Array:
        """p − q: the student's predictions less the target's, (K, C, N)."""
        return self.prediction - self.lesson.loss.predict(self.target_outputs)

    @cached_property
    def target_on_options(self) -> Array:
        """q for each option. An input that was changed gets q as it would get a label."""
        capability, predict = self.lesson.capability, self.lesson.loss.predict
        if "whole_pool" in capability.provides:
            rows = self.data.move(np.arange(self.data.pool_size)[:, None])
            return predict(self.data.gather(self.data.target_outputs, rows, self.task))
        q = predict(self.target_outputs)
        if capability.options_are_drawn:
            return repeated(q, max(capability.levels, 1))
        return capability.options(Examples(self, lambda values: values, q)).y

    @cached_property
    def row_history(self) -> RowHistory:
        """Outside an episode, every row is new."""
        zeros, classes = 0 * self.y[0], self.lesson.loss.classes
        shares, unknown = zeros + 1 / classes, namespace(zeros).stack([zeros[0] + 1] * classes)
        return self.history.rows or RowHistory(
            0 * self.y, zeros, zeros, shares, zeros, unknown[0], unknown[0], unknown
        )

    @cached_property
    def reference_logits(self) -> Array:
        """The target's or, where that is hidden, the average of the student's own."""
        told = "target" in self.lesson.provides
        return self.target_outputs if told else self.row_history.averaged(self.outputs)

    @cached_property
    def beliefs(self) -> Beliefs:
        past, told = self.row_history, "target" in self.lesson.provides
        taught = None if told else past.taught
        return beliefs(self.y, self.outputs, self.reference_logits, past.disputed, taught)

    @cached_property
    def evidence(self) -> Evidence:
        """What `Replay` reads. Outside an episode, every row is new."""
        past = self.history.replay or ReplayMemory(len(self.task), 1).recall(0 * self.rows)
        labels = self.y.argmax(0) if len(self.y) > 1 else (self.y[0] > 0.5).astype(int)
        return assess(self.outputs, labels, past, 1 - self.budget)

    # Of a hidden student

    @property
    def answers(self) -> Answers:
        if self.history.answers is None:
            raise TeachingError("The environment asks only if `features` has a group of answers.")
        return self.history.answers

    @cached_property
    def estimated(self) -> Moment:
        """This moment, with the estimate in the student's place."""
        assert self.answers.estimate is not None
        return Moment(self.lesson.as_teacher_sees, self.answers.estimate, self.rows)

    # Where the students stand

    @property
    def target(self) -> Array:
        """w*, (P, N) or (P, 1)."""
        return read_only(self.data.target(self.task))

    @cached_property
    def displacement(self) -> Array:
        """δ = w − w*, (P, N)."""
        return self.state.weights - self.data.target(self.task)

    @cached_property
    def sq_distance(self) -> Array:
        """‖δ‖² or, from a target model, the mean of ‖p − q‖² over the examples drawn: (N,)."""
        if "target_weights" not in self.lesson.provides:
            return dot(self.output_displacement, self.output_displacement).mean(0)
        weights = self.state.weights
        if isinstance(weights, np.ndarray) and len(weights) > 1000 and weights.size > 100_000:
            # Building many networks' δ is a third of a step. Far from w*, expanding loses little.
            length, target = dot(weights, weights), self.target
            expanded = length - 2 * dot(weights, target) + dot(target, target)
            if (expanded > 0.05 * length).all():
                return expanded
        return dot(self.displacement, self.displacement)

    @cached_property
    def distance(self) -> Array:
        return root(self.sq_distance)

    @cached_property
    def lr(self) -> Array | float:
        return self.lesson.rule.rate(self.state)

    @cached_property
    def budget(self) -> Array:
        """The share of the episode that is left, (N,)."""
        return 1 - cast(self.state.step, self.state.weights.dtype) / self.lesson.steps
