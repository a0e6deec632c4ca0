"""THE step, and the moment just before it."""

import enum

import numpy as np

from imt_gym.arrays import Array, cast, dot, lazy, read_only, root
from imt_gym.batch import Batch
from imt_gym.classroom.capability import Predicted
from imt_gym.classroom.lesson import Lesson
from imt_gym.classroom.probe import Probe, labelled, probe
from imt_gym.classroom.state import State
from imt_gym.classroom.update import update
from imt_gym.students import Forward


class Untaught(enum.Enum):
    AS_DRAWN = "as drawn"


AS_DRAWN = Untaught.AS_DRAWN
"""In place of actions: teach each student the first example drawn, unchanged, as plain SGD does."""


def step(
    lesson: Lesson,
    state: State,
    rows: Array,
    actions: Array | Untaught,
    moment: "Moment | None" = None,
) -> State:
    """The students after one action each.

    Args:
        lesson: The constants.
        state: The students now.
        rows: The pool rows drawn for them, (draws, N).
        actions: (N,) or, for a Box, (N, size); or `AS_DRAWN`.
        moment: The `Moment` of the first three, if there is one, to share its forward pass.
    """
    moment, capability = moment or Moment(lesson, state, rows), lesson.capability
    if isinstance(actions, Untaught):
        batch, drawn = moment.first, capability.draws == 1
    else:
        batch = capability.decode(
            moment, actions[None] if actions.ndim == 1 else actions.T[:, None]
        )
        drawn = capability.keeps_inputs
    tried = labelled(moment.forward, moment.prediction, batch) if drawn else moment.probe(batch)
    return update(lesson.rule, state, tried)


class Moment(Predicted):
    """The students just before a step, with the rows drawn for it.

    Each quantity is computed when first read, and once: the observation and the step share
    their work, and nobody pays for what they do not read.
    """

    def __init__(self, lesson: Lesson, state: State, rows: Array) -> None:
        self.lesson, self.state = lesson, state
        self.data, self.task, self.rows = lesson.data, state.task, rows

    def after(self, actions: Array | Untaught, rows: Array) -> "Moment":
        """The next moment: the students after `step`, with `rows` drawn for them."""
        return Moment(self.lesson, step(self.lesson, self.state, self.rows, actions, self), rows)

    # The students on examples

    @lazy
    def forward(self) -> Forward:
        return self.lesson.student.forward(self.state.weights, self.x)

    @lazy
    def prediction(self) -> Array:
        return self.lesson.loss.predict(self.forward.outputs)

    def probe(self, batch: Batch) -> Probe:
        return probe(self.lesson.student, self.state.weights, batch)

    @lazy
    def options(self) -> Probe:
        """What each discrete action would teach; for a continuous capability, its probes."""
        capability = self.lesson.capability
        if capability.options_are_drawn:
            return labelled(self.forward, self.prediction, capability.options(self))
        return (
            self.pool
            if "whole_pool" in capability.provides
            else self.probe(capability.options(self))
        )

    @lazy
    def pool(self) -> Probe:
        forward = self.data.pool_forward(self.state.weights, self.task)
        return labelled(
            forward, self.lesson.loss.predict(forward.outputs), self.data.pool(self.task)
        )

    @lazy
    def validation(self) -> Probe:
        return self.probe(self.data.validation_split(self.task))

    @lazy
    def validation_loss(self) -> Array:
        """(N,)"""
        batch, forward, *_ = self.validation
        return self.lesson.loss.value(forward.outputs, batch.y).mean(0)

    @lazy
    def validation_gradient(self) -> Array:
        """(P, N)"""
        residual = self.validation.residual
        return self.validation.forward.gradient(residual) / residual.shape[1]

    # Where the students stand

    @property
    def target(self) -> Array:
        """w*, (P, N) or (P, 1)."""
        return read_only(self.data.target(self.task))

    @lazy
    def displacement(self) -> Array:
        """δ = w − w*, (P, N)."""
        return self.state.weights - self.data.target(self.task)

    @lazy
    def sq_distance(self) -> Array:
        """(N,)"""
        weights = self.state.weights
        if len(weights) > 1000 and isinstance(weights, np.ndarray):
            # Building a network's δ is a third of its step. Far from w*, expanding loses little.
            length, target = dot(weights, weights), self.target
            expanded = length - 2 * dot(weights, target) + dot(target, target)
            if (expanded > 0.05 * length).all():
                return expanded
        return dot(self.displacement, self.displacement)

    @lazy
    def distance(self) -> Array:
        return root(self.sq_distance)

    @lazy
    def lr(self) -> Array | float:
        return self.lesson.rule.rate(self.state)

    @lazy
    def budget(self) -> Array:
        """The share of the episode that is left, (N,)."""
        return 1 - cast(self.state.step, self.state.weights.dtype) / self.lesson.steps
