"""The direction policy: a greedy teacher whose goal is corrected by a network.

By Pontryagin's principle the best action is the greedy one for some other direction than δ, which
depends on the weights and the time left. The network outputs that correction and starts at zero,
so the untrained policy is greedy. Where w* is hidden, the validation gradient stands for δ.
"""

from typing import NamedTuple

import numpy as np
import torch

from imt_agents.teachers.common.learning import Perceptron
from imt_agents.teachers.common.simulation import own_goal, shifted, situation, situation_size
from imt_agents.teachers.common.whitening import whitener
from imt_agents.teachers.greedy.search import FINE, ROUGH
from imt_agents.teachers.greedy.teacher import best_action, is_exact
from imt_agents.teachers.reinforce.sampling import draw
from imt_gym import Spec, TeachingError, View
from imt_gym.arrays import (
    Array,
    Scalars,
    cast,
    dot,
    like,
    namespace,
    norm,
    root,
    softmax,
    to_device,
)
from imt_gym.classroom import Lesson, Moment, scoring
from imt_gym.classroom.scoring import Goal
from imt_gym.view import as_actions

DECISIONS = {"discrete": 50, "continuous": 20}
"""How often in a training episode the network is asked. The correction changes slowly."""
ERROR_BINS = 6
NEEDS = {"weights", "one_example", "jacobians", "target_weights", "dense"}


class Correction(NamedTuple):
    """What the network's outputs mean. Both parts are linear in them."""

    shift: Array
    """The move of the goal, (P, N): a free part, plus a multiple of each of `guides`."""
    guides: Array
    """(2, P, N): w, and the turn that whitening gives δ. These carry over to other tasks."""
    feature_weights: Array
    """The weights (F, N) on each action's action_features."""


class Choice(NamedTuple):
    logits: Array
    """(A, N)"""
    unit: Scalars
    """What ⟨shift, g⟩ is multiplied by in the logits."""
    action_features: Array | None
    """(F, A, N)"""


