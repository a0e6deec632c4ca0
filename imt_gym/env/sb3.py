"""N students, as a native Stable-Baselines3 `VecEnv`."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from imt_gym.arrays import to_numpy
from imt_gym.env.base import BaseEnv
from imt_gym.env.episodes import Episodes
from imt_gym.errors import TeachingError
from imt_gym.observations import observation_space
from imt_gym.torch_modes import outside_callers_modes


class TeachingVecEnv(BaseEnv, VecEnv):
    """It monitors its own episodes, so it needs no `VecMonitor`.

    `stagger` cuts each student's first episode off at a different step, so that a short rollout
    holds students of every age. Those episodes are not reported. It is for training only.
    """

    def __init__(
        self, episodes: Episodes, stagger: bool = False, render_mode: str | None = None
    ) -> None:
        self._open(episodes, render_mode)
        lesson, num_envs = episodes.lesson, episodes.students
        super().__init__(num_envs, observation_space(lesson), lesson.capability.space())
        self.stagger = stagger
        self._returns = np.zeros(num_envs)
        self._shortened = np.zeros(num_envs, bool)
        self._opened = time.time()

    @outside_callers_modes
    def reset(self) -> np.ndarray:
        episodes, everyone = self.episodes, np.arange(self.num_envs)
        episodes.reset(self._seeds, options=self._merged_options())
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = 0
        if self.stagger:
            full = episodes.next_end - episodes.clock
            lengths = -(-full * (everyone + 1) // self.num_envs)
            episodes.end_after(lengths, everyone)
            self._shortened = lengths < full
        return self._observations()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    @outside_callers_modes
    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        episodes = self.episodes
        rewards = to_numpy(self._step(self._actions))
        self._returns += rewards
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        dones = self._end(infos) if episodes.any_ended else np.zeros(self.num_envs, bool)
        return self._observations(), rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        """There is nothing to release."""

    def get_images(self) -> list[np.ndarray]:
        return self._frames()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value, chosen = getattr(self, attr_name), self._get_indices(indices)
        if attr_name == "last_batch":
            return [type(value)(*(part[i] for part in value)) for i in chosen]
        return [value[i] if attr_name == "weights" else value for i in chosen]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"Options are frozen. Pass {attr_name} to make_sb3_env instead.")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name != "render":
            raise AttributeError(f"Students are not separate environments with {method_name}().")
        frames = self._frames()
        return [frames[i] for i in self._get_indices(indices) if i < len(frames)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def _observations(self) -> np.ndarray:
        return np.ascontiguousarray(to_numpy(self.episodes.observe()))

    def _end(self, infos: list[dict[str, Any]]) -> np.ndarray:
        episodes = self.episodes
        terminated, truncated = episodes.endings()
        dones, last, final = terminated | truncated, self._observations(), episodes.final_info()
        for i in np.flatnonzero(dones):
            infos[i]["terminal_observation"] = last[i].copy()
            infos[i]["TimeLimit.truncated"] = not terminated[i]
            if terminated[i]:
                infos[i] |= {key: values[i].item() for key, values in final.items()}
            if not self._shortened[i]:
                length, elapsed = (
                    int(episodes.clock - episodes.began[i]),
                    time.time() - self._opened,
                )
                infos[i]["episode"] = {"r": self._returns[i].item(), "l": length, "t": elapsed}
        self._returns[dones], self._shortened[dones] = 0, False
        episodes.reset(mask=dones)
        return dones

    def _merged_options(self) -> dict[str, Any]:
        """SB3's options, one dict for each student, as one dict of stacked values."""
        names = self._options[0].keys()
        if any(options.keys() != names for options in self._options):
            raise TeachingError("set_options must give every student the same option names.")
        return {name: np.array([options[name] for options in self._options]) for name in names}
