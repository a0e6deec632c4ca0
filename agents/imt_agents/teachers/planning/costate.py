"""Optimal control by the method of successive approximations.

By Pontryagin's principle the best action is greedy for the costate p, the gradient of the cost
still to come, in the place of δ. So: simulate, carry p backwards, turn the goal towards it, repeat.
Several lanes, each with its own metric and step size, do this side by side.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imt_agents.teachers.common.simulation import cost, own_goal, unroll
from imt_agents.teachers.common.whitening import Whitener
from imt_agents.teachers.greedy.search import ROUGH, Effort
from imt_agents.teachers.greedy.teacher import best_action
from imt_gym import Batch
from imt_gym.arrays import Array, dot, norm
from imt_gym.classroom import Lesson, Moment, State

PIECES = 60
LANES = np.array([(0.0, 0.5), (0.0, 1.0), (0.0, 1.8), (0.5, 0.3), (1.0, 0.3)])
"""Each lane's (whitening, step size)."""


class Plan(NamedTuple):
    """Goal along the whitened δ, plus a shift that changes with time."""

    shifts: Array
    """(pieces, P, N)"""
    whitening: Array
    """(N,)"""

    def take(self, students: Array) -> Plan:
        return Plan(self.shifts[..., students], self.whitening[students])


def joined(plans: list[Plan]) -> Plan:
    """Alternative plans for N students as one plan for (alternatives × N)."""
    return Plan(*(np.concatenate(parts, -1) for parts in zip(*plans, strict=True)))


class Visit(NamedTuple):
    """What the backward sweep needs of one simulated step."""

    moment: Moment
    heading: Array
    taught: Batch


@dataclass(frozen=True)
class ControlProblem:
    """Teaching for `steps` steps, at the cost of every step or, if `final`, of the last."""

    lesson: Lesson
    steps: int
    final: bool
    whitener: Whitener

    def piece(self, step: int, pieces: int) -> int:
        """Pieces are short at first, where the student moves fastest."""
        return int((step / self.steps) ** 0.5 * pieces)

    def act(self, moment: Moment, plan: Plan, step: int, effort: Effort) -> tuple[Array, Array]:
        """The plan's core actions, and the heading behind them."""
        goal = own_goal(moment)
        heading = self.whitener(goal.displacement, plan.whitening)
        direction = heading + plan.shifts[self.piece(step, len(plan.shifts))]
        planned = goal._replace(displacement=direction * norm(goal.displacement))
        return best_action(moment, planned, effort), heading

    def simulate(
        self, start: State, plan: Plan, seeds: Array, record: list[Visit] | None = None
    ) -> tuple[Array, Moment]:
        """Each plan's cost on each of the streams `seeds`. Plans cycle through the students."""
        count, repeats = len(plan.whitening), len(seeds)
        owners = np.arange(count).repeat(repeats)
        state = start.map(lambda part: part[..., owners % len(start.step)])
        plan, headings, total = plan.take(owners), list[Array](), np.zeros(len(owners))

        def teach(moment: Moment) -> Array:
            actions, heading = self.act(
                moment, plan, int(moment.state.step[0] - state.step[0]), ROUGH
            )
            headings.append(heading)
            return actions

        path = unroll(self.lesson, state, np.tile(seeds, count), teach, self.steps)
        for step, (before, after) in enumerate(path, 1):
            heading, taught = headings.pop(), after.state.taught
            if record is not None and taught:  # a bare moment, without what this one has cached
                record.append(
                    Visit(Moment(self.lesson, before.state, before.rows), heading, taught)
                )
            if not self.final or step == self.steps:
                total += cost(after)
        return total.reshape(count, repeats), after


def improve(
    problem: ControlProblem, start: State, seeds: Array, repeats: int, rounds: int
) -> list[Plan]:
    """Each lane's plan after `rounds` sweeps. Each takes `repeats` new streams from `seeds`."""
    students, pieces = len(start.step), min(PIECES, problem.steps)
    whitening, step_size = LANES.repeat(students, 0).T
    plan = Plan(np.zeros((pieces, len(start.weights), len(whitening))), whitening)
    for sweep in range(rounds):
        record: list[Visit] = []
        _, end = problem.simulate(start, plan, seeds[sweep * repeats :][:repeats], record)
        wanted = _wanted_shifts(problem, record, end, pieces)
        wanted = wanted.reshape(*plan.shifts.shape, repeats).mean(3)
        # Shrinking steps average away the noise of the streams, and a switching goal's chatter.
        rate = step_size * min(1.0, 3 * (1 - sweep / rounds))
        plan = Plan(plan.shifts + rate * (wanted - plan.shifts), whitening)
    return [plan.take(np.arange(students) + lane * students) for lane in range(len(LANES))]


def _wanted_shifts(problem: ControlProblem, record: list[Visit], end: Moment, pieces: int) -> Array:
    """The costate's direction less the heading, averaged over each piece."""
    lesson, costate = problem.lesson, _slope(end)
    wanted = np.zeros((pieces, *costate.shape))
    backwards = range(problem.steps - 1, -1, -1)
    for piece, group in itertools.groupby(backwards, lambda step: problem.piece(step, pieces)):
        steps = len(list(group))
        for _ in range(steps):
            moment, heading, batch = record.pop()
            _, forward, prediction, _ = moment.probe(batch)
            length = norm(costate)
            wanted[piece] += (costate / length - heading) / steps
            # The step's Jacobian is I − η·H. H·p comes from a small move of the outputs along p.
            small = 1e-6 / length
            moved = lesson.loss.predict(forward.outputs + small * forward.tangent(costate))
            response = (moved - prediction) / small * (1 if batch.weight is None else batch.weight)
            pull = moment.lr * (
                forward.gradient(response) + (lesson.rule.l2 + lesson.rule.own_goal) * costate
            )
            # An overshooting step would blow p up; the teacher's feedback undoes it anyway.
            pull *= np.minimum(1, abs(dot(pull, costate)) / norm(pull) ** 2)
            costate = costate - pull + (0 if problem.final else _slope(moment))
    return wanted


def _slope(moment: Moment) -> Array:
    """The gradient of `cost`, up to a constant factor."""
    if "validation" in moment.lesson.provides:
        return moment.validation_gradient
    return moment.displacement / norm(moment.displacement)
