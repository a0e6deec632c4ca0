"""The one loop that scores every teacher, scripted or learned."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.curves import CURVE_ROWS, Curves
from imt_agents.evaluation.result import Result
from imt_agents.protocol import Teacher, act_and_step
from imt_agents.seeds import Purpose, first_seed, seeded
from imt_agents.teachers.importing import beside
from imt_agents.threads import one_torch_thread
from imt_gym import AS_DRAWN, TeachingError
from imt_gym.arrays import Array, to_numpy
from imt_gym.classroom import Moment, scoring
from imt_gym.env.episodes import Episodes
from imt_gym.errors import check_count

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
    return 200 if "linear" in setup.lesson.provides else 16


@one_torch_thread()
def run_episodes(
    teacher: Teacher,
    setup: EnvSetup,
    episodes: int | None,
    purpose: Purpose = Purpose.EVALUATION,
    curve_points: int | None = None,
    teacher_seed: int | None = None,
) -> Result:
    """Score `teacher` on the episodes that the setup's seed gives for this purpose."""
    lesson, episodes = setup.lesson, episode_count(setup, episodes)
    if curve_points is None:
        curve_points = 50 if "linear" in lesson.provides else 10
    check_count("curve_points", curve_points, 1, max(MAX_RECORDED // 10 // episodes, 50))
    marks = np.unique(np.linspace(0, lesson.rule.horizon, curve_points + 1).round().astype(int))
    floats = lesson.floats_per_student + CURVE_ROWS * lesson.loss.outputs
    at_once = max(FLOATS_AT_ONCE // (floats + getattr(teacher, "floats_per_student", 0)), 1)
    # Curves can cost more than the episode does, and a checkpoint is judged without them.
    start, curves = first_seed(purpose, setup.seed), Curves(lesson, purpose is Purpose.SELECTION)
    parts = []
    with seeded(setup.seed if teacher_seed is None else teacher_seed), beside(teacher):
        for done in range(0, episodes, at_once):
            some = setup.episodes(min(at_once, episodes - done))
            some.reset(start + done)
            parts.append(_run_batch(teacher, some, marks, curves.measure))
    return Result.join(parts)


def _run_batch(
    teacher: Teacher,
    episodes: Episodes,
    marks: Array,
    measure: Callable[[Moment], dict[str, Array]],
) -> Result:
    lesson, marked = episodes.lesson, set(marks.tolist())
    blank = np.full(episodes.students, np.nan)
    curves: dict[str, list[Array]] = defaultdict(list, difficulty=[blank], usefulness=[blank])
    sq_dist, returns = [episodes.sq_distance()], 0.0

    def record(values: dict[str, Array]) -> None:
        for name, value in values.items():
            curves[name].append(to_numpy(value))

    record(measure(episodes.moment))
    for step in range(1, lesson.steps + 1):
        update, pending = divmod(step, lesson.rule.batch_size)
        at_mark = not pending and update in marked
        if at_mark:
            before, displacement = episodes.moment, episodes.displacement()
        actions, rewards = act_and_step(teacher, episodes)
        returns = returns + rewards
        if not pending:
            sq_dist.append(episodes.sq_distance())
        if at_mark:
            taught = before.probe(episodes.taught[-1])
            chosen = (
                blank if actions is AS_DRAWN else to_numpy(actions).reshape(len(blank), -1)[:, 0]
            )
            record(measure(episodes.moment) | {"actions": chosen})
            record({"difficulty": scoring.sq_gradient(before, taught)[0]})
            record({"usefulness": scoring.project(before, taught, displacement)[0]})
    return Result(
        sq_dist=np.stack([to_numpy(row) for row in sq_dist], axis=1).astype(np.float64),
        returns=to_numpy(returns),
        queries=episodes.queries,
        curve_steps=marks,
        **{name: np.stack(columns, axis=1) for name, columns in curves.items()},
    )
