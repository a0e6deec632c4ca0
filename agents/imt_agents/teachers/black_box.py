"""Teachers who know w* but cannot see the student (thesis §4.2; Liu et al. 2017, 2018).

They learn of it only through `view.query`, and reason in their own features, with their own v*.
"""

import numpy as np

from imt_agents.teachers.baselines import Scripted
from imt_agents.teachers.greedy.search import Effort, minimise
from imt_agents.teachers.greedy.teacher import best_action
from imt_gym import Spec, TeachingError, View
from imt_gym.arrays import Array, dot, norm, pick
from imt_gym.classroom import Moment, Probe, scoring, step
from imt_gym.classroom.queries import corrected
from imt_gym.classroom.scoring import greedy_goal
from imt_gym.errors import check_count
from imt_gym.view import as_actions

BISECTIONS = 50
HIDDEN_LINEAR = ("target", "target_weights", "linear", "plain", "numpy", "dense")


def ask(view: View, moment: Moment, x: Array, choices: Array | None = None) -> Array:
    """The student's outputs (K, C, N) on inputs x, which `choices` picked, or else every option.

    Real examples are asked about by row: through a projection, x does not say all that they hold.
    """
    lesson = moment.lesson
    if "selection" not in lesson.provides:
        return view.query(x.swapaxes(0, 2)).swapaxes(0, 2)
    if "whole_pool" in lesson.provides:
        rows = np.arange(lesson.data.pool_size)[:, None] if choices is None else choices
    else:
        rows = moment.rows if choices is None else pick(moment.rows, choices)
    return view.query(rows=rows.T).swapaxes(0, 2)


def check_budget(who: str, spec: Spec, needed: int) -> None:
    if needed > spec.lesson.query_budget:
        raise TeachingError(
            f"{who} needs {needed:,} queries in an episode, and the option `queries` allows "
            f"{spec.lesson.query_budget:,}."
        )


class Surrogate(Scripted):
    """By convexity ⟨δ, g⟩ ≥ ℓ(student) − ℓ(target), so this minimises an upper bound on G."""

    needs = (*HIDDEN_LINEAR, "discrete", "real_answers")

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        check_budget("surrogate", spec, spec.steps * spec.lesson.capability.option_count)

    def act(self, observations: Array, view: View) -> Array:
        ideal = view.imagine(view.target.T)
        (x, y, given), forward, *_ = ideal.options
        loss, outputs = ideal.lesson.loss, ask(view, ideal, x)
        weight = 1.0 if given is None else given
        gap = weight * (loss.value(outputs, y) - loss.value(forward.outputs, y))
        return (ideal.lr * forward.sq_norm(weight * (loss.predict(outputs) - y)) - 2 * gap).argmin(
            0
        )


class Mirroring(Scripted):
    """Keeps a copy of the student, teaches that greedily, and lets it learn the same example."""

    needs: tuple[str, ...] = HIDDEN_LINEAR

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.reset(np.ones(1, bool))

    def reset(self, mask: Array) -> None:
        if not mask.all():
            raise TeachingError("This teacher's students must start their episodes together.")
        self.copy: Array = np.zeros((self.spec.lesson.student.size, len(mask)))
        self.last: tuple[Moment, Array, Probe] | None = None

    def teach(self, moment: Moment, actions: Array | None = None) -> Array:
        chosen = as_actions(
            best_action(moment, greedy_goal(moment)) if actions is None else actions
        )
        state = step(moment.lesson, moment.state, moment.rows, chosen, moment)
        assert state.taught
        self.copy, self.last = state.weights, (moment, chosen, moment.probe(state.taught))
        return chosen


class Imitation(Mirroring):
    """After each step, while queries last, one on the item taught. The copy is made to agree."""

    needs = (*Mirroring.needs, "real_answers")

    def act(self, observations: Array, view: View) -> Array:
        if self.last is not None and view.queries_left.all():
            before, chosen, probe = self.last
            answer = ask(view, before, probe.batch.x, chosen[None])
            self.copy = corrected(self.spec.lesson, self.copy, probe.batch.x, answer)
        return self.teach(view.imagine(self.copy))


