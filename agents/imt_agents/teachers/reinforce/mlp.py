"""The thesis's policy: a plain MLP from the observation to the action."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from imt_agents.teachers.common.learning import Perceptron
from imt_agents.teachers.reinforce.sampling import draw
from imt_gym import View
from imt_gym.arrays import Array, cast, like, namespace, softmax, tensor, to_device


class MlpPolicy(torch.nn.Module):
    """A softmax over discrete actions, or a Gaussian over a Box."""

    def __init__(
        self,
        observations: spaces.Box,
        actions: spaces.Space[Any],
        hidden: int,
        noise: float,
        seed: int,
    ) -> None:
        super().__init__()
        self.discrete, self.noise = isinstance(actions, spaces.Discrete), noise
        self.net = Perceptron([observations.shape[0], hidden, spaces.flatdim(actions)], seed)

    def outputs(self, inputs: Array) -> Array:
        """From (columns, N), the logits or the means: (actions, N)."""
        return self.net(inputs)

    @torch.no_grad()
    def best(self, observations: Array, view: View) -> Array:
        outputs = self.outputs(observations.T)
        return outputs.argmax(0) if self.discrete else outputs.T.clip(-1, 1)

    def rollout(self, rng: np.random.Generator) -> MlpRollout:
        return MlpRollout(self, rng)


class MlpRollout:
    """Samples one episode's actions, and remembers them for the policy gradient."""

    def __init__(self, policy: MlpPolicy, rng: np.random.Generator) -> None:
        self.policy, self.rng = policy, rng
        self.inputs: list[Array] = []
        self.actions: list[Array] = []

    @torch.no_grad()
    def sample(self, observations: Array, view: View) -> Array:
        policy, outputs = self.policy, self.policy.outputs(observations.T)
        self.inputs.append(observations.T)
        if policy.discrete:
            self.actions.append(draw(softmax(outputs), self.rng)[None])
            return self.actions[-1][0]
        noise = like(self.rng.standard_normal(outputs.shape), outputs)
        self.actions.append(outputs + policy.noise * noise)
        return self.actions[-1].T.clip(-1, 1)

    def loss(self, advantages: Array) -> torch.Tensor:
        xp, device = namespace(self.inputs[0]), str(self.policy.net.flat[0].device)
        inputs, actions = (
            to_device(xp.concatenate(x, 1), device) for x in (self.inputs, self.actions)
        )
        outputs = self.policy.outputs(inputs)
        if self.policy.discrete:
            log_chance = tensor(outputs).log_softmax(0).gather(0, tensor(actions))[0]
        else:
            log_chance = -0.5 * ((actions - outputs) / self.policy.noise).square().sum(0)
        weights = tensor(cast(to_device(advantages.ravel(), device), outputs.dtype))
        loss: torch.Tensor = -(weights * log_chance).mean()
        return loss
