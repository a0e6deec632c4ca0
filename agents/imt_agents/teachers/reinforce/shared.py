"""The MLP policy on whole batches, where it sets a rule that all the examples share."""

import numpy as np
import torch

from imt_agents.teachers.common.shared_policy import SharedRule
from imt_agents.teachers.reinforce.mlp import MlpPolicy, MlpRollout
from imt_gym import Spec, View
from imt_gym.arrays import Array


class SharedPolicy(MlpPolicy):
    def __init__(self, spec: Spec, hidden: int, noise: float) -> None:
        self.rule = SharedRule(spec)
        super().__init__(
            self.rule.observation_space, self.rule.action_space, hidden, noise, spec.seed
        )

    def best(self, observations: Array, view: View) -> Array:
        return self.rule.actions(observations, super().best(self.rule.summary(observations), view))

    @torch.no_grad()
    def by_example(self, examples: Array, summary: Array) -> Array:
        chosen = self.outputs(self.rule.summary_of(examples, summary).T).T.clip(-1, 1)
        return self.rule.applied(examples, chosen)

    def rollout(self, rng: np.random.Generator) -> SharedRollout:
        return SharedRollout(self, rng)


class SharedRollout(MlpRollout):
    def __init__(self, policy: SharedPolicy, rng: np.random.Generator) -> None:
        super().__init__(policy, rng)
        self.rule, self.step = policy.rule, 0

    def sample(self, observations: Array, view: View) -> Array:
        if self.step % self.rule.hold == 0:
            self.chosen = super().sample(self.rule.summary(observations), view)
        self.step += 1
        return self.rule.actions(observations, self.chosen)

    def loss(self, advantages: Array) -> torch.Tensor:
        return super().loss(advantages[:: self.rule.hold])
