"""The one loop that scores every teacher, scripted or learned."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from imt_agents.course import Course
from imt_agents.protocol import Teacher
from imt_agents.result import Result
from imt_agents.seeds import Purpose, first_seed
from imt_agents.threads import one_torch_thread
from imt_gym import AS_DRAWN, Batch
from imt_gym.arrays import Array, to_numpy
from imt_gym.classroom import Moment
from imt_gym.episodes import Episodes
from imt_gym.errors import check_count
from imt_gym.lesson import Lesson
from imt_gym.students.losses import correct

CURVE_ROWS = 1000
"""Loss and accuracy curves are taken on at most this many rows of each split."""
FLOATS_AT_ONCE = 3_000_000
MAX_RECORDED = 200_000_000


def default_episodes(course: Course) -> int:
    return 200 if course.lesson.linear else 16


@one_torch_thread()
def play(
    teacher: Teacher,
    course: Course,
    episodes: int,
    purpose: Purpose = Purpose.EVALUATION,
    curve_points: int | None = None,
) -> Result:
    """Score `teacher` on the episodes that the course's seed gives for this purpose."""
    lesson = course.lesson
    check_count("episodes", episodes, 1, MAX_RECORDED // lesson.horizon)
    if curve_points is None:
        curve_points = 50 if lesson.linear else 10
    check_count("curve_points", curve_points, 1, 10**7)
    marks = np.unique(np.linspace(0, lesson.horizon, curve_points + 1).round().astype(int))
    floats = lesson.floats_per_student + CURVE_ROWS * lesson.loss.outputs
    at_once = max(FLOATS_AT_ONCE // (floats + getattr(teacher, "floats_per_student", 0)), 1)
    # Curves can cost more than the episode does, and a checkpoint is judged without them.
    start, curves = first_seed(purpose, course.seed), Curves(lesson, purpose is Purpose.SELECTION)
    parts = []
    for done in range(0, episodes, at_once):
        students = course.episodes(min(at_once, episodes - done))
        students.reset(start + done)
        parts.append(_play_through(teacher, students, marks, curves.measure))
    return Result.join(parts)


def take_turn(teacher: Teacher, students: Episodes) -> tuple[Any, Array]:
    """Let `teacher` teach one step. Returns its actions and the rewards."""
    if students.clock == 0 and hasattr(teacher, "reset"):
        teacher.reset(np.ones(students.students, bool))
    actions = teacher.act(students.observe(), students.view())
    return actions, students.step(actions)


def _play_through(
    teacher: Teacher,
    students: Episodes,
    marks: Array,
    measure: Callable[[Moment], dict[str, Array]],
) -> Result:
    lesson, marked = students.lesson, set(marks.tolist())
    blank = np.full(students.students, np.nan)
    curves: dict[str, list[Array]] = defaultdict(list, difficulty=[blank], usefulness=[blank])
    sq_dist, returns = [students.sq_distance()], 0.0

    def record(values: dict[str, Array]) -> None:
        for name, value in values.items():
            curves[name].append(to_numpy(value))

    record(measure(students.moment))
    for step in range(1, lesson.steps + 1):
        update, pending = divmod(step, lesson.batch_size)
        at_mark = not pending and update in marked
        if at_mark:
            before, displacement = students.moment, students.displacement()
        actions, rewards = take_turn(teacher, students)
        returns = returns + rewards
        if not pending:
            sq_dist.append(students.sq_distance())
        if at_mark:
            taught = before.trial(students.taught[-1])
            chosen = (
                blank if actions is AS_DRAWN else to_numpy(actions).reshape(len(blank), -1)[:, 0]
            )
            record(measure(students.moment) | {"actions": chosen})
            record({"difficulty": before.difficulty(taught)[0]})
            record({"usefulness": before.project(taught, displacement)[0]})
    return Result(
        sq_dist=np.stack([to_numpy(row) for row in sq_dist], axis=1).astype(np.float64),
        returns=to_numpy(returns),
        queries=students.queries,
        curve_steps=marks,
        **{name: np.stack(columns, axis=1) for name, columns in curves.items()},
    )


class Curves:
    """Measures loss and accuracy on a capped sample of each split."""

    def __init__(self, lesson: Lesson, only_at_the_end: bool = False) -> None:
        task, self.only_at_the_end = lesson.task, only_at_the_end
        train, test = (
            np.random.default_rng(0).choice(size, min(size, CURVE_ROWS), replace=False)
            for size in (len(task.x_train), len(task.x_test))
        )
        self.train = lesson.stack([(t.x_train[train], t.y_train[train]) for t in lesson.tasks])
        self.test = lesson.stack([(t.x_test[test], t.y_test[test]) for t in lesson.tasks])

    def measure(self, moment: Moment) -> dict[str, Array]:
        lesson, loss = moment.lesson, moment.lesson.loss
        blank = np.full(len(moment.state.task), np.nan)
        measured = {"train_loss": blank, "test_loss": blank, "test_accuracy": blank}
        if self.only_at_the_end and moment.state.step[0] < lesson.steps:
            return measured

        def outputs_and_labels(split: Batch) -> tuple[Array, Array]:
            x, y = (lesson.by_task(part, moment.state.task) for part in split[:2])
            return lesson.student.forward(moment.state.weights, x).outputs, y

        if self.test.x.shape[1]:
            tested = outputs_and_labels(self.test)
            measured["test_loss"] = loss.value(*tested).mean(0)
            if loss.classes:
                measured["test_accuracy"] = to_numpy(correct(*tested)).mean(0)
        return measured | {"train_loss": loss.value(*outputs_and_labels(self.train)).mean(0)}
