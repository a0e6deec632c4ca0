"""Every environment id, from one table."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from imt_gym.capabilities import CAPABILITIES
from imt_gym.errors import TeachingError, suggestion

if TYPE_CHECKING:
    from imt_gym.env.sb3 import TeachingVecEnv

SPECIAL = ("Perturb", "Curate", "Temperature", "ClassWeight", "Augment", "Replay")
GENERAL = tuple(name for name in CAPABILITIES if name not in SPECIAL)
BATCHED = (*(name for name in GENERAL if CAPABILITIES[name].batches), "Curate", "Replay")
ADAM = {"whole_batch": True, "optimizer": "adam", "schedule": "cosine", "warmup": 0.05}
NOISY = tuple(name for name in BATCHED if name != "Distill"), ADAM | {"knowledge": "hidden_target"}

PAIRS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "Moons": (GENERAL, {}),
    "MoonsShort": (GENERAL, {}),
    "Mnist35": (GENERAL, {}),
    "Diabetes": (tuple(name for name in GENERAL if name != "Smoothing"), {}),
    "Digits": (GENERAL, {}),
    "NoisyDigits": (
        ("Filter", "Reweight", "Select", "Temperature"),
        {"knowledge": "hidden_target"},
    ),
    "RareNines": (
        ("Reweight", "Select", "ClassWeight"),
        {"knowledge": "hidden_target", "whole_batch": True},
    ),
    "Mnist35Pixels": (("InputSynthesis",), {}),
    "MnistMlp": ((*GENERAL, "Perturb"), {}),
    "Lessard": (
        ("JointSynthesis",),
        {"constraint": "ball", "radius": 1.0, "label_radius": 1.0, "reward": "final"},
    ),
    "MoonsFamily": (GENERAL, {"init": "random"}),
    "Clusters": NOISY,
    "MnistCnn": (BATCHED, ADAM),
    "FashionCnn": ((*BATCHED, "Temperature", "Augment"), ADAM),
    "NoisyFashionCnn": NOISY,
}
"""For each built-in task, the capabilities that make sense on it, and its default options."""
OWN_OPTIONS = {"Reweight-RareNines": {"continuous": True, "max_weight": 32.0}}

ENVIRONMENTS: dict[str, dict[str, Any]] = {
    **{f"IMT/{capability}-v0": {"capability": capability} for capability in CAPABILITIES},
    **{
        f"IMT/{capability}-{task}-v0": {"capability": capability, "task": task, **options}
        | OWN_OPTIONS.get(f"{capability}-{task}", {})
        for task, (capabilities, options) in PAIRS.items()
        for capability in capabilities
    },
}


def register() -> None:
    for env_id, options in ENVIRONMENTS.items():
        gym.register(
            env_id,
            entry_point="imt_gym.env:TeachingEnv",
            vector_entry_point="imt_gym.env.vector:TeachingVectorEnv",
            kwargs=dict(options),
            # The environment checks all this itself. A wrapper would silently take `env.lr = 1`.
            order_enforce=False,
            disable_env_checker=True,
        )


def options_of(env_id: str) -> dict[str, Any]:
    """The options that an id stands for."""
    return dict(_spec_of(env_id).kwargs)


def _spec_of(env_id: str) -> EnvSpec:
    """Ids that users register on our entry point work too."""
    spec = gym.registry.get(str(env_id).removeprefix("imt_gym:"))
    if spec is None or "capability" not in spec.kwargs:
        hint = suggestion(env_id, ENVIRONMENTS)
        raise TeachingError(f"Unknown environment {env_id!r}.{hint} `imt-gym list` shows them all.")
    return spec


def make_sb3_env(
    env_id: str,
    num_envs: int = 1,
    *,
    stagger: bool = False,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    **options: Any,
) -> TeachingVecEnv:
    """The environment as a Stable-Baselines3 `VecEnv`.

    Args:
        env_id: An id from `imt-gym list`, or one that you registered.
        num_envs: How many students.
        stagger: Cut each first episode short, so that a rollout holds students of every age.
        max_episode_steps: A cap on episodes, besides the horizon. By default the id's own.
        render_mode: None or "rgb_array".
        options: As for `gym.make`.
    """
    from imt_gym.env.episodes import Episodes
    from imt_gym.env.sb3 import TeachingVecEnv

    if max_episode_steps is None:
        max_episode_steps = _spec_of(env_id).max_episode_steps
    episodes = Episodes.from_options(num_envs, max_episode_steps, **options_of(env_id) | options)
    return TeachingVecEnv(episodes, stagger, render_mode)
