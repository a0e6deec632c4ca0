"""The one loop that scores every teacher, scripted or learned."""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.curves import CURVE_ROWS, Curves, deferred, leads_with_test_scores
from imt_agents.evaluation.estimates import seconds_per_step
from imt_agents.evaluation.result import Result
from imt_agents.evaluation.tuning import setup_for
from imt_agents.protocol import Teacher, next_actions
from imt_agents.seeds import Purpose, first_seed, seeded
from imt_agents.taught.recording import Recording, check_room
from imt_agents.teachers.importing import beside
from imt_agents.threads import one_torch_thread
from imt_gym import AS_DRAWN, TeachingError
from imt_gym.arrays import Array, to_numpy
from imt_gym.classroom import Lesson, Moment, scoring
from imt_gym.env.episodes import Episodes
from imt_gym.errors import check_count
from imt_gym.torch_modes import outside_callers_modes

FLOATS_AT_ONCE = 3_000_000
MAX_RECORDED = 200_000_000


def episode_count(setup: EnvSetup, episodes: int | None = None) -> int:
    """`episodes` or its default, once it is known that their curves fit in memory."""
    horizon = setup.lesson.rule.horizon
    episodes = default_episodes(setup) if episodes is None else episodes
    check_count("episodes", episodes, 1, 1_000_000)
    if episodes * horizon > MAX_RECORDED:
        raise TeachingError(
            f"Scoring {episodes:,} episodes with horizon {horizon:,} records too many distances; "
            f"the limit is {MAX_RECORDED:,}. Lower the horizon, or set episodes to "
            f"{MAX_RECORDED // horizon:,} or less."
        )
    return episodes


def default_episodes(setup: EnvSetup) -> int:
    lesson = setup.lesson
    if lesson.provides >= {"linear", "dense"}:
        return 200
    return 4 if lesson.student.kind == "module" and "whole_batch" in lesson.provides else 16


def students_at_once(teacher: Teacher, lesson: Lesson) -> int:
    floats = lesson.floats_per_student + CURVE_ROWS * lesson.loss.outputs
    return max(FLOATS_AT_ONCE // (floats + getattr(teacher, "floats_per_student", 0)), 1)


def scoring_seconds(teacher: Teacher, setup: EnvSetup, episodes: int) -> float:
    """A rough forecast for `run_episodes`."""
    students = min(students_at_once(teacher, setup.lesson), episodes)
    return seconds_per_step(teacher, setup, students) * episodes * setup.lesson.steps


@outside_callers_modes
@one_torch_thread()
def run_episodes(
    teacher: Teacher,
    setup: EnvSetup,
    episodes: int | None,
    purpose: Purpose = Purpose.EVALUATION,
    curve_points: int | None = None,
    teacher_seed: int | None = None,
    record: bool = False,
) -> Result:
    """Score `teacher` on the episodes that the setup's seed gives for this purpose."""
    setup = setup_for(teacher, setup)
    lesson, episodes = setup.lesson, episode_count(setup, episodes)
    if curve_points is None:
        curve_points = 50 if lesson.provides >= {"linear", "dense"} else 10
    check_count("curve_points", curve_points, 1, max(MAX_RECORDED // 10 // episodes, 50))
    marks = np.unique(np.linspace(0, lesson.rule.horizon, curve_points + 1).round().astype(int))
    at_once = students_at_once(teacher, lesson)
    start, curves = first_seed(purpose, setup.seed), Curves(lesson)
    if record:
        check_room(lesson, episodes)
    parts = []
    with seeded(setup.seed if teacher_seed is None else teacher_seed), beside(teacher):
        for done in range(0, episodes, at_once):
            some = setup.episodes(min(at_once, episodes - done))
            some.reset(start + done)
            parts.append(_run_batch(teacher, some, marks, curves, record))
    return Result.join(parts)


def _run_batch(
    teacher: Teacher, episodes: Episodes, marks: Array, curves: Curves, recorded: bool
) -> Result:
    lesson, marked, period = episodes.lesson, set(marks.tolist()), episodes.lesson.rule.period
    blank = np.full(episodes.students, np.nan)
    columns: dict[str, list[Array]] = defaultdict(list, difficulty=[blank], usefulness=[blank])
    timed, seconds = leads_with_test_scores(lesson), 0.0
    sq_dist, returns, earlier = [], np.zeros(()), None

    def record(**values: Array) -> None:
        for name, value in values.items():
            columns[name].append(to_numpy(value))

    def settle(moment: Moment, step: int) -> Array:
        """The reward for reaching `moment`, read once the teacher has paid for what it reads."""
        if step % period == 0:
            sq_dist.append(to_numpy(episodes.sq_distance(moment)))
        return returns + to_numpy(episodes.reward(earlier, moment)) if earlier else returns

    recording = Recording(lesson, episodes.students) if recorded else None
    points = [curves.note(episodes.moment.state)]
    record(seconds=np.zeros(len(blank)) if timed else blank)
    if timed and "target" in lesson.provides:
        lesson.data.target_outputs  # noqa: B018  (the target is given, so it is on nobody's clock)
    for step in range(1, lesson.steps + 1):
        before, start = episodes.moment, time.perf_counter() - episodes.seconds_validating
        actions = episodes.advance(next_actions(teacher, episodes))
        seconds += time.perf_counter() - episodes.seconds_validating - start
        if recording:
            recording.add(before, actions, episodes.moment.state)
        returns, earlier = settle(before, step - 1), before
        if step % period == 0 and step // period in marked:
            chosen = (
                blank if actions is AS_DRAWN else to_numpy(actions).reshape(len(blank), -1)[:, 0]
            )
            spent = np.full(len(blank), seconds / len(blank)) if timed else blank
            points.append(curves.note(episodes.moment.state))
            record(actions=chosen.copy(), seconds=spent)
            difficulty = usefulness = blank
            if episodes.measures_gradients:
                taught = before.probe(episodes.taught[-1])
                difficulty = scoring.sq_gradient(before, taught).mean(0)
                usefulness = scoring.project(before, taught, episodes.displacement(before)).mean(0)
            record(difficulty=difficulty, usefulness=usefulness)
    returns = settle(episodes.moment, lesson.steps)
    arrays: dict[str, Any] = {name: np.stack(values, axis=1) for name, values in columns.items()}
    arrays |= deferred(points)
    return Result(
        sq_dist=np.stack(sq_dist, axis=1).astype(np.float64),
        returns=returns,
        queries=episodes.queries,
        curve_steps=marks,
        recordings=(recording,) if recording else (),
        **arrays,
    )
