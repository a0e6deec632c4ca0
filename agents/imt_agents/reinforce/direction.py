"""The direction policy: a greedy teacher whose aim is corrected by a network.

By Pontryagin's principle the best action is the greedy one for some other direction than δ, which
depends on the weights and the time left. The network outputs that correction and starts at zero,
so the untrained policy is exactly greedy. Where w* is hidden, the validation gradient stands for δ.
"""

from typing import NamedTuple

import numpy as np
import torch

from imt_agents.greedy import best_action, is_exact
from imt_agents.greedy.search import EXACT, ROUGH
from imt_agents.networks import Perceptron
from imt_agents.reinforce.sampling import draw, like
from imt_agents.simulation import own_aim, shifted, situation, situation_size
from imt_gym import Spec, TeachingError, View
from imt_gym.arrays import Array, cast, dot, namespace, norm, root, softmax, to_device
from imt_gym.classroom import Aim, Moment
from imt_gym.lesson import Lesson
from imt_gym.view import as_actions

DECISIONS = {"discrete": 50, "continuous": 20}
"""How often in a training episode the network is asked. The correction changes slowly."""
ERROR_BINS = 6


class Choice(NamedTuple):
    logits: Array
    """(A, N)"""
    unit: Array
    """What ⟨correction, g⟩ is multiplied by in the logits."""
    traits: Array | None
    """The features (F, A, N) that the network's other outputs weigh."""


