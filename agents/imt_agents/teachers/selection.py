"""Published rules for choosing a network's examples. Each reads the student's outputs alone."""

import dataclasses
from typing import Any

import numpy as np

from imt_agents.teachers.heuristics import Heuristic
from imt_gym import AS_DRAWN, Spec, TeachingError, View
from imt_gym.arrays import Array
from imt_gym.classroom import Lesson
from imt_gym.classroom.history import gumbel
from imt_gym.classroom.probe import probe
from imt_gym.env.episodes import Episodes
from imt_gym.errors import check_count, check_number
from imt_gym.lessons import make_lesson


class RhoLoss(Heuristic):
    """Mindermann et al. 2022: the highest of the student's loss less a reference's.

    The reference is the target or, where that is hidden, a copy of the student that is first
    trained on the validation split for `proxy_updates` updates.
    """

    capabilities = ("Select",)
    needs = ("numpy", "weights")

    def __init__(self, spec: Spec, proxy_updates: int = 1500) -> None:
        super().__init__(spec)
        check_count("proxy_updates", proxy_updates, 1, 10**6)
        self.proxy_updates, self.told = proxy_updates, "target" in spec.lesson.provides
        self.proxy_losses: dict[int, Array] = {}
        if "whole_pool" in spec.lesson.provides:
            raise TeachingError("rho_loss scores candidates that are drawn. Give their number.")
        if not self.told:
            spec.require("Without the target, rho_loss", "validation")

    def act(self, observations: Array, view: View) -> Array:
        if self.told:
            return self.choose(view.feature("loss") - view.feature("target_loss"))
        tasks = view.core.task.tolist()
        for task in set(tasks) - self.proxy_losses.keys():
            self.proxy_losses[task] = self._train_proxy(self.spec.lesson, task)
        known = [self.proxy_losses[task][rows] for task, rows in zip(tasks, view.rows, strict=True)]
        return self.choose(view.feature("loss") - np.stack(known))

    def _train_proxy(self, lesson: Lesson, index: int) -> Array:
        """Its loss on each row of the pool."""
        task = lesson.data.tasks[index]
        clean = dataclasses.replace(
            task, x_train=task.x_val, y_train=task.y_val, held_out=np.zeros(0)
        )
        updates = min(self.proxy_updates, lesson.rule.horizon)
        options: dict[str, Any] = {"capability": "Filter", "capability_options": {}, "features": ()}
        config = dataclasses.replace(
            lesson.config, horizon=updates, validate_every=updates, **options
        )
        proxy = Episodes((clean,), make_lesson((clean,), config), 1)
        proxy.reset(self.spec.seed)
        for _ in range(proxy.lesson.steps):
            proxy.advance(AS_DRAWN)
        pool = lesson.data.pool(np.array([index]))
        outputs = probe(lesson.student, proxy.moment.state, pool).forward.outputs
        return lesson.loss.value(outputs, pool.y)[:, 0]


class SelectiveBackprop(Heuristic):
    """Jiang et al. 2019: a candidate's chance goes with its loss's percentile to this `power`."""

    capabilities = ("Select",)
    needs = ("numpy", "weights")

    def __init__(self, spec: Spec, power: float = 2.0) -> None:
        super().__init__(spec)
        check_number("power", power, 0, 1000)
        self.power = power

    def act(self, observations: Array, view: View) -> Array:
        whole_pool = "whole_pool" in self.spec.lesson.provides
        losses = view.feature("output_difficulty" if whole_pool else "loss")
        ranks = losses.argsort(1).argsort(1) + 1
        return self.choose(self.power * np.log(ranks) + gumbel(self.rng.random(ranks.shape)))


class InfoBatch(Heuristic):
    """Qin et al. 2024: drop half of the rows whose last loss was below the mean, double the rest.

    The last `whole` of the episode uses every row. A dropped row keeps its place in the batch.
    """

    capabilities = ("Reweight",)
    needs = ("numpy", "weights")

    def __init__(self, spec: Spec, whole: float = 0.125) -> None:
        super().__init__(spec)
        check_number("whole", whole, 0, 1)
        if (spec.lesson.option("max_weight") or 2) != 2 or spec.lesson.option("shared_action"):
            raise TeachingError("infobatch needs max_weight=2, and an action for each example.")
        self.until, self.floats_per_student = (1 - whole) * spec.steps, spec.lesson.data.pool_size
        self.losses, self.totals = np.zeros((0, 0)), np.zeros((2, 0))

    def reset(self, mask: Array) -> None:
        if len(mask) != len(self.losses):
            self.losses, self.totals = (
                np.zeros((len(mask), self.floats_per_student)),
                np.zeros((2, len(mask))),
            )
        self.losses[mask], self.totals[:, mask] = np.nan, 0

    def act(self, observations: Array, view: View) -> Array:
        students = np.arange(view.num_students)[:, None]
        last, mean = self.losses[students, view.rows], self.totals[0] / self.totals[1].clip(1)
        easy = (last < mean[:, None]) & (view.step < self.until)[:, None]
        weight = np.where(easy, 2.0 * (self.rng.random(last.shape) < 0.5), 1.0)
        seen = np.where(weight > 0, view.feature("loss"), last)
        self.losses[students, view.rows] = seen
        self.totals += [(seen - np.nan_to_num(last)).sum(1), np.isnan(last).sum(1)]
        return self.turn_dial(view, weight / 2)
