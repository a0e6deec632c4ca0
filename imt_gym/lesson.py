"""A lesson: a bank of tasks and a config, compiled to the constants that the step reads."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from imt_gym import observations
from imt_gym.arrays import Array, lazy, namespace, to_numpy
from imt_gym.bank import Bank
from imt_gym.capabilities import CAPABILITIES, Capability
from imt_gym.classroom import State
from imt_gym.config import Config
from imt_gym.needs import KNOWLEDGE, require
from imt_gym.rewards import REWARDS
from imt_gym.students import Mlp
from imt_gym.students.optimizers import OPTIMIZERS, SCHEDULES
from imt_gym.students.strategies import Screening, Skipping
from imt_gym.task import Task

WEIGHT_LIMITS = {"float64": 1e12, "float32": 1e3}
"""A student that is driven to diverge stops here, so that every value stays finite."""


class Lesson(Bank):
    """Immutable. Where `knowledge` hides w*, a lesson does not hold it, so nothing can leak it."""

    def __init__(self, tasks: tuple[Task, ...], config: Config) -> None:
        if "target" not in KNOWLEDGE[config.knowledge]:
            tasks = tuple(dataclasses.replace(t, w_star=0 * t.w0, notes=()) for t in tasks)
        validates = config.reward.startswith("validation")
        super().__init__(tasks, config.device, config.validate_on if validates else None)
        self.config, task = config, self.task
        self.loss, self.l2 = task.student.loss, task.l2
        self.horizon = int(config.horizon or task.horizon)
        self.batch_size = int(config.batch_size or task.batch_size)
        self.steps = self.horizon * self.batch_size
        self.optimizer = OPTIMIZERS[config.optimizer](config.momentum)
        self.plain = config.optimizer == "sgd" and self.batch_size == 1
        self.weight_limit = WEIGHT_LIMITS[self.student.dtype]
        self._set_rates()

        self.provides = self._provisions()
        capability = CAPABILITIES[config.capability]
        self.require(config.capability, *capability.needs)
        self.capability: Capability = capability(self, **config.capability_options)
        self.provides |= self.capability.provides
        self.strategies = self._strategies()
        self.lens = self._lens()

        self.reward = REWARDS[config.reward]
        self.require(f"reward={config.reward!r}", *self.reward.needs)
        chosen = config.features
        self.features = observations.default_features(self) if chosen is None else chosen
        for name in self.features:
            self.require(f"The feature {name!r}", *observations.FEATURES[name].needs)
        self.observers = [observations.FEATURES[name].compute for name in self.features]

        # Bounded labels and inputs bound a linear classifier's steps; it needs no guard.
        safe = self.provides >= {"linear", "classes", "bounded"} and self.lr * self.l2 < 1
        self.may_diverge = not safe

    def vary(self, **options: Any) -> "Lesson":
        """The same lesson with some options changed: `lesson.vary(device="cpu")` runs on torch."""
        return Lesson(self.tasks, dataclasses.replace(self.config, **options))

    def option(self, name: str) -> Any:
        """The value in effect of one of the environment's options; None if it is the default."""
        if name in ("lr", "horizon", "batch_size", "features"):
            return getattr(self, name)
        return getattr(self.config, name, self.config.capability_options.get(name))

    def require(self, who: str, *needs: str) -> None:
        require(who, needs, self.provides)

    def start(self, weights: Array, task: Array) -> State:
        """Students at step 0 with these weights (P, N), on these tasks (N,)."""
        zeros = namespace(weights).zeros_like
        slots = tuple(zeros(weights) for _ in range(self.optimizer.slots))
        pending = zeros(weights) if self.batch_size > 1 else None
        return State(weights, zeros(task), task, slots, pending)

    # Spaces and scales

    @lazy
    def widths(self) -> dict[str, int]:
        draws = self.capability.draws
        return {
            "one": 1,
            "weights": self.student.size,
            "options": self.capability.option_count,
            "draws": draws,
            "inputs": draws * self.as_teacher_sees.x.shape[1],
            "labels": draws * self.loss.outputs,
        }

    @lazy
    def feature_names(self) -> tuple[str, ...]:
        names: list[str] = []
        for name in self.features:
            width = observations.FEATURES[name].width
            columns = range(self.widths[width])
            names += [name] if width == "one" else [f"{name}[{i}]" for i in columns]
        return tuple(names)

    @property
    def columns(self) -> int:
        return sum(self.widths[observations.FEATURES[name].width] for name in self.features)

    def observation_space(self) -> spaces.Box:
        return spaces.Box(-observations.LIMIT, observations.LIMIT, (self.columns,), np.float32)

    @property
    def floats_per_student(self) -> int:
        """Roughly the largest arrays that a step makes, for sizing a class to the memory."""
        weights = self.student.size * (1 + self.optimizer.slots)
        drawn = self.capability.draws * int(self.x.shape[1])
        outputs = self.capability.option_count + len(self.task.x_val) * self.validates
        return weights + drawn + outputs * self.loss.outputs + self.columns

    @lazy
    def weight_scale(self) -> float:
        return self.task.init_std

    @lazy
    def input_scale(self) -> float:
        return float(np.mean([task.x_rms for task in self.tasks]))

    @lazy
    def gradient_scale(self) -> float:
        return float(self.label_scale * np.sqrt(self.x.shape[1] * self.input_scale**2 + 1) * 1.5)

    @lazy
    def neutral_label(self) -> float:
        """Each entry of the uniform label; zero for regression."""
        return 1 / self.loss.classes if self.loss.classes else 0.0

    @lazy
    def label_scale(self) -> float:
        return 0.5 if self.loss.classes else float(self.task.y_train.std()) or 1.0

    @lazy
    def as_teacher_sees(self) -> "Lesson":
        """The lesson in the teacher's own features z, with its own optimum v* (thesis §4.2)."""
        if self.lens is None:
            return self
        from imt_gym.datasets.lens import seen_through

        config = dataclasses.replace(self.config, teacher_features="same")
        return Lesson((seen_through(self.task, self.lens),), config)

    # Construction

    def _set_rates(self) -> None:
        lrs = [float(self.config.lr or task.lr) for task in self.tasks]
        self.lr = lrs[0]
        self.lrs = self.array(lrs) if len(set(lrs)) > 1 else None
        self.schedule = None
        if self.config.schedule != "constant":
            # Two spare entries: an ended student is still observed, and stepped once unseen.
            updates = np.arange(self.horizon + 2.0).clip(max=self.horizon - 1)
            self.schedule = self.array(SCHEDULES[self.config.schedule](updates, self.horizon))

    def _provisions(self) -> set[str]:
        facts = {
            "validation": self.validates,
            "classes": self.loss.classes > 0,
            "linear": self.linear,
            "mlp": isinstance(self.student, Mlp),
            "one_output": self.loss.outputs == 1,
            "least_squares": self.student.kind == "least_squares",
            "plain": self.plain,
            "one_task": len(self.tasks) == 1,
            "real_answers": self.config.answers == "real",
            "same_features": self.config.teacher_features == "same",
            "numpy": self.device is None,
        }
        return KNOWLEDGE[self.config.knowledge] | {name for name, holds in facts.items() if holds}

    def _strategies(self) -> list[Skipping | Screening]:
        config = self.config
        strategies: list[Skipping | Screening] = [Skipping(*config.skip)] if config.skip else []
        if config.screen:
            self.require("screen", "one_task")
            x, y = to_numpy(self.x), to_numpy(self.y)
            strategies.append(Screening(x, y, config.screen, self.device))
        return strategies

    def _lens(self) -> Array | None:
        if self.config.teacher_features == "same":
            return None
        from imt_gym.datasets.lens import make_lens

        self.require("teacher_features", "linear", "one_task")
        return make_lens(self.config.teacher_features, self.x.shape[1])
