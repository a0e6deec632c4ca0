"""REINFORCE (thesis §3.1; Williams 1992), with a baseline that makes it work.

One action moves the return by about 0.1%, so variance is everything. Students run in groups that
share a start and a stream of examples, and each is judged against its own group.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imt_agents.make_env import MakeEnv
from imt_agents.protocol import Report
from imt_agents.seeds import RANGE
from imt_agents.teachers.common.learning import GradientLearner
from imt_agents.teachers.reinforce.direction import DirectionPolicy
from imt_agents.teachers.reinforce.mlp import MlpPolicy
from imt_agents.teachers.reinforce.scorer import ScorerPolicy
from imt_agents.teachers.reinforce.shared import SharedPolicy
from imt_agents.teachers.settings import check_settings
from imt_gym import Spec, TeachingError, View
from imt_gym.arrays import Array, namespace, to_numpy
from imt_gym.errors import check_choice, check_count, check_memory, check_number

SCORER_ROOM = 4_000_000
"""Numbers in one student's episode. Beyond them, the default is the MLP."""


@dataclass(frozen=True)
class Settings:
    policy: str = "auto"
    """"direction", "scorer" or "mlp"; docs/teachers.md says which "auto" stands for."""
    updates: int = 48
    """The default budget; each update is one episode of every student."""
    students: int = 128
    group: int = 8
    hidden: int = 32
    learning_rate: float = 0.02
    gamma: float = 1.0
    shaped: bool = False
    """Train on the dense form of the environment's reward."""
    sharpness: float = 10.0
    """The direction policy's inverse temperature, for discrete actions."""
    noise: float = 0.3
    """The standard deviation of exploration, for continuous actions."""

    def __post_init__(self) -> None:
        check_choice("policy", self.policy, ("auto", "direction", "scorer", "mlp"))
        for name, limit in (("updates", 10**6), ("students", 10**6), ("hidden", 4096)):
            check_count(name, getattr(self, name), 1, limit)
        check_count("group", self.group, 2, max(self.students, 2))
        if self.students % self.group:
            raise TeachingError(f"students ({self.students}) must be a multiple of group.")
        check_number("gamma", self.gamma, 0, 1)
        for name in ("learning_rate", "sharpness", "noise"):
            check_number(name, getattr(self, name), 1e-12, 1e6)


class Reinforce(GradientLearner):
    reads_estimate = True

    def __init__(self, spec: Spec, **chosen: Any) -> None:
        lesson, kind = spec.lesson, chosen.get("policy", "auto")
        kind = usual_policy(spec) if kind == "auto" else kind
        check_settings("reinforce", chosen, Settings)
        self.settings = settings = replace(Settings(**chosen), policy=kind)
        kept = spec.steps
        if kind == "scorer":
            kept *= scorer_floats(spec, settings.hidden)
        elif kind == "mlp" and "whole_batch" not in lesson.provides:
            kept *= lesson.columns + 2 * settings.hidden
        check_memory("students", settings.students, lesson.floats_per_student + 4 * kept, "numbers")
        self.policy: DirectionPolicy | MlpPolicy
        if kind == "direction":
            self.policy = DirectionPolicy(spec, settings.hidden, settings.sharpness, settings.noise)
            self.features = ()
        elif kind == "scorer":
            self.policy = ScorerPolicy(spec, settings.hidden)
        elif "whole_batch" in lesson.provides:
            self.policy = SharedPolicy(spec, settings.hidden, settings.noise)
        else:
            spec.require("reinforce's MLP policy", "bounded")
            spaces = spec.observation_space, spec.action_space
            self.policy = MlpPolicy(*spaces, settings.hidden, settings.noise, spec.seed)
        self.default_steps = settings.updates * settings.students * spec.steps
        super().__init__(spec, self.policy, settings.learning_rate)

    def act(self, observations: Array, view: View) -> Array:
        return self.policy.best(observations, view)

    def by_example(self, examples: Array, summary: Array) -> Array:
        """On `Replay`, for `TeacherLoader`."""
        assert isinstance(self.policy, SharedPolicy)
        return self.policy.by_example(examples, summary)

    def learn(self, make_env: MakeEnv, steps: int, report: Report) -> None:
        settings, lesson, start = self.settings, self.spec.lesson, self.steps_done
        reward = lesson.shaped_reward if settings.shaped else lesson.config.reward
        envs = make_env(settings.students, reward=reward)
        per_update = settings.students * lesson.steps
        groups = np.arange(settings.students) // settings.group
        while self.steps_done < start + steps:
            first_group = self.steps_done // (settings.group * lesson.steps)
            seeds = make_env.first_training_seed + (first_group + groups) % RANGE
            observations, _ = envs.reset(seed=seeds)
            rollout, rewards = self.policy.rollout(self.rng()), []
            for _ in range(lesson.steps):
                observations, earned, *_ = envs.step(rollout.sample(observations, envs.view))
                rewards.append(earned)

            table = to_numpy(namespace(earned).stack(rewards))
            loss = rollout.loss(advantages(table, settings.gamma, settings.group))
            length = self.descend(loss, self.steps_done / (start + steps))
            self.steps_done += per_update
            scalars = {"rollout/return": table.sum(0).mean(), "loss": loss.item()}
            report(self.steps_done - start, **scalars, gradient_norm=length)


def usual_policy(spec: Spec) -> str:
    lesson = spec.lesson
    if not lesson.config.features and DirectionPolicy.suits(lesson):
        return "direction"
    wanted = not lesson.provides >= {"weights", "dense"}
    fits = lesson.provides >= {"discrete", "one_example"} and spec.layout.actions.size
    size = spec.steps * scorer_floats(spec, Settings.hidden)
    return "scorer" if wanted and fits and size < SCORER_ROOM else "mlp"


def scorer_floats(spec: Spec, hidden: int) -> int:
    """What the scorer keeps of one student's step."""
    inputs = spec.layout.actions.shape[-1] + len(spec.layout.shared)
    return spec.lesson.capability.option_count * (inputs + 2 * hidden)


def advantages(rewards: Array, gamma: float, group: int) -> Array:
    """Each step's discounted reward-to-go (T, N), less its group's mean, on a common scale."""
    to_go = rewards.astype(np.float64)
    for step in range(len(to_go) - 2, -1, -1):
        to_go[step] += gamma * to_go[step + 1]
    grouped = to_go.reshape(len(to_go), -1, group)
    centred = (grouped - grouped.mean(2, keepdims=True)).reshape(to_go.shape)
    return centred / (centred.std() + 1e-30)
