"""What a teacher may read: the `Spec` it is built from, and a `View` at each step.

Both are limited by `knowledge`. A view's arrays are read-only and have the student first.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from imt_gym.arrays import Array, cast, dense, dot, namespace, read_only, to_numpy
from imt_gym.batch import Batch, student_first
from imt_gym.classroom import Lesson, Moment, scoring
from imt_gym.classroom.draw import Draw
from imt_gym.classroom.queries import answer
from imt_gym.classroom.scoring import greedy_goal
from imt_gym.errors import TeachingError, check_choice
from imt_gym.observations import FEATURES, Layout, feature_names, layout, observation_space


class Spec:
    """The facts about an environment that a teacher is built from. It holds no live student."""

    def __init__(self, lesson: Lesson, seed: int = 0) -> None:
        self.lesson = lesson.as_teacher_sees
        """The pure core's constants, for teachers that plan or unroll."""
        self.seed = seed
        self.observation_space = observation_space(lesson)
        self.action_space = lesson.capability.space()
        self.features = lesson.features
        self.capability = lesson.config.capability
        self.knowledge = lesson.config.knowledge
        rule = self.lesson.rule
        self.lr, self.horizon, self.batch_size = rule.lr, rule.horizon, rule.batch_size
        self.weight_count = self.lesson.student.size
        self.steps = lesson.steps
        """The length of an episode: horizon × batch_size or, on whole batches, horizon."""

    @property
    def feature_names(self) -> tuple[str, ...]:
        return feature_names(self.lesson)

    @cached_property
    def layout(self) -> Layout:
        """Which columns of an observation describe each example or action, and which are shared."""
        return layout(self.lesson)

    def require(self, who: str, *needs: str) -> None:
        """Refuse, with the reason, an environment that lacks one of `needs`."""
        self.lesson.require(who, *needs)


