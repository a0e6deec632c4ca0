"""With `queries`, the environment questions a hidden student on the teacher's behalf."""

import numpy as np

from imt_gym.arrays import Array, namespace
from imt_gym.classroom import Lesson, Moment, State, step
from imt_gym.classroom.draw import Draw
from imt_gym.classroom.history import Answers
from imt_gym.classroom.moment import Untaught
from imt_gym.classroom.queries import answer, corrected
from imt_gym.observations import FEATURES


class Asking:
    """It keeps the latest answers and, of a linear student, an estimate.

    The estimate starts at zero, the mean of the random starts. It is taught the teacher's actions
    in the lesson as the teacher knows it, so only the answers tell it of the real student.
    """

    def __init__(self, lesson: Lesson, spent: np.ndarray) -> None:
        """`spent` counts each student's queries in this episode, the teacher's own included."""
        self.lesson, self.seen, self.spent = lesson, lesson.as_teacher_sees, spent
        self.latest: Answers | None = None

    @staticmethod
    def is_needed(lesson: Lesson) -> bool:
        return any({"queries", "estimate"} & set(FEATURES[name].needs) for name in lesson.features)

    def restart(self, chosen: np.ndarray, state: State, rows: Array, ages: np.ndarray) -> None:
        estimate, data = None, self.lesson.data
        if "linear" in self.lesson.provides:
            zeros = data.array(np.zeros((self.seen.student.size, len(ages))))
            estimate = self.seen.rule.start(zeros, state.task)
        fresh = np.isin(np.arange(len(ages)), chosen)
        old, new = self.latest, self._ask(state, estimate, rows, fresh * self._due(ages))
        if old is not None and not fresh.all():

            def merged(ours: Array, theirs: Array) -> Array:
                return namespace(ours).where(data.move(fresh), ours, theirs)

            kept = new.estimate and old.estimate and new.estimate.map(merged, old.estimate)
            asked, x, outputs = map(merged, new[:3], old[:3], strict=True)
            new = Answers(asked, x, outputs, kept)
        self.latest = new

    def follow(
        self, before: Moment, actions: Array | Untaught, state: State, rows: Array, ages: np.ndarray
    ) -> None:
        """After the step from `before` to `state`, for which `rows` are now drawn."""
        estimate = None
        if "linear" in self.lesson.provides:
            guess = before.estimated
            estimate = step(self.seen, guess.state, guess.rows, actions, guess)
        self.latest = self._ask(state, estimate, rows, self._due(ages))

    def _due(self, ages: np.ndarray) -> np.ndarray:
        """How many queries each student is behind an even pace."""
        pace = np.ceil((self.lesson.config.queries or 0) * (ages + 1) - 1e-9)
        return np.minimum(pace, self.lesson.query_budget) - self.spent

    def _ask(self, state: State, estimate: State | None, rows: Array, due: np.ndarray) -> Answers:
        lesson = self.lesson
        real = _questions(lesson, state, rows)
        x = real if estimate is None else _questions(self.seen, estimate, rows)
        asked = np.arange(lesson.questions)[:, None] < np.minimum(due, real.shape[1])
        self.spent += asked.sum(0)
        flags = lesson.data.array(asked)
        places = lesson.data.move(np.arange(lesson.questions) % real.shape[1])
        x, outputs = x[:, places] * flags, answer(lesson, state, real[:, places]) * flags
        if estimate is not None:
            weights = estimate.weights
            for q in np.flatnonzero(asked.any(1)).tolist():
                moved = corrected(self.seen, weights, x[:, q : q + 1], outputs[:, q : q + 1])
                weights = weights + flags[q] * (moved - weights)
            estimate = estimate._replace(weights=weights)
        return Answers(flags, x, outputs, estimate)


def _questions(lesson: Lesson, state: State, rows: Array) -> Array:
    """The inputs to ask about, in order: the one just taught, if any, and then those drawn."""
    drawn = Draw(lesson.data, state.task, rows[: lesson.questions]).x
    if state.taught is None or lesson.config.ask == "drawn":
        return drawn
    taught = state.taught.x[: len(drawn)]  # without Perturb's shift, which is no input
    return namespace(drawn).concatenate((taught + 0 * drawn[:, :1], drawn), 1)
