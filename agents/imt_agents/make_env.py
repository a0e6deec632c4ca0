"""The `make_env` that a learner is given."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_agents.seeds import Purpose, first_seed
from imt_gym import TeachingError, make_sb3_env
from imt_gym.env.episodes import Episodes
from imt_gym.env.vector import TeachingVectorEnv

if TYPE_CHECKING:
    from imt_gym.env.sb3 import TeachingVecEnv

FIXED = {"knowledge", "answers", "teacher_features", "queries", "assumed_lr", "assumed_optimizer"}


class MakeEnv:
    """Makes environments to train on. A hidden target is not in them at all.

    Unless `reset` is given a seed, they draw training episodes that this run has not yet seen.
    """

    def __init__(
        self, setup: EnvSetup, steps_done: int = 0, count: Callable[[int], None] | None = None
    ) -> None:
        """`count` is told of each step, as a number of students, before it is taken."""
        self._count = count
        self.first_training_seed = first_seed(Purpose.TRAINING, setup.seed)
        self._env_id, self._steps_done = setup.env_id, steps_done
        self._options = setup.options | {"task": setup.lesson.data.tasks}

    def __call__(self, num_envs: int, **options: Any) -> TeachingVectorEnv:
        envs = TeachingVectorEnv(num_envs, **self._with(options))
        self._prepare(envs.episodes)
        return envs

    def sb3(self, num_envs: int, **options: Any) -> TeachingVecEnv:
        """The same as a Stable-Baselines3 `VecEnv`."""
        envs = make_sb3_env(self._env_id, num_envs, **self._with(options))
        self._prepare(envs.episodes)
        return envs

    def _with(self, options: dict[str, Any]) -> dict[str, Any]:
        for name in options.keys() & FIXED:
            raise TeachingError(f"A learner cannot change {name}. Set it for the whole run.")
        return self._options | options

    def _prepare(self, episodes: Episodes) -> None:
        episodes.seeds[:] = self.first_training_seed + np.arange(episodes.students)
        episodes.episode += self._steps_done
        episodes.on_step = self._count
