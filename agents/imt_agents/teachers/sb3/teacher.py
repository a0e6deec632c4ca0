"""Stable-Baselines3's algorithms as teachers. Their tuned settings are in presets.toml."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecEnv

from imt_agents.make_env import MakeEnv
from imt_agents.protocol import Report
from imt_agents.teachers.common import simulation
from imt_agents.teachers.common.shared_policy import SharedRule
from imt_agents.teachers.common.weights import Part, load_weights, save_weights
from imt_agents.teachers.origin import BuiltinTeacher
from imt_agents.teachers.sb3.policies import ScorerDqnPolicy, ScorerPolicy, suits
from imt_agents.teachers.sb3.wrappers import ScaledRewards, ThroughSharedRule
from imt_agents.teachers.settings import check_settings
from imt_gym import Spec, TeachingError, View
from imt_gym.arrays import Array, to_numpy
from imt_gym.env.episodes import Episodes
from imt_gym.env.sb3 import TeachingVecEnv
from imt_gym.errors import check_choice, check_count, check_memory, check_number

ALGORITHMS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "ppo": (PPO, ()),
    "recurrent_ppo": (None, ("one_example",)),
    "a2c": (A2C, ()),
    "dqn": (DQN, ("discrete",)),
    "sac": (SAC, ("continuous",)),
    "td3": (TD3, ("continuous",)),
}
OURS = ("env", "seed", "verbose", "tensorboard_log", "_init_setup_model")


class Sb3(BuiltinTeacher):
    """Settings beyond those named here go to the algorithm's constructor.

    docs/teachers.md explains each.
    """

    reads_estimate = True
    schedules = ("learning_rate", "clip_range", "clip_range_vf")
    takes_code = (*schedules, "policy", "activation_fn", "features_extractor_class")

    def __init__(
        self,
        spec: Spec,
        algorithm: str = "ppo",
        default_steps: int = 1_000_000,
        students: int = 256,
        stagger: bool = True,
        shaped: bool = True,
        reward_scale: float = 1.0,
        anneal: bool = False,
        action_noise: float = 0.0,
        policy: str | type = "mlp",
        coarse: bool = False,
        **arguments: Any,
    ) -> None:
        check_choice("algorithm", algorithm, ALGORITHMS)
        check_count("students", students, 1, 100_000)
        kind, needs = ALGORITHMS[algorithm]
        kind = kind or _recurrent_ppo()
        self.rule = rule = SharedRule(spec) if "whole_batch" in spec.lesson.provides else None
        self.hold = rule.hold if rule else 1
        if rule and not rule.direct:  # its coefficients are continuous, whatever the actions are
            needs = ("one_example",) * ("discrete" in needs)
        spec.require(f"Stable-Baselines3's {algorithm}", "bounded", *needs)
        usual = {  # `train_freq` takes several types, and a schedule may be a function
            name: value
            for name, value in arguments.items()
            if name != "train_freq" and not (name in self.schedules and callable(value))
        }
        defaults = check_settings(algorithm, usual, Sb3, kind, reserved=(*OURS, "policy"))
        for name in arguments.keys() & {"gamma", "gae_lambda", "tau"}:
            check_number(name, arguments[name], 0, 1)
        for name in arguments.keys() & {"n_epochs", "n_steps", "batch_size", "buffer_size"}:
            check_count(name, arguments[name], 1, 10**9)
        if not spec.features:
            raise TeachingError(
                f"{algorithm} reads the observation, so `features` cannot be empty."
            )

        lesson = spec.lesson
        self.spec, self.default_steps, self.steps_done = spec, default_steps, 0
        self.stagger = stagger and not rule
        self.reward = lesson.shaped_reward if shaped else lesson.config.reward
        # A dense reward is about steps × lr × ‖x‖; the presets were tuned where that is 10.
        natural = (
            lesson.steps * lesson.rule.lr * lesson.data.input_scale / lesson.rule.batch_size / 10
        )
        natural = lesson.steps / 10 if rule else natural
        self.reward_scale = reward_scale / natural if shaped else reward_scale
        self.students, self.options = students, {}
        if coarse and "weights" in lesson.provides:  # a hidden student's real rate may be unknown
            rough = simulation.coarse(lesson, steps=100, largest_step=0.6)
            if rough is not lesson:
                self.options = {"lr": rough.rule.lr, "horizon": rough.rule.horizon}
        self.floor = floor = [0.0]
        """The least share of an annealed rate, which SB3 would bring to 0 for the last update."""
        if anneal and not callable(peak := (defaults | arguments)["learning_rate"]):
            arguments["learning_rate"] = lambda share_left: peak * max(share_left, *floor)
        if action_noise:
            size = (rule or spec).action_space.shape or ()
            arguments["action_noise"] = NormalActionNoise(
                np.zeros(size), np.full(size, action_noise)
            )
        if isinstance(arguments.get("train_freq"), list):  # as TOML and JSON give it
            arguments["train_freq"] = tuple(arguments["train_freq"])
        kept = arguments.get("buffer_size", 0) or students * arguments.get("n_steps", 0)
        check_memory(
            "buffer_size, or students × n_steps",
            kept,
            (rule or spec).observation_space.shape[0],
            "observed numbers",
        )
        arguments.setdefault("device", lesson.data.device or "cpu")
        # SB3 reads its spaces from an environment. This one is never stepped; `learn` replaces it.
        idle = TeachingVecEnv(Episodes(lesson.data.tasks, lesson, students))
        network = _policy(policy, kind, spec, arguments)
        try:
            self.model = kind(network, self._wrapped(idle), seed=spec.seed, **arguments)
        except (AssertionError, TypeError, ValueError) as error:
            raise TeachingError(f"{algorithm} refuses these settings: {error}") from error
        self.model.set_logger(Logger(None, []))
        self.memory: Any = None
        """A recurrent policy's state, for each student."""
        self.began: Any = None

    def reset(self, mask: Array) -> None:
        self.memory, self.began = None if mask.all() else self.memory, mask

    def act(self, observations: Array, view: View) -> Array:
        observations, rule = to_numpy(observations), self.rule
        shown = rule.summary(observations) if rule else observations
        chosen, self.memory = self.model.predict(shown, self.memory, self.began, deterministic=True)
        self.began = None
        return rule.actions(observations, chosen) if rule else chosen

    def by_example(self, examples: Array, summary: Array) -> Array:
        """On `Replay`, for `TeacherLoader`."""
        assert self.rule is not None
        chosen, _ = self.model.predict(self.rule.summary_of(examples, summary), deterministic=True)
        return self.rule.applied(examples, chosen)

    def learn(self, make_env: MakeEnv, steps: int, report: Report) -> None:
        envs = make_env.sb3(self.students, reward=self.reward, stagger=self.stagger, **self.options)
        self.model.set_env(self._wrapped(envs))
        seed = np.random.SeedSequence([self.spec.seed, self.steps_done]).generate_state(1)[0]
        self.model.set_random_seed(int(seed))
        self.model.num_timesteps = self.steps_done // self.hold
        rollout = self.students * getattr(self.model, "n_steps", 1) * self.hold
        self.floor[0] = min(rollout / (self.steps_done + steps), 1) / 2
        callback = Reporting(self, report)
        self.model.learn(
            -(-steps // self.hold), callback, log_interval=None, reset_num_timesteps=False
        )
        callback.report()

    def save(self, folder: Path) -> None:
        save_weights(Path(folder), self._parts(), self.steps_done)

    def load(self, folder: Path) -> None:
        self.steps_done = load_weights(Path(folder), self._parts())

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write Stable-Baselines3's own .zip, for `PPO.load` and the like. It is a pickle."""
        self.model.save(path)

    def _wrapped(self, envs: TeachingVecEnv) -> VecEnv:
        return ScaledRewards(
            ThroughSharedRule(envs, self.rule) if self.rule else envs, self.reward_scale
        )

    def _parts(self) -> dict[str, Part]:
        policy = self.model.policy
        parts: dict[str, Part] = {"policy": policy}
        for name, module in policy.named_modules():
            if isinstance(getattr(module, "optimizer", None), torch.optim.Optimizer):
                parts[f"optimizer.{name}"] = module.optimizer
        if getattr(self.model, "ent_coef_optimizer", None):
            holder = torch.nn.Module()
            holder.register_buffer("log", self.model.log_ent_coef.detach())
            parts |= {"entropy": holder, "entropy_optimizer": self.model.ent_coef_optimizer}
        return parts


def _recurrent_ppo() -> Any:
    try:
        from sb3_contrib import RecurrentPPO
    except ImportError:
        raise TeachingError("recurrent_ppo needs sb3-contrib: pip install sb3-contrib") from None
    return RecurrentPPO


def _policy(policy: str | type, kind: Any, spec: Spec, arguments: dict[str, Any]) -> str | type:
    """SB3's `policy` argument. A scorer's layout is added to `arguments`."""
    scorer = {PPO: ScorerPolicy, A2C: ScorerPolicy, DQN: ScorerDqnPolicy}.get(kind)
    own = arguments.get("policy_kwargs") or {}
    if not isinstance(policy, type):
        usual = next(iter(kind.policy_aliases))
        check_choice("policy", policy, ["auto", "mlp", usual, *["scorer"] * bool(scorer)])
        fits = (
            not own
            and "one_example" in spec.lesson.provides
            and suits(spec.layout, spec.action_space)
        )
        if not (scorer and (policy == "scorer" or (policy == "auto" and fits))):
            return str(usual)
        policy = scorer
    if issubclass(policy, ScorerPolicy | ScorerDqnPolicy):
        arguments["policy_kwargs"] = {**own, "layout": spec.layout}
    return policy


class Reporting(BaseCallback):
    """Reports between an update and the next rollout."""

    def __init__(self, teacher: Sb3, report: Report) -> None:
        super().__init__()
        self.teacher, self.send, self.start = teacher, report, teacher.steps_done

    def report(self) -> None:
        self.teacher.steps_done = self.model.num_timesteps * self.teacher.hold
        logged = self.model.logger.name_to_value.items()
        scalars = {tag: float(value) for tag, value in logged if tag.startswith("train/")}
        if self.model.ep_info_buffer:
            scalars["rollout/return"] = np.mean([e["r"] for e in self.model.ep_info_buffer]).item()
        self.send(self.teacher.steps_done - self.start, **scalars)

    def _on_rollout_start(self) -> None:
        self.report()

    def _on_step(self) -> bool:
        return True
