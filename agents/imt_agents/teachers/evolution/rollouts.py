"""One job of a generation. It runs in a worker process, and loads no torch unless a task does."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from imt_agents.teachers.evolution import policy
from imt_gym import Task
from imt_gym.arrays import to_numpy
from imt_gym.classroom import Lesson
from imt_gym.config import Config
from imt_gym.datasets import load_tasks
from imt_gym.env.episodes import Episodes
from imt_gym.lessons import make_lesson

Source = Callable[[Config, np.random.Generator], Lesson] | tuple[Task, ...] | tuple[str, ...]
"""A function that draws a lesson, the environment's own tasks, or names to draw one of."""


def paired_returns(
    source: Source,
    config: Config,
    centre: np.ndarray,
    shifts: np.ndarray,
    hidden: int,
    seeds: np.ndarray,
) -> np.ndarray:
    """The returns (pairs, 2) of the policies centre ± shift. A pair shares its seed."""
    rng = np.random.default_rng(seeds[0])
    if callable(source):
        lesson = source(config, rng)
    else:
        own = isinstance(source[0], Task)
        lesson = make_lesson(
            load_tasks(source if own else source[rng.integers(len(source))]), config
        )
    weights = np.stack([centre + shifts, centre - shifts], 1).reshape(-1, len(centre))
    episodes, total = Episodes(lesson.data.tasks, lesson, len(weights)), np.zeros(len(weights))
    with threadpool_limits(1):  # so that sums do not depend on the number of cores
        episodes.reset(seeds.repeat(2))
        for _ in range(lesson.steps):
            total += to_numpy(
                episodes.step(policy.actions(weights, hidden, lesson, episodes.observe()))
            )
    return total.reshape(-1, 2)