class DirectionPolicy(torch.nn.Module):
    def __init__(self, spec: Spec, hidden: int, sharpness: float, noise: float) -> None:
        super().__init__()
        lesson = spec.lesson
        spec.require("reinforce's direction policy", "weights")
        if not self.suits(lesson):
            raise TeachingError(
                "For continuous actions, the direction policy needs a linear student and a direct "
                "greedy solver. Use policy='mlp'."
            )
        self.discrete, self.sharpness, self.noise = "discrete" in lesson.provides, sharpness, noise
        # A free correction, then a multiple of w, which carries over to other tasks.
        self.shifts = lesson.student.size + 1 if lesson.linear else 0
        # Where G is a poor guide, the network also weighs how wrong each example looks.
        guided = self.shifts and not lesson.validates and not lesson.strategies
        self.traits = 0 if guided or not self.discrete else ERROR_BINS + 1
        self.net = Perceptron(
            [situation_size(lesson), hidden, self.shifts + self.traits], spec.seed
        )
        self.hold = -(-lesson.steps // DECISIONS["discrete" if self.discrete else "continuous"])

    @staticmethod
    def suits(lesson: Lesson) -> bool:
        solvable = "discrete" in lesson.provides or (lesson.linear and is_exact(lesson))
        return solvable and "weights" in lesson.provides

    @torch.no_grad()
    def best(self, observations: Array, view: View) -> Array:
        moment, aim = view.core, own_aim(view.core)
        outputs = self.net(situation(moment, aim))
        if self.discrete:
            return self.choice(moment, aim, outputs).logits.argmax(0)
        return as_actions(best_action(moment, self.corrected(moment, aim, outputs), EXACT))

    def rollout(self, rng: np.random.Generator) -> "DirectionRollout":
        return DirectionRollout(self, rng)

    def corrected(self, moment: Moment, aim: Aim, outputs: Array) -> Aim:
        if not self.shifts:
            return aim
        w = moment.state.weights
        return shifted(aim, outputs[: len(w)] * self.shift_scale + w * (outputs[len(w)] / norm(w)))

    @property
    def shift_scale(self) -> float:
        """Makes the correction's length independent of the student's size."""
        return float((3 / max(self.shifts - 1, 3)) ** 0.5)

    def choice(self, moment: Moment, aim: Aim, outputs: Array) -> Choice:
        """Logits sharpness·(⟨δ/‖δ‖ + correction, g⟩ − η‖g‖²/2‖δ‖): minus G, on a steady scale."""
        lesson, trial = moment.lesson, moment.options
        unit = self.sharpness / lesson.input_scale
        if aim.scale is not None:
            unit = unit * namespace(aim.scale).amin(aim.scale, 0) ** -1
        scores = moment.scores(trial, self.corrected(moment, aim, outputs))
        logits = scores * (-unit / (2 * aim.rate * norm(aim.displacement)))
        if not self.traits:
            return Choice(logits, unit, None)
        xp, error = namespace(logits), trial.prediction - trial.batch.y
        size = root(dot(error, error) / min(len(error), 2)) / (2 * lesson.label_scale)
        centres = like(np.linspace(0, 1, ERROR_BINS), size)[:, None, None]
        bins = (1 - abs(size.clip(0, 1) - centres) * (ERROR_BINS - 1)).clip(0, None)
        weight = xp.ones_like(logits) if trial.batch.weight is None else trial.batch.weight
        difficulty = trial.forward.sq_norm(trial.residual)[None] / lesson.gradient_scale**2
        traits = self.sharpness * xp.concatenate((bins * weight, difficulty.clip(None, 4)))
        return Choice(logits + dot(outputs[self.shifts :, None], traits), unit, traits)


class DirectionRollout:
    """Samples one episode, summing ∂ log π/∂outputs over each span for which they are held."""

    def __init__(self, policy: DirectionPolicy, rng: np.random.Generator) -> None:
        self.policy, self.rng, self.step = policy, rng, 0
        self.inputs: list[Array] = []
        self.slopes: list[Array] = []

    @torch.no_grad()
    def sample(self, observations: Array, view: View) -> Array:
        policy, moment = self.policy, view.core
        aim = own_aim(moment)
        if self.step % policy.hold == 0:
            self._decide(situation(moment, aim))
        self.step += 1
        if not policy.discrete:
            return as_actions(
                best_action(moment, policy.corrected(moment, aim, self.outputs), ROUGH)
            )
        choice = policy.choice(moment, aim, self.outputs)
        chances = softmax(choice.logits)
        actions = draw(chances, self.rng)
        self._add_slope(moment, aim, choice, chances, actions)
        return actions

    def loss(self, advantages: Array) -> torch.Tensor:
        xp, device = namespace(self.inputs[0]), str(self.policy.net.flat[0].device)
        inputs, slopes = (
            to_device(xp.concatenate(x, 1), device) for x in (self.inputs, self.slopes)
        )
        weights = to_device(advantages[:: self.policy.hold].ravel(), device)
        loss: torch.Tensor = -(weights * dot(self.policy.net(inputs), slopes)).mean()
        return loss

    def _decide(self, inputs: Array) -> None:
        self.inputs.append(inputs)
        self.outputs = self.policy.net(inputs)
        slope = namespace(inputs).zeros_like(self.outputs)
        if not self.policy.discrete:  # explore with Gaussian noise on the correction itself
            noise = like(self.rng.standard_normal(slope.shape), slope)
            self.outputs, slope = (
                self.outputs + self.policy.noise * noise,
                noise / self.policy.noise,
            )
        self.slopes.append(slope)

    def _add_slope(
        self, moment: Moment, aim: Aim, choice: Choice, chances: Array, actions: Array
    ) -> None:
        """The logits are linear in the outputs: the slope is the chosen features less the mean."""
        policy, trial, slope = self.policy, moment.options, self.slopes[-1]
        options = namespace(actions).arange(len(chances), device=actions.device)
        surprise = cast(options[:, None] == actions, chances.dtype) - chances
        if policy.shifts:
            gradient = trial.forward.gradient(trial.residual * surprise)
            gradient = gradient if aim.scale is None else gradient * aim.scale
            gradient, w = gradient * choice.unit, moment.state.weights
            slope[: len(w)] += gradient * policy.shift_scale
            slope[len(w)] += dot(gradient, w) / norm(w)
        if choice.traits is not None:
            slope[policy.shifts :] += (choice.traits * surprise).sum(1)
