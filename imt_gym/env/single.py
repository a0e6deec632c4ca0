"""One student, as a `gymnasium.Env`."""

from typing import Any

import gymnasium as gym
import numpy as np

from imt_gym.arrays import to_numpy
from imt_gym.batch import Batch
from imt_gym.classroom import AS_DRAWN
from imt_gym.env.base import METADATA, BaseEnv
from imt_gym.env.episodes import Episodes
from imt_gym.errors import TeachingError
from imt_gym.observations import observation_space
from imt_gym.torch_modes import outside_callers_modes


class TeachingEnv(BaseEnv, gym.Env[np.ndarray, Any]):
    """The episode terminates when the teaching budget is used up, and never earlier."""

    metadata = METADATA

    @outside_callers_modes
    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._open(Episodes.from_options(1, None, **options), render_mode)
        self.observation_space = observation_space(self.episodes.lesson)
        self.action_space = self.episodes.lesson.capability.space()

    @outside_callers_modes
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self.episodes.reset(seed, options=options)
        self.episodes.taught.clear()
        super().reset(seed=None if seed is None else int(seed))
        return self._observation(), {}

    @outside_callers_modes
    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        episodes = self.episodes
        if episodes.any_ended:
            raise TeachingError("The episode has ended, or has not begun. Call reset().")
        actions = action if action is AS_DRAWN else episodes.check_actions.one(action)
        reward = self._step(actions).item()
        ended = episodes.any_ended
        final: dict[str, np.ndarray] = episodes.final_info() if ended else {}
        info = {key: value.item() for key, value in final.items()}
        return self._observation(), reward, ended, False, info

    def render(self) -> Any:
        return self._frames()[0] if self.render_mode else None

    @property
    def weights(self) -> np.ndarray:
        return super().weights[0]

    @property
    def buffers(self) -> dict[str, np.ndarray]:
        return {name: values[0] for name, values in super().buffers.items()}

    @property
    def last_batch(self) -> Batch:
        return Batch(*(np.asarray(part)[0] for part in super().last_batch))

    def _observation(self) -> np.ndarray:
        return to_numpy(self.episodes.observe())[0]
