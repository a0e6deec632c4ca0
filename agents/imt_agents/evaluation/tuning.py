"""Plain SGD's best learning rate and decay. A teacher must be worth more than tuning those."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.curves import leads_with_test_scores
from imt_agents.seeds import Purpose, first_seed
from imt_gym import AS_DRAWN
from imt_gym.arrays import to_numpy
from imt_gym.students.optimizers import SCHEDULES

MOST_DOUBLINGS, FASTEST = 16, 1e6
LEVEL = 0.02
"""Returns that differ by less than this share count as level ground."""


def setup_for(teacher: object, setup: EnvSetup) -> EnvSetup:
    """Where `teacher` is scored."""
    return at_best_rate(setup) if getattr(teacher, "at_best_rate", False) else setup


def at_best_rate(setup: EnvSetup) -> EnvSetup:
    """`setup` with the `lr` and `schedule` that give plain training the best return.

    A real classifier is judged by its validation error at the end. No test row is read.
    """
    lesson = setup.lesson
    real = leads_with_test_scores(lesson)
    final = real and "classes" in lesson.provides and len(lesson.data.task.x_val)
    final = final and not lesson.keeps_best_score  # there, it is the time that counts
    trial = setup.vary(features=(), reward="final_error" if final else lesson.objective)
    students = 32 if lesson.provides >= {"linear", "dense"} else 8
    if lesson.student.kind == "module":
        students = 1

    def rate(doublings: float) -> float:
        return min(lesson.rule.lr * 2**doublings, FASTEST)

    @cache
    def worth(schedule: str, doublings: float) -> float:
        episodes = trial.vary(lr=rate(doublings), schedule=schedule).episodes(students)
        episodes.reset(first_seed(Purpose.SELECTION, 0))
        returns = sum(episodes.step(AS_DRAWN) for _ in range(lesson.steps))
        return float(np.nan_to_num(to_numpy(returns).mean(), nan=-np.inf))

    first, *others = dict.fromkeys((lesson.config.schedule, *(["cosine"] if real else SCHEDULES)))
    doublings = _climbed(partial(worth, first), _surveyed(partial(worth, first)), 1)
    best = {first: doublings}
    for schedule in others:
        doublings = best[schedule] = _climbed(partial(worth, schedule), doublings, 1)
    schedule = max(best, key=lambda schedule: worth(schedule, best[schedule]))
    doublings = _climbed(partial(worth, schedule), best[schedule], 0.5)
    return setup.vary(lr=rate(doublings), schedule=schedule)


def _surveyed(worth: Callable[[float], float]) -> float:
    """The best of every second doubling. A rate far too low or too high changes nothing, so the
    search goes on over level ground, and ends only after two rates that are clearly worse.
    """
    best = 0
    for way in (2, -2):
        worse = 0
        for place in range(way, way * (MOST_DOUBLINGS // 2 + 1), way):
            if worth(place) > worth(best):
                best, worse = place, 0
            worse += worth(place) < worth(best) - LEVEL * abs(worth(best))
            if worse == 2:
                break
        if worth(best) > worth(0) + LEVEL * abs(worth(0)):
            break
    return best


def _climbed(worth: Callable[[float], float], place: float, stride: float) -> float:
    for way in (stride, -stride):
        while abs(place + way) <= MOST_DOUBLINGS and worth(place + way) > worth(place):
            place += way
    return place
