"""A Stable-Baselines3 model, or anything with its `predict`, as a teacher."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from imt_gym import Spec, TeachingError, View
from imt_gym.arrays import to_numpy


class Predicts(Protocol):
    def predict(self, observation: np.ndarray, *, deterministic: bool) -> tuple[Any, Any]: ...


class Predictor:
    """It shows the model observations as its training environment's wrappers did."""

    def __init__(self, model: Any, spec: Spec) -> None:
        if not hasattr(model, "predict"):
            raise TeachingError(f"{model!r} is no teacher: it has neither act nor predict.")
        self.model = model
        self.reset(np.ones(1, bool))
        shown = self._shown(np.zeros((1, *spec.observation_space.shape), np.float32))[0]
        wanted = getattr(getattr(model, "observation_space", None), "shape", shown.shape)
        actions = getattr(model, "action_space", spec.action_space)
        if (wanted, actions) != (shown.shape, spec.action_space):
            raise TeachingError(
                f"The model was trained for another environment, observing shape {wanted} "
                f"and acting in {actions}; here they are {shown.shape} and {spec.action_space}. "
                "Pass the id and env_kwargs of its training, and load it with its wrapped env."
            )

    def reset(self, mask: np.ndarray) -> None:
        self.memory: dict[str, Any] = {}
        self.wrappers = _wrappers(self.model) if hasattr(self.model, "get_env") else []

    def act(self, observations: np.ndarray, view: View) -> np.ndarray:
        shown = self._shown(to_numpy(observations))
        actions, state = self.model.predict(shown, deterministic=True, **self.memory)
        self.memory = {} if state is None else {"state": state}
        return actions

    def _shown(self, observations: np.ndarray) -> np.ndarray:
        for wrapper in self.wrappers:
            observations = wrapper(observations)
        return observations


class FrameStack:
    """As `VecFrameStack`: the newest frame last, and zeros before the first."""

    def __init__(self, frames: int) -> None:
        self.frames = frames
        self.seen: list[np.ndarray] = []

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        self.seen = [*(self.seen[1:] or [0 * observations] * (self.frames - 1)), observations]
        return np.concatenate(self.seen, axis=-1)


def _wrappers(model: Any) -> list[Callable[[np.ndarray], np.ndarray]]:
    """What the model's environment does to observations, innermost first, and frozen."""
    from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

    env, found = model.get_env(), list[Callable[[np.ndarray], Any]]()
    unscaled = model._last_original_obs  # saved with the model, if it was trained normalised
    normalised = unscaled is not None and not np.array_equal(unscaled, model._last_obs)
    if normalised and model.get_vec_normalize_env() is None:
        raise TeachingError(
            "The model was trained under VecNormalize, and lacks its statistics. Load it with "
            "env=VecNormalize.load(path, venv)."
        )
    while isinstance(env, VecEnvWrapper):
        if isinstance(env, VecNormalize):
            found.append(env.normalize_obs)
        elif isinstance(env, VecFrameStack):
            found.append(FrameStack(env.stacked_obs.n_stack))
        env = env.venv
    if (
        env is not None
        and not hasattr(env, "envs")
        and env.env_is_wrapped(gym.ObservationWrapper)[0]
    ):
        raise TeachingError(
            "The model's observation wrappers are in other processes. Give it the same "
            "environment in a DummyVecEnv: model.set_env(...)."
        )
    inner = getattr(env, "envs", [None])[0]
    while isinstance(inner, gym.Wrapper):
        if isinstance(inner, gym.ObservationWrapper):
            frozen: Any = copy.copy(inner)
            frozen.update_running_mean = False
            found.append(lambda rows, one=frozen.observation: np.stack([*map(one, rows)]))  # type: ignore[misc]
        inner = inner.env
    return found[::-1]
