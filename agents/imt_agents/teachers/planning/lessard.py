"""Minimum-time teaching of least squares with ‖x‖ ≤ R and |y| ≤ Y (Lessard et al. 2019)."""

import numpy as np

from imt_agents.teachers.baselines import Scripted
from imt_agents.teachers.greedy.labels import best_label
from imt_agents.teachers.greedy.search import Effort, minimise
from imt_agents.teachers.greedy.teacher import best_action
from imt_gym import Batch, Spec, TeachingError, View
from imt_gym.arrays import Array, dot, norm
from imt_gym.capabilities.constraints import Ball
from imt_gym.classroom import Lesson
from imt_gym.classroom.scoring import greedy_goal
from imt_gym.view import as_actions

ARRIVED = 0.01
"""How close counts as there."""


def is_lessards_problem(lesson: Lesson) -> bool:
    capability = lesson.capability
    balls = all(isinstance(allowed, Ball) for allowed in (capability.inputs, capability.labels))
    bare = (
        lesson.student.size == lesson.data.input_size == 2
        and not lesson.rule.l2 + lesson.rule.own_goal
    )
    steady = lesson.rule.schedule is None and lesson.provides >= {
        "least_squares",
        "plain",
        "one_task",
    }
    return balls and bare and steady


class StraightLine(Scripted):
    """The longest step that points exactly at w*."""

    needs = ("weights", "target", "numpy")

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        if not is_lessards_problem(spec.lesson):
            raise TeachingError(
                "This teacher needs a problem like IMT/JointSynthesis-Lessard-v0: least squares on "
                "two features, no bias, l2 or own_goal, constraint='ball' and a label_radius."
            )
        capability = spec.lesson.capability
        assert isinstance(capability.inputs, Ball) and isinstance(capability.labels, Ball)
        self.radius, self.labels = capability.inputs.radius, capability.labels

    def longest(self, along: Array) -> Array:
        """The length r of x that maximises the step r·(Y − r·along), where along = w·x/r."""
        return np.minimum(self.labels.radius / (2 * along.clip(1e-12)), self.radius)

    def act(self, observations: Array, view: View) -> Array:
        moment = view.core
        unit = -moment.displacement / norm(moment.displacement)
        x = (unit * self.longest(dot(moment.state.weights, unit)))[:, None]
        y = best_label(moment, greedy_goal(moment), x, self.labels)
        return as_actions(moment.lesson.capability.encode(moment, Batch(x, y)))


class Shooting(StraightLine):
    """Takes the move that goes furthest along a costate p, and searches for p's first direction.

    p then follows p ← (I − η·x·xᵀ)⁻¹·p. At the closest approach to w*, greedy takes over.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.routes: dict[bytes, tuple[Array, bool]] = {}

    def succeeds(self, view: View) -> bool:
        """Whether every student's route ends within `ARRIVED` of w*."""
        if not view.step.any():
            keys = [w.tobytes() for w in view.weights]
            starts = dict(zip(keys, view.weights, strict=True))
            self.routes = {key: self.routes.get(key) or self._route(w) for key, w in starts.items()}
            self.students = [self.routes[key] for key in keys]
        return all(arrived for _, arrived in self.students)

    def act(self, observations: Array, view: View) -> Array:
        self.succeeds(view)
        moment, step = view.core, int(view.step[0])
        on_route = [i for i, (inputs, _) in enumerate(self.students) if step < len(inputs)]
        actions = np.zeros((view.num_students, 3), np.float32)
        if len(on_route) < view.num_students:
            actions = as_actions(best_action(moment, greedy_goal(moment)))
        for i in on_route:
            actions[i] = [*(self.students[i][0][step] / self.radius).clip(-1, 1), 1]
        return actions

    def _route(self, start: Array) -> tuple[Array, bool]:
        """The inputs (steps, 2) up to the closest approach; every label is +Y."""

        def lateness(angles: Array) -> Array:
            distances = self._shoot(start, angles[:, 0])[1]
            steps = np.arange(len(distances))[:, None]
            return (steps + 30 / ARRIVED * distances).min(0)[:, None]

        best = minimise(lateness, np.zeros(1), np.full(1, 2 * np.pi), Effort(181, 3, 7))
        inputs, distances = self._shoot(start, best[0])
        closest = distances[:, 0].argmin()
        return inputs[:closest, :, 0], bool(distances[closest, 0] <= ARRIVED)

    def _shoot(self, start: Array, angles: Array) -> tuple[Array, Array]:
        """For each first direction of p: the inputs taught, and the distances from step 0."""
        lesson, label = self.spec.lesson, self.labels.radius
        w, p = start[:, None] + 0 * angles, np.array([np.cos(angles), np.sin(angles)])

        def candidates(theta: Array) -> Array:
            """With y = +Y: x at full length, or at the length that gives the longest step."""
            unit = np.array([np.cos(theta), np.sin(theta)])
            along, useful = dot(unit, w[:, None]), dot(unit, p[:, None]) > 0
            return unit * np.where(useful, self.longest(along), self.radius)

        def shortfall(theta: Array) -> Array:
            x = candidates(theta)
            return (dot(x, w[:, None]) - label) * dot(x, p[:, None])

        inputs, path = [], [w]
        for _ in range(lesson.steps):
            x = candidates(
                minimise(shortfall, 0 * angles, 0 * angles + 2 * np.pi, Effort(65, 2, 5))
            )[:, 0]
            w = w - lesson.rule.lr * (dot(w, x) - label) * x
            p = p + lesson.rule.lr * x * dot(x, p) / (1 - lesson.rule.lr * dot(x, x))
            p = p / norm(p)
            inputs.append(x)
            path.append(w)
        displacements = np.array(path) - lesson.data.task.w_star[:, None]
        return np.array(inputs), np.linalg.norm(displacements, axis=1)