class Active(Mirroring):
    """Examines the student at the start, and every `exam_every` steps if that is not 0.

    Real-valued answers give the weights from D + 1 questions. Signs give their direction by
    bisection; teaching one example and measuring how far they turn gives their length.
    """

    def __init__(self, spec: Spec, exam_every: int = 0) -> None:
        super().__init__(spec)
        check_count("exam_every", exam_every, 0, 10**9)
        lesson = spec.lesson
        self.exam_every, self.signs = (
            exam_every or spec.steps,
            "real_answers" not in lesson.provides,
        )
        if self.signs:
            spec.require("active, with sign-only answers,", "one_output")
        self.features_seen = lesson.data.input_size
        self.bias = lesson.student.size > self.features_seen * lesson.loss.outputs
        exam = self.features_seen + self.bias
        if self.signs:
            exam = 2 * (1 + self.features_seen * (1 + BISECTIONS))
        check_budget("active", spec, exam * -(-spec.steps // self.exam_every))

    def act(self, observations: Array, view: View) -> Array:
        phase = int(view.step[0]) % self.exam_every
        if not self.signs:
            if phase == 0:
                self.copy = self._weights(view)
        elif phase == 0:
            self.direction = self._direction(view)
            moment = view.imagine(self.direction)
            discrete = "discrete" in moment.lesson.provides  # there, make sure that it does turn
            return self.teach(
                moment,
                scoring.sq_gradient(moment, moment.options).argmax(0)[None] if discrete else None,
            )
        elif phase == 1:
            self.copy = self._from_the_turn(view, self._direction(view))
        return self.teach(view.imagine(self.copy))

    def _weights(self, view: View) -> Array:
        d = self.features_seen
        answers = view.query(np.eye(d + self.bias, d)[None])
        bias = answers[:, d:].sum(1)
        matrix = (answers[:, :d] - bias[:, None]).swapaxes(1, 2).reshape(len(answers), -1)
        return (np.hstack([matrix, bias]) if self.bias else matrix).T

    def _direction(self, view: View) -> Array:
        """The further the boundary lies along an axis from a base point, the less its weight."""
        axes = np.eye(self.features_seen)[None]
        base = 0.0 if self.bias else axes[:, :1]

        def sign(lengths: Array) -> Array:
            return view.query(base + lengths[:, :, None] * axes)[:, :, 0]

        at_base = view.query(base + 0 * axes[:, :1])[:, :, 0]
        way = np.where(sign(np.full((1, self.features_seen), np.exp(25))) == at_base, -1.0, 1.0)
        log_length, reach = np.zeros(way.shape), 12.5
        for _ in range(BISECTIONS):
            log_length += np.where(sign(way * np.exp(log_length)) == at_base, reach, -reach)
            reach /= 2
        weights = -at_base * way * np.exp(-log_length)
        weights = (np.hstack([weights, at_base]) if self.bias else weights).T
        return weights / norm(weights)

    def _from_the_turn(self, view: View, turned: Array) -> Array:
        """The weights now: the step from c·direction, for the c that lands along `turned`."""
        assert self.last is not None
        before, _, ((_, y, weight), forward, *_) = self.last
        lesson, lr = before.lesson, before.lr
        pull = lr * forward.gradient(np.ones_like(y) * (1 if weight is None else weight))

        def landing(log_length: Array) -> Array:
            length = np.exp(log_length)
            residual = lesson.loss.predict(length * forward.outputs) - y
            return (
                length * (1 - lr * lesson.rule.l2) * self.direction[:, None]
                - residual * pull[:, None]
            )

        def miss(log_length: Array) -> Array:
            gap = landing(log_length) / norm(landing(log_length)) - turned[:, None]
            return dot(gap, gap)

        middle = np.full(view.num_students, np.log(lesson.data.weight_scale))
        return landing(minimise(miss, middle - 7, middle + 7, Effort(129, 2, 16)))[:, 0]
