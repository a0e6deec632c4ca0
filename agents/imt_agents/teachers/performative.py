"""The performative teacher (thesis §4.3.2; Qiu et al. 2022). Its control is `random`."""

from collections import deque

import numpy as np
import torch

from imt_agents.teachers.baselines import Scripted
from imt_gym import Spec, View
from imt_gym.arrays import Array, detached, dot, from_torch, norm, tensor, to_device, to_numpy
from imt_gym.capabilities.constraints import Ball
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
        student = spec.lesson.student
        assert isinstance(student, Mlp)
        self.student, self.ball = student, Ball(spec.lesson.option("radius") or 1.0)
        self.layer = Linear(student.hidden, student.loss)
        self.ahead, self.moves = ahead, moves
        self.seen: deque[Array] = deque(maxlen=memory)

    def reset(self, mask: Array) -> None:
        self.seen.clear()

    def act(self, observations: Array, view: View) -> Array:
        moment, predict = view.core, self.layer.loss.predict
        self.seen.append(moment.rows[0])
        x, y, _ = moment.data.examples(np.array(self.seen), moment.state.task)
        hidden = self.student.forward(moment.state.weights, x).hidden.swapaxes(0, 2)
        weights = stand_in = moment.state.weights[-self.layer.size :]
        for _ in range(self.ahead):
            forward = self.layer.forward(stand_in, hidden)
            gradient = forward.gradient(predict(forward.outputs) - y) / len(self.seen)
            stand_in = stand_in - moment.lr * gradient
        parts = weights, weights - stand_in, hidden[:, -1:], y[:, -1:], moment.lr
        return as_actions(to_numpy(self._descend(*(to_device(part, "cpu") for part in parts))))

    def _descend(self, weights: Array, delta: Array, hidden: Array, y: Array, lr: Array) -> Array:
        """Normalised steps down the last layer's G, in units of the ball's radius."""
        action = 0 * hidden
        for _ in range(self.moves):
            leaf = tensor(action).requires_grad_()
            forward = self.layer.forward(weights, hidden + self.ball.decode(action))
            residual = self.layer.loss.predict(forward.outputs) - y
            score = lr * forward.sq_norm(residual) - 2 * dot(residual, forward.tangent(delta))
            slope = from_torch(torch.autograd.grad(score.sum(), leaf)[0])
            action = detached(action) - slope / norm(slope) * (2 / self.moves)
            action = action / norm(action).clip(1, None)
        return action.clip(-1, 1)
