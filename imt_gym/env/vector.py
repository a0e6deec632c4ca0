"""N students, as a native Gymnasium vector environment."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from imt_gym.arrays import Array, to_numpy
from imt_gym.env.base import METADATA, BaseEnv
from imt_gym.env.episodes import Episodes, Seeds
from imt_gym.errors import TeachingError, check_choice
from imt_gym.observations import observation_space, observe
from imt_gym.torch_modes import outside_callers_modes


class TeachingVectorEnv(BaseEnv, VectorEnv[Array, Array, Array]):
    """It behaves as `SyncVectorEnv` does over `TeachingEnv`s. With `device` it returns tensors."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    @outside_callers_modes
    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            check_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self._open(Episodes.from_options(num_envs, max_episode_steps, **options), render_mode)
        self.num_envs, self._no = num_envs, np.zeros(num_envs, bool)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = observation_space(self.episodes.lesson)
        self.single_action_space = self.episodes.lesson.capability.space()
        self.action_space = batch_space(self.single_action_space, num_envs)

    @cached_property
    def observation_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        # Its bounds are as large as several observations, and most learners never read them.
        return batch_space(self.single_observation_space, self.num_envs)

    @outside_callers_modes
    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        options = dict(options or {})
        mask = options.pop("reset_mask", None)
        if mask is not None:
            mask = to_numpy(mask)
            if mask.dtype != bool or mask.shape != (self.num_envs,) or not mask.any():
                raise TeachingError(f"reset_mask must be {self.num_envs} booleans, not all False.")
        self.episodes.reset(seed, mask, options)
        if mask is None:
            self.episodes.taught.clear()
        if isinstance(seed, int):
            super().reset(seed=seed)
        return self.episodes.observe(), {}

    @outside_callers_modes
    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        episodes = self.episodes
        waiting = self._waiting() if episodes.any_ended else None
        rewards = self._step(actions) if self.render_mode else episodes.step(actions)
        if waiting is not None:  # their actions were taken in vain: this step only resets them
            episodes.reset(mask=waiting)
            rewards[self._out(waiting)] = 0.0
        if episodes.any_ended:
            return self._end(rewards)
        if isinstance(rewards, np.ndarray):
            return observe(episodes.moment), rewards, self._no.copy(), self._no.copy(), {}
        no = rewards.new_zeros(self.num_envs).bool()
        return observe(episodes.moment), rewards, no, no.clone(), {}

    def render(self) -> Any:
        """Frames of the first 16 students."""
        return tuple(self._frames()) if self.render_mode else None

    def _waiting(self) -> Array:
        """The students whose episodes ended on the step before."""
        self.episodes.moment  # noqa: B018  (raises before the first reset)
        if self.autoreset_mode is AutoresetMode.DISABLED:
            raise TeachingError("Some episodes have ended. Reset them with options['reset_mask'].")
        return np.logical_or(*self.episodes.endings())

    def _end(self, rewards: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        episodes = self.episodes
        terminated, truncated = episodes.endings()
        ended, observations = terminated | truncated, episodes.observe()
        info: dict[str, Any] = {}
        if terminated.any():
            for key, values in episodes.final_info().items():
                info |= {key: np.where(terminated, values, 0.0), f"_{key}": terminated.copy()}
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            final = np.full(self.num_envs, None, object)
            for student in np.flatnonzero(ended):
                final[student] = observations[student]
            info = {"final_obs": final, "final_info": info}
            info |= {f"_{key}": ended.copy() for key in info}
            episodes.reset(mask=ended)
            observations = episodes.observe()
        return observations, rewards, self._out(terminated), self._out(truncated), info

    def _out(self, flags: Array) -> Array:
        return self.episodes.lesson.data.move(flags)
