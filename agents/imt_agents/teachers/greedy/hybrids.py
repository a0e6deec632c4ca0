"""Restricted greedy teachers on `JointSynthesis` (thesis §2.3, §B.3.1). Each relabels its input."""

from abc import ABC, abstractmethod

import numpy as np

from imt_agents.teachers.baselines import Scripted
from imt_agents.teachers.greedy.inputs import best_example
from imt_agents.teachers.greedy.labels import best_label
from imt_agents.teachers.greedy.search import EXACT, minimise
from imt_agents.teachers.greedy.teacher import best_action
from imt_gym import Batch, Spec, TeachingError, View
from imt_gym.arrays import Array, norm
from imt_gym.capabilities.constraints import Ball, Box
from imt_gym.classroom import Moment, scoring
from imt_gym.classroom.scoring import greedy_goal
from imt_gym.lessons import vary
from imt_gym.view import as_actions


class Hybrid(Scripted, ABC):
    capabilities = ("JointSynthesis",)
    needs: tuple[str, ...] = ("weights", "target", "numpy", "jacobians", "target_weights")

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        capability = spec.lesson.capability
        assert capability.inputs and capability.labels
        self.inputs, self.labels = capability.inputs, capability.labels

    @abstractmethod
    def choose_input(self, moment: Moment) -> Array: ...

    def act(self, observations: Array, view: View) -> Array:
        moment = view.core
        x = self.inputs.project(self.choose_input(moment))
        y = best_label(moment, greedy_goal(moment), x, self.labels)
        return as_actions(moment.lesson.capability.encode(moment, Batch(x, y)))


class ImtLast(Hybrid):
    """IMT + LAST (Liu et al. 2021)."""

    @property
    def floats_per_student(self) -> int:
        lesson = self.spec.lesson
        return lesson.data.pool_size * (
            lesson.loss.outputs + lesson.data.input_size * (len(lesson.data.tasks) > 1)
        )

    def choose_input(self, moment: Moment) -> Array:
        lesson, task = moment.lesson, moment.state.task
        best = scoring.scores(moment.pool, greedy_goal(moment)).argmin(0)
        return lesson.data.gather(lesson.data.x, best[None], task)


class DhtLast(Hybrid):
    """DHT + LAST (Qiu et al. 2022)."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        options = dict(spec.lesson.config.capability_options)
        options.pop("label_radius", None)
        self.dht = vary(spec.lesson, capability="InputSynthesis", capability_options=options)

    def choose_input(self, moment: Moment) -> Array:
        twin = Moment(self.dht, moment.state, moment.rows)
        return self.dht.capability.decode(twin, best_action(twin, greedy_goal(twin))).x


class Combination(Hybrid):
    """Any linear combination of the pool's inputs (Liu et al. 2017)."""

    needs = (*Hybrid.needs, "linear", "one_output", "one_task", "plain")

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        x = spec.lesson.data.x
        values, vectors = np.linalg.eigh(x.T @ x)
        basis = vectors[:, values > 1e-12 * values.max()]
        self.span = basis @ basis.T
        if isinstance(self.inputs, Box) and basis.shape[1] < len(basis):
            raise TeachingError("This pool spans only a subspace. Use constraint='ball' or 'none'.")

    def choose_input(self, moment: Moment) -> Array:
        return best_example(
            moment, greedy_goal(moment), self.inputs, self.labels, EXACT, self.span
        ).x


class Rescalable(Hybrid):
    """Any multiple of one of the pool's inputs (Liu et al. 2017).

    Every row is tried at a few scales, and the best row's scale is then refined.
    """

    needs = (*Hybrid.needs, "linear", "one_task", "plain")
    SCALES = np.array([0.0, 0.25, 0.42, 0.58, 0.75, 1.0])[:, None]

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.x = spec.lesson.data.x.T
        if isinstance(self.inputs, Box):
            with np.errstate(divide="ignore", invalid="ignore"):
                walls = self.inputs.low[:, 0] / self.x, self.inputs.high[:, 0] / self.x
            self.low, self.high = np.nanmax(np.fmin(*walls), 0), np.nanmin(np.fmax(*walls), 0)
        else:  # free labels can supply any size of step, so free inputs need no great range
            radius = (
                self.inputs.radius if isinstance(self.inputs, Ball) else 10 * norm(self.x).max()
            )
            self.high = radius / norm(self.x)
            self.low = -self.high
        self.low, self.high = (np.nan_to_num(end).clip(-1e9, 1e9) for end in (self.low, self.high))
        scales = self.low + (self.high - self.low) * self.SCALES
        self.scaled = (self.x[:, None] * scales).reshape(len(self.x), -1, 1)
        self.floats_per_student = self.scaled.shape[1] * spec.lesson.loss.outputs

    def choose_input(self, moment: Moment) -> Array:
        def score(x: Array) -> Array:
            y = best_label(moment, greedy_goal(moment), x, self.labels)
            return scoring.scores(moment.probe(Batch(x, y)), greedy_goal(moment))

        rows = score(self.scaled).argmin(0) % self.x.shape[1]
        x = self.x[:, None, rows]
        return x * minimise(lambda scale: score(x * scale), self.low[rows], self.high[rows], EXACT)