class DirectionPolicy(torch.nn.Module):
    def __init__(self, spec: Spec, hidden: int, sharpness: float, noise: float) -> None:
        super().__init__()
        lesson = spec.lesson
        spec.require("reinforce's direction policy", *sorted(NEEDS))
        if not self.suits(lesson):
            raise TeachingError(
                "For continuous actions, the direction policy needs a linear student and a direct "
                "greedy solver. Use policy='mlp'."
            )
        self.discrete, self.sharpness, self.noise = "discrete" in lesson.provides, sharpness, noise
        self.shifts = lesson.student.size + 2 if "linear" in lesson.provides else 0
        # The more weights, the noisier the free part's gradient, and the less it is given to do.
        self.freedom = min(3 / lesson.student.size, 1) ** 0.5
        # Where G is a poor guide, the network also weighs how wrong each example looks.
        guided = (
            "linear" in lesson.provides
            and "validation" not in lesson.provides
            and not lesson.rule.strategies
        )
        self.action_features = 0 if guided or not self.discrete else ERROR_BINS + 1
        self.net = Perceptron(
            [situation_size(lesson), hidden, self.shifts + self.action_features], spec.seed
        )
        self.hold = -(-lesson.steps // DECISIONS["discrete" if self.discrete else "continuous"])

    @staticmethod
    def suits(lesson: Lesson) -> bool:
        solvable = "discrete" in lesson.provides or (
            "linear" in lesson.provides and is_exact(lesson)
        )
        return solvable and lesson.provides >= NEEDS

    @torch.no_grad()
    def best(self, observations: Array, view: View) -> Array:
        moment, goal = view.core, own_goal(view.core)
        correction = self.correction(moment, goal, self.net(situation(moment, goal)))
        if self.discrete:
            return self.choice(moment, goal, correction).logits.argmax(0)
        return as_actions(best_action(moment, shifted(goal, correction.shift), FINE))

    def rollout(self, rng: np.random.Generator) -> DirectionRollout:
        return DirectionRollout(self, rng)

    def correction(self, moment: Moment, goal: Goal, outputs: Array) -> Correction:
        if not self.shifts:
            return Correction(outputs[:0], outputs[:0], outputs)
        w, delta = moment.state.weights, goal.displacement
        guides = namespace(w).stack(
            (w / norm(w), whitener(moment.lesson)(delta, 0.5) - delta / norm(delta))
        )
        shift = self.freedom * outputs[: len(w)] + dot(outputs[len(w) : self.shifts, None], guides)
        return Correction(shift, guides, outputs[self.shifts :])

    def choice(self, moment: Moment, goal: Goal, correction: Correction) -> Choice:
        """Logits sharpness·(⟨δ/‖δ‖ + shift, g⟩ − η‖g‖²/2‖δ‖): minus G, on a steady scale."""
        lesson, probe = moment.lesson, moment.options
        unit: Scalars = self.sharpness / lesson.data.input_scale
        if goal.scale is not None:
            unit = unit / namespace(goal.scale).amin(goal.scale, 0)
        scores = scoring.scores(probe, shifted(goal, correction.shift) if self.shifts else goal)
        logits = scores * (-unit / (2 * goal.rate * norm(goal.displacement)))
        if not self.action_features:
            return Choice(logits, unit, None)
        action_features = self.sharpness * _action_features(moment)
        return Choice(
            logits + dot(correction.feature_weights[:, None], action_features),
            unit,
            action_features,
        )


def _action_features(moment: Moment) -> Array:
    """Each action's error, spread over a few bins, and its difficulty."""
    lesson, probe = moment.lesson, moment.options
    xp, error = namespace(probe.residual), probe.prediction - probe.batch.y
    size = root(dot(error, error) / min(len(error), 2)) / (2 * lesson.data.label_scale)
    centres = like(np.linspace(0, 1, ERROR_BINS), size)[:, None, None]
    bins = (1 - abs(size.clip(0, 1) - centres) * (ERROR_BINS - 1)).clip(0, None)
    weight = 1.0 if probe.batch.weight is None else probe.batch.weight
    difficulty = probe.forward.sq_norm(probe.residual)[None] / lesson.data.gradient_scale**2
    return xp.concatenate((bins * weight, difficulty.clip(None, 4)))


class DirectionRollout:
    """Samples one episode, summing ∂ log π/∂outputs over each span for which they are held."""

    def __init__(self, policy: DirectionPolicy, rng: np.random.Generator) -> None:
        self.policy, self.rng, self.step = policy, rng, 0
        self.inputs: list[Array] = []
        self.slopes: list[Array] = []

    @torch.no_grad()
    def sample(self, observations: Array, view: View) -> Array:
        policy, moment = self.policy, view.core
        goal = own_goal(moment)
        if self.step % policy.hold == 0:
            self._decide(moment, goal)
        self.step += 1
        if not policy.discrete:
            return as_actions(best_action(moment, shifted(goal, self.correction.shift), ROUGH))
        choice = policy.choice(moment, goal, self.correction)
        chances = softmax(choice.logits)
        actions = draw(chances, self.rng)
        self._add_slope(moment, goal, choice, chances, actions)
        return actions

    def loss(self, advantages: Array) -> torch.Tensor:
        xp, device = namespace(self.inputs[0]), str(self.policy.net.flat[0].device)
        inputs = to_device(xp.concatenate(self.inputs, 1), device)
        slopes = to_device(xp.concatenate(self.slopes, 1), device)
        weights = to_device(advantages[:: self.policy.hold].ravel(), device)
        loss: torch.Tensor = -(weights * dot(self.policy.net(inputs), slopes)).mean()
        return loss

    def _decide(self, moment: Moment, goal: Goal) -> None:
        self.inputs.append(situation(moment, goal))
        outputs = self.policy.net(self.inputs[-1])
        slope = namespace(outputs).zeros_like(outputs)
        if not self.policy.discrete:  # explore with Gaussian noise on the outputs themselves
            noise = like(self.rng.standard_normal(slope.shape), slope)
            outputs, slope = outputs + self.policy.noise * noise, noise / self.policy.noise
        self.correction = self.policy.correction(moment, goal, outputs)
        self.slopes.append(slope)

    def _add_slope(
        self, moment: Moment, goal: Goal, choice: Choice, chances: Array, actions: Array
    ) -> None:
        """The logits are linear in the outputs: the slope is the chosen features less the mean."""
        policy, probe, slope = self.policy, moment.options, self.slopes[-1]
        options = namespace(actions).arange(len(chances), device=actions.device)
        log_prob_slope = cast(options[:, None] == actions, chances.dtype) - chances
        if policy.shifts:
            gradient = probe.forward.gradient(probe.residual * (log_prob_slope * choice.unit))
            gradient = gradient if goal.scale is None else gradient * goal.scale
            slope[: len(gradient)] += policy.freedom * gradient
            slope[len(gradient) : policy.shifts] += (self.correction.guides * gradient).sum(1)
        if choice.action_features is not None:
            slope[policy.shifts :] += (choice.action_features * log_prob_slope).sum(1)
