"""What stands between a Stable-Baselines3 agent and the students that it trains on."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from imt_agents.teachers.common.shared_policy import SharedRule
from imt_gym.env.sb3 import TeachingVecEnv

GROUP = 8


class ScaledRewards(VecEnvWrapper):
    def __init__(self, venv: VecEnv, scale: float) -> None:
        super().__init__(venv)
        self.scale = scale

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, rewards * self.scale, dones, infos


class ThroughSharedRule(VecEnvWrapper):
    """One step holds a `SharedRule` for its span.

    Students come in groups that share a task, a start and their examples. A reward is less its
    group's mean: tasks differ far more than teachers do, and a critic cannot see which it is on.
    """

    def __init__(self, venv: TeachingVecEnv, rule: SharedRule) -> None:
        super().__init__(venv, rule.observation_space, rule.action_space)
        self.students: Any = venv
        self.rule, self.groups, self.episodes = (
            rule,
            np.arange(venv.num_envs) // GROUP,
            venv.episodes,
        )

    def reset(self) -> Any:
        self.episodes.seeds[:] = self.episodes.seeds[0] + self.groups
        self.venv._reset_seeds()  # they would break up the groups
        self.observations = self.students.reset()
        return self.rule.summary(self.observations)

    def step_async(self, actions: np.ndarray) -> None:
        self.chosen = actions

    def step_wait(self) -> Any:
        total = np.zeros(self.num_envs, np.float32)
        for _ in range(self.rule.hold):
            self.observations, rewards, dones, infos = self.students.step(
                self.rule.actions(self.observations, self.chosen)
            )
            total += rewards
            if dones.any():
                for info in infos:
                    info["terminal_observation"] = self.rule.summary(
                        info["terminal_observation"][None]
                    )[0]
                break
        sizes = np.bincount(self.groups)
        means = np.bincount(self.groups, total) / sizes * (sizes > 1)
        return (
            self.rule.summary(self.observations),
            total - means[self.groups].astype(np.float32),
            dones,
            infos,
        )