class View:
    """One moment, as the teacher may know it. Nothing is computed until it is read."""

    def __init__(self, moment: Moment, queries: Array) -> None:
        self._moment, self._queries = moment, queries
        self.lesson = moment.lesson.as_teacher_sees
        """The pure core's constants, as in the spec."""
        self.num_students = len(queries)

    @property
    def step(self) -> Array:
        """Steps taken so far, (N,)."""
        return read_only(self._moment.state.step)

    @property
    def rows(self) -> Array:
        """The pool rows drawn for this step, (N, draws)."""
        return read_only(self._moment.rows.T)

    @cached_property
    def examples(self) -> Batch:
        """The examples drawn: x (N, draws, D), and y (N, draws) or (N, draws, K)."""
        return self._public(self.lesson.data.examples(self._moment.rows, self._moment.state.task))

    @cached_property
    def pool(self) -> Batch:
        """Every training example: x (N, M, D) and y. A shared pool is not copied."""
        self.lesson.require("Reading the whole pool", "dense")
        return self._public(self.lesson.data.pool(self._moment.state.task))

    @property
    def weights(self) -> Array:
        """w, (N, P)."""
        return read_only(self.core.state.weights.T)

    @property
    def target(self) -> Array:
        """w*, (N, P); in the teacher's own features, if they differ from the student's."""
        target = self.lesson.data.target(self._moment.state.task).T
        shape = (self.num_students, target.shape[1])
        return read_only(namespace(target).broadcast_to(target, shape))

    @property
    def target_outputs(self) -> Array:
        """What the target says of the examples drawn, (N, draws, K): logits or numbers."""
        draw = Draw(self.lesson.data, self._moment.task, self._moment.rows)
        return draw.target_outputs.swapaxes(0, 2)

    def feature(self, name: str) -> Array:
        """Any group of the observation, (N, columns). It shares the step's forward pass."""
        check_choice("feature group", name, FEATURES)
        self._moment.lesson.require(f"The feature {name!r}", *FEATURES[name].needs)
        return read_only(FEATURES[name].compute(self._moment).T)

    @cached_property
    def scores(self) -> Array:
        """Each action's G (eq. 2.4), (N, actions): the change in ‖δ‖² that it would bring.

        Where the student or the target has no such thing, it is G in output space.
        """
        core = self.core
        if not self.lesson.provides >= {"jacobians", "target_weights"}:
            return self._by_action(-self.feature("output_scores").T)
        goal = greedy_goal(core)
        regardless = dot(goal.displacement, goal.displacement) - core.sq_distance
        return read_only(self._by_action(scoring.scores(core.options, goal) + regardless))

    def project(self, direction: Any) -> Array:
        """⟨direction, g⟩ for each action, (N, actions), given one direction (P,) or (N, P)."""
        columns = self._columns("direction", direction, self.lesson.student.size)
        return self._by_action(scoring.project(self.core, self.core.options, columns))

    def encode(self, *, lam: Any = None, x: Any = None, y: Any = None) -> Array:
        """The actions nearest to λ, or to an input and a label: for all, or for each student.

        On whole batches they may be given for each example too, (N, B, ...).
        An input or label that is left out is that of the example drawn.
        """
        lesson = self.lesson
        if ("dial" in lesson.provides) == (lam is None):
            given = "lam" if lam is None else "x or y"
            raise TeachingError(f"On {lesson.config.capability}, encode takes {given}.")
        blank = lesson.data.array(np.zeros((lesson.data.per_step, self.num_students)))
        sees = "weights" in lesson.provides  # encoding reads the weights only where they are known
        moment = self.core if sees else self.imagine(blank[:1])
        if lam is not None:
            wanted = self._per_example("lam", lam, 1)[0] + blank
        else:
            x = dense(moment.first.x) if x is None else self._per_example("x", x, len(moment.x))
            y = moment.first.y if y is None else self._per_example("y", y, len(moment.y))
            wanted = Batch(x + blank, y + blank)
        return as_actions(lesson.capability.encode(moment, wanted))

    def query(self, x: Any = None, *, rows: Any = None) -> Array:
        """The student's outputs (N, Q, K) on inputs (N, Q, D), or on pool rows (N, Q).

        With 1 for N, all students get the same questions. The answers are logits or numbers, or
        with `answers="sign"` only their signs. A query does not train the student, and is counted.
        """
        moment, lesson = self._moment, self._moment.lesson
        asked, wanted = (x, (self.lesson.data.input_size,)) if rows is None else (rows, ())
        asked = to_numpy(asked)
        asked = asked.reshape(*asked.shape[:2], -1) if asked.ndim > 3 else asked
        if asked.ndim < 2 or len(asked) not in (1, self.num_students) or asked.shape[2:] != wanted:
            raise TeachingError(
                f"Query with x of shape (students, queries, features) or rows of shape "
                f"(students, queries), not {asked.shape}."
            )
        if rows is None:
            inputs = lesson.data.array(
                asked if lesson.lens is None else asked @ lesson.lens
            ).swapaxes(0, 2)
        elif asked.dtype.kind == "i" and asked.min() >= 0 and asked.max() < lesson.data.pool_size:
            inputs = lesson.data.gather(lesson.data.x, lesson.data.move(asked.T), moment.state.task)
        else:
            raise TeachingError(
                f"Rows must be whole numbers below the pool's {lesson.data.pool_size}."
            )
        if inputs.shape[1] > (left := self.queries_left.min()):
            raise TeachingError(
                f"This asks {inputs.shape[1]} queries, and {left:g} of the episode's "
                f"{lesson.query_budget} are left. Check view.queries_left, or raise `queries`."
            )
        self._queries += inputs.shape[1]
        return answer(lesson, moment.state, inputs).swapaxes(0, 2)

    @property
    def queries(self) -> Array:
        """How many queries each student has answered in this episode."""
        return self._queries.copy()

    @property
    def queries_left(self) -> Array:
        """How many more it will answer: infinity, without the option `queries`."""
        return self.lesson.query_budget - self._queries

    def imagine(self, weights: Array) -> Moment:
        """This step in the pure core, with the teacher's own guess (P, N) at the weights."""
        real = self._moment
        state = self.lesson.rule.start(weights, read_only(real.state.task))
        return Moment(self.lesson, state._replace(step=self.step), read_only(real.rows))

    @cached_property
    def core(self) -> Moment:
        """This step in the pure core, student last. Nothing done to it moves the real student."""
        real = self._moment
        self.lesson.require("Reading this from the view", "weights")
        return Moment(real.lesson, real.state.map(read_only), read_only(real.rows), real.history)

    def _columns(self, name: str, values: Any, size: int) -> Array:
        """One vector, or one for each student, as (size, 1) or (size, N)."""
        array, count = self.lesson.data.array(values), self.num_students
        shapes = [(size,), (count, size), *([(), (count,)] if size == 1 else [])]
        if tuple(array.shape) not in shapes:
            raise TeachingError(
                f"{name} has shape {tuple(array.shape)}, not {shapes[0]} or {shapes[1]}."
            )
        return array.reshape(-1, size).T

    def _per_example(self, name: str, values: Any, size: int) -> Array:
        """As `_columns`, or one for each example of each batch, as (size, 1 or B, 1 or N)."""
        array, batch = (
            self.lesson.data.array(values),
            (self.num_students, self.lesson.data.per_step),
        )
        if tuple(array.shape[:2]) == batch and math.prod(array.shape[2:]) == size:
            return array.reshape(*batch, size).swapaxes(0, 2)
        return self._columns(name, values, size)[:, None]

    def _by_action(self, values: Array) -> Array:
        """A number for each option, as (N, actions) or, on whole batches, (N, B, actions)."""
        levels = self.lesson.capability.levels
        return values.reshape(levels, -1, values.shape[1]).swapaxes(0, 2) if levels else values.T

    def _public(self, batch: Batch) -> Batch:
        x, y, weight = student_first(batch, self.num_students)
        return Batch(self.lesson.data.shaped(x), y, weight)


def as_actions(actions: Array) -> Array:
    """Core actions in the shape and precision that an environment takes."""
    return flattened(actions if actions.ndim == 2 else cast(actions, namespace(actions).float32))


def flattened(actions: Array) -> Array:
    """Core actions (C, N) or (size, C, N) as `step` takes them; see `Capability.unflatten`."""
    if actions.ndim == 3:
        return actions.swapaxes(0, 2).reshape(actions.shape[2], -1)
    return actions[0] if len(actions) == 1 else actions.T
