"""The performative teacher (thesis §4.3.2; Qiu et al. 2022). Its control is `random`."""

from collections import deque

import numpy as np
import torch

from imt_agents.scripted import Scripted
from imt_gym import Spec, View
from imt_gym.arrays import Array, dot, norm, to_device
from imt_gym.capabilities.perturb import Perturb
from imt_gym.errors import check_count
from imt_gym.students import Linear, Mlp
from imt_gym.view import as_actions


class Performative(Scripted):
    """Learns in advance: a few SGD steps on a copy of the last layer stand in for its w*.

    It then moves the last layer's input down G. The copy learns from the last `memory` examples.
    """

    capabilities = ("Perturb",)
    needs = ("weights", "numpy")

    def __init__(self, spec: Spec, ahead: int = 5, moves: int = 15, memory: int = 32) -> None:
        super().__init__(spec)
        for name, value in (("ahead", ahead), ("moves", moves), ("memory", memory)):
            check_count(name, value, 1, 10_000)
        student, capability = spec.lesson.student, spec.lesson.capability
        assert isinstance(student, Mlp) and isinstance(capability, Perturb)
        self.student, self.ball = student, capability.ball
        self.layer = Linear(student.hidden, student.loss)
        self.ahead, self.moves = ahead, moves
        self.seen: deque[Array] = deque(maxlen=memory)

    def reset(self, mask: Array) -> None:
        self.seen.clear()

    def act(self, observations: Array, view: View) -> Array:
        moment, predict = view.core, self.layer.loss.predict
        self.seen.append(moment.rows[0])
        x, y, _ = moment.lesson.examples(np.array(self.seen), moment.state.task)
        hidden = self.student.forward(moment.state.weights, x).hidden.swapaxes(0, 2)
        weights = stand_in = moment.state.weights[-self.layer.size :]
        for _ in range(self.ahead):
            forward = self.layer.forward(stand_in, hidden)
            gradient = forward.gradient(predict(forward.outputs) - y) / len(self.seen)
            stand_in = stand_in - moment.lr * gradient
        parts = weights, weights - stand_in, hidden[:, -1:], y[:, -1:], moment.lr
        return as_actions(self._descend(*(to_device(part, "cpu") for part in parts)).numpy())

    def _descend(self, weights: Array, delta: Array, hidden: Array, y: Array, lr: Array) -> Array:
        """Normalised steps down the last layer's G, in units of the ball's radius."""
        action = torch.zeros_like(hidden)
        for _ in range(self.moves):
            forward = self.layer.forward(
                weights, hidden + self.ball.decode(action.requires_grad_())
            )
            residual = self.layer.loss.predict(forward.outputs) - y
            score = lr * forward.sq_norm(residual) - 2 * dot(residual, forward.tangent(delta))
            (slope,) = torch.autograd.grad(score.sum(), action)
            action = action.detach() - slope / norm(slope) * (2 / self.moves)
            action = action / norm(action).clip(1, None)
        return action.clip(-1, 1)
