"""Telling the user at once how long a long job will take."""

import sys
import time

from imt_agents.env_setup import EnvSetup
from imt_agents.protocol import Learner, Teacher, next_actions
from imt_agents.teachers.greedy.teacher import Greedy
from imt_agents.teachers.origin import BuiltinTeacher
from imt_gym import AS_DRAWN

WORTH_SAYING = 60.0
TRIAL_SECONDS, TRIAL_STEPS = 0.2, 8


def seconds_per_step(teacher: Teacher, setup: EnvSetup, students: int) -> float:
    """For one student, from a few steps of this many. It does not count a learner's own updates.

    Only teachers that are known to keep no state are asked to act, since that could change a score.
    """
    stateless = isinstance(teacher, BuiltinTeacher) and isinstance(teacher, Learner | Greedy)
    episodes, times = setup.episodes(students), list[float]()
    episodes.reset(0)
    while len(times) < min(TRIAL_STEPS, setup.lesson.steps) and sum(times[1:]) < TRIAL_SECONDS:
        start = time.perf_counter()
        if not stateless:
            episodes.observe()
        episodes.step(next_actions(teacher, episodes) if stateless else AS_DRAWN)
        times.append(time.perf_counter() - start)
    return sorted(times)[(len(times) - 1) // 2] / students


def announce(job: str, seconds: float, shorter: str) -> None:
    if seconds > WORTH_SAYING:
        span = f"{seconds / 3600:.1f} hours" if seconds > 7200 else f"{seconds / 60:.1f} minutes"
        print(f"{job} will take roughly {span}. {shorter}", file=sys.stderr, flush=True)
