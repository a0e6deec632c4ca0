"""What a teacher may read: the `Spec` it is built from, and a `View` at each step.

Both are limited by `knowledge`. A view's arrays are read-only and have the student first.
"""

from typing import Any

import numpy as np

from imt_gym.arrays import Array, cast, dot, lazy, namespace, read_only, to_numpy
from imt_gym.batch import Batch, student_first
from imt_gym.capabilities import Dial
from imt_gym.classroom import Moment
from imt_gym.errors import TeachingError
from imt_gym.lesson import Lesson


class Spec:
    """The facts about an environment that a teacher is built from. It holds no live student."""

    def __init__(self, lesson: Lesson, seed: int = 0) -> None:
        self.lesson = lesson.as_teacher_sees
        """The pure core's constants, for teachers that plan or unroll."""
        self.seed = seed
        self.observation_space = lesson.observation_space()
        self.action_space = lesson.capability.space()
        self.features = lesson.features
        self.capability = lesson.config.capability
        self.knowledge = lesson.config.knowledge
        self.lr, self.horizon, self.batch_size = lesson.lr, lesson.horizon, lesson.batch_size
        self.steps = lesson.steps
        """The length of an episode: horizon × batch_size."""

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.lesson.feature_names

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
        return self._public(self._known.examples(self._moment.rows, self._moment.state.task))

    @lazy
    def pool(self) -> Batch:
        """Every training example: x (N, M, D) and y. A shared pool is not copied."""
        return self._public(self._known.pool(self._moment.state.task))

    @property
    def weights(self) -> Array:
        """w, (N, P)."""
        return read_only(self.core.state.weights.T)

    @property
    def target(self) -> Array:
        """w*, (N, P); in the teacher's own features, if they differ from the student's."""
        target = self._known.target(self._moment.state.task).T
        shape = (self.num_students, target.shape[1])
        return read_only(namespace(target).broadcast_to(target, shape))

    @lazy
    def scores(self) -> Array:
        """Each action's G (eq. 2.4), (N, actions): the change in ‖δ‖² that it would bring."""
        core, aim = self.core, self.core.aim
        regardless = dot(aim.displacement, aim.displacement) - core.sq_distance
        return read_only((core.scores(core.options, aim) + regardless).T)

    def project(self, direction: Any) -> Array:
        """⟨direction, g⟩ for each action, (N, actions), given one direction (P,) or (N, P)."""
        columns = self._known.array(direction).reshape(-1, self._known.student.size).T
        return self.core.project(self.core.options, columns).T

    def encode(self, *, lam: Any = None, x: Any = None, y: Any = None) -> Array:
        """The actions nearest to λ (one, or N), or to inputs x (N, D) and labels y (N,) or (N, K).

        An input or label that is left out is that of the example drawn.
        """
        lesson, students = self._known, self.num_students
        blank = lesson.array(np.zeros((1, students)))
        sees = "weights" in lesson.provides  # encoding reads the weights only where they are known
        moment = self.core if sees else self.imagine(blank)
        if lam is not None:
            wanted = lesson.array(lam) + blank
        else:
            x, y = (
                drawn if given is None else lesson.array(given).reshape(students, -1).T[:, None]
                for given, drawn in zip((x, y), moment.first[:2], strict=True)
            )
            wanted = Batch(x, y)
        if isinstance(lesson.capability, Dial) == (lam is None):
            given = "lam" if lam is None else "x or y"
            raise TeachingError(f"On {lesson.config.capability}, encode takes {given}.")
        return as_actions(lesson.capability.encode(moment, wanted))

    def query(self, x: Any = None, *, rows: Any = None) -> Array:
        """The student's outputs (N, Q, K) on inputs (N, Q, D), or on pool rows (N, Q).

        With 1 for N, all students get the same questions. The answers are logits or numbers,
        or with `answers="sign"` only their signs. A query does not train the student, and
        each one is counted.
        """
        moment, lesson = self._moment, self._moment.lesson
        if rows is not None:
            inputs = lesson.inputs(rows.T, moment.state.task)
        else:
            shape, features = to_numpy(x).shape, self._known.x.shape[1]
            if len(shape) != 3 or shape[0] not in (1, self.num_students) or shape[2] != features:
                raise TeachingError(
                    f"A query has shape (students, queries, features), not {shape}."
                )
            inputs = lesson.array(x if lesson.lens is None else to_numpy(x) @ lesson.lens)
            inputs = inputs.swapaxes(0, 2)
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
        state = self._known.start(weights, real.state.task)._replace(step=real.state.step)
        return Moment(self._known, state, real.rows)

    @lazy
    def core(self) -> Moment:
        """This step in the pure core, student last. Stepping it never moves the real student."""
        self._known.require("Reading this from the view", "weights")
        if self._known.device is None:
            self._moment.state.weights.flags.writeable = False
        return self._moment

    def _public(self, batch: Batch) -> Batch:
        return student_first(batch, self.num_students)


def as_actions(actions: Array) -> Array:
    """Core actions (1, N) or (size, 1, N) in the form that an environment takes."""
    if actions.ndim == 2:
        return actions[0]
    return cast(actions[:, 0].T, namespace(actions).float32)
