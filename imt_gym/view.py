"""What a teacher may read: the `Spec` it is built from, and a `View` at each step.

Both are limited by `knowledge`. A view's arrays are read-only and have the student first.
"""

from typing import Any

import numpy as np

from imt_gym.arrays import Array, cast, dot, lazy, namespace, read_only, to_numpy
from imt_gym.batch import Batch, student_first
from imt_gym.classroom import Lesson, Moment, scoring
from imt_gym.classroom.scoring import greedy_goal
from imt_gym.errors import TeachingError
from imt_gym.observations import feature_names, observation_space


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
        self.lr, self.horizon, self.batch_size = (
            lesson.rule.lr,
            lesson.rule.horizon,
            lesson.rule.batch_size,
        )
        self.weight_count = self.lesson.student.size
        self.steps = lesson.steps
        """The length of an episode: horizon × batch_size."""

    @property
    def feature_names(self) -> tuple[str, ...]:
        return feature_names(self.lesson)

    def require(self, who: str, *needs: str) -> None:
        """Refuse, with the reason, an environment that lacks one of `needs`."""
        self.lesson.require(who, *needs)


class View:
    """One moment, as the teacher may know it. Nothing is computed until it is read."""

    def __init__(self, moment: Moment, queries: Array) -> None:
        self._moment, self._queries = moment, queries
        self._known = moment.lesson.as_teacher_sees
        self.num_students = len(queries)

    @property
    def step(self) -> Array:
        """Examples taught so far, (N,)."""
        return read_only(self._moment.state.step)

    @property
    def rows(self) -> Array:
        """The pool rows drawn for this step, (N, draws)."""
        return read_only(self._moment.rows.T)

    @lazy
    def examples(self) -> Batch:
        """The examples drawn: x (N, draws, D), and y (N, draws) or (N, draws, K)."""
        return self._public(self._known.data.examples(self._moment.rows, self._moment.state.task))

    @lazy
    def pool(self) -> Batch:
        """Every training example: x (N, M, D) and y. A shared pool is not copied."""
        return self._public(self._known.data.pool(self._moment.state.task))

    @property
    def weights(self) -> Array:
        """w, (N, P)."""
        return read_only(self.core.state.weights.T)

    @property
    def target(self) -> Array:
        """w*, (N, P); in the teacher's own features, if they differ from the student's."""
        target = self._known.data.target(self._moment.state.task).T
        shape = (self.num_students, target.shape[1])
        return read_only(namespace(target).broadcast_to(target, shape))

    @lazy
    def scores(self) -> Array:
        """Each action's G (eq. 2.4), (N, actions): the change in ‖δ‖² that it would bring."""
        core, goal = self.core, greedy_goal(self.core)
        regardless = dot(goal.displacement, goal.displacement) - core.sq_distance
        return read_only((scoring.scores(core.options, goal) + regardless).T)

    def project(self, direction: Any) -> Array:
        """⟨direction, g⟩ for each action, (N, actions), given one direction (P,) or (N, P)."""
        columns = self._columns("direction", direction, self._known.student.size)
        return scoring.project(self.core, self.core.options, columns).T

    def encode(self, *, lam: Any = None, x: Any = None, y: Any = None) -> Array:
        """The actions nearest to λ, or to an input and a label: one for all, or one for each.

        An input or label that is left out is that of the example drawn.
        """
        lesson = self._known
        if ("dial" in lesson.provides) == (lam is None):
            given = "lam" if lam is None else "x or y"
            raise TeachingError(f"On {lesson.config.capability}, encode takes {given}.")
        blank = lesson.data.array(np.zeros((1, self.num_students)))
        sees = "weights" in lesson.provides  # encoding reads the weights only where they are known
        moment = self.core if sees else self.imagine(blank)
        if lam is not None:
            wanted = self._columns("lam", lam, 1) + blank
        else:
            x = moment.first.x if x is None else self._columns("x", x, len(moment.x))[:, None]
            y = moment.first.y if y is None else self._columns("y", y, len(moment.y))[:, None]
            wanted = Batch(x + blank, y + blank)
        return as_actions(lesson.capability.encode(moment, wanted))

    def query(self, x: Any = None, *, rows: Any = None) -> Array:
        """The student's outputs (N, Q, K) on inputs (N, Q, D), or on pool rows (N, Q).

        With 1 for N, all students get the same questions. The answers are logits or numbers, or
        with `answers="sign"` only their signs. A query does not train the student, and is counted.
        """
        moment, lesson = self._moment, self._moment.lesson
        asked, wanted = (x, (self._known.data.input_size,)) if rows is None else (rows, ())
        asked = to_numpy(asked)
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
        self._queries += inputs.shape[1]
        outputs = lesson.student.forward(moment.state.weights, inputs).outputs.swapaxes(0, 2)
        return outputs if lesson.config.answers == "real" else namespace(outputs).sign(outputs)

    @property
    def queries(self) -> Array:
        """How many queries each student has answered in this episode."""
        return self._queries.copy()

    def imagine(self, weights: Array) -> Moment:
        """This step in the pure core, with the teacher's own guess (P, N) at the weights."""
        real = self._moment
        state = self._known.rule.start(weights, read_only(real.state.task))
        return Moment(self._known, state._replace(step=self.step), read_only(real.rows))

    @lazy
    def core(self) -> Moment:
        """This step in the pure core, student last. Nothing done to it moves the real student."""
        real = self._moment
        self._known.require("Reading this from the view", "weights")
        return Moment(real.lesson, real.state.map(read_only), read_only(real.rows))

    def _columns(self, name: str, values: Any, size: int) -> Array:
        """One vector, or one for each student, as (size, 1) or (size, N)."""
        array, count = self._known.data.array(values), self.num_students
        shapes = [(size,), (count, size), *([(), (count,)] if size == 1 else [])]
        if tuple(array.shape) not in shapes:
            raise TeachingError(
                f"{name} has shape {tuple(array.shape)}, not {shapes[0]} or {shapes[1]}."
            )
        return array.reshape(-1, size).T

    def _public(self, batch: Batch) -> Batch:
        return student_first(batch, self.num_students)


def as_actions(actions: Array) -> Array:
    """Core actions in the shape and precision that an environment takes."""
    return actions[0] if actions.ndim == 2 else cast(unstacked(actions), namespace(actions).float32)


def unstacked(actions: Array) -> Array:
    """Core actions (1, N) or (size, 1, N) as `step` takes them: (N,) or (N, size)."""
    return actions[0] if actions.ndim == 2 else actions[:, 0].T
