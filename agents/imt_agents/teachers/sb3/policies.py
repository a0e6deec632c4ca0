"""Policies that score every discrete action with one shared network.

A flat MLP must learn the same rule once for each action. Give these the environment's layout:
`PPO(ScorerPolicy, envs, policy_kwargs={"layout": envs.teacher_spec.layout})`.
"""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import Tensor, nn

from imt_gym import TeachingError
from imt_gym.observations import Layout

WIDTH = 32


class Scorer(nn.Module):
    """(N, columns) to (N, actions), from each action's own columns and the shared ones."""

    def __init__(self, layout: Layout, sizes: list[int], activation: type[nn.Module]) -> None:
        super().__init__()
        self.own, self.shared = torch.tensor(layout.actions), torch.tensor(layout.shared)
        self.from_own = nn.Linear(layout.actions.shape[1], sizes[0], bias=False)
        self.from_shared = nn.Linear(len(layout.shared), sizes[0])
        # Where an action is a label or a λ, its number means something that no column says.
        self.places = nn.Parameter(
            torch.zeros(len(layout.actions) if layout.ordered else 1, sizes[0])
        )
        self.rest = nn.Sequential(activation(), *create_mlp(sizes[0], 1, sizes[1:], activation))

    def forward(self, observations: Tensor) -> Tensor:
        shared = self.from_shared(observations[:, None, self.shared])
        return self.rest(self.from_own(observations[:, self.own]) + shared + self.places)[..., 0]


class ScorerAndCritic(nn.Module):
    """In the place of SB3's `MlpExtractor`. The critic reads the shared columns alone."""

    def __init__(self, layout: Layout, sizes: Any, activation: type[nn.Module]) -> None:
        super().__init__()
        actor, critic = (sizes["pi"], sizes["vf"]) if isinstance(sizes, dict) else (sizes, sizes)
        self.forward_actor = Scorer(layout, actor, activation)
        self.critic = nn.Sequential(*create_mlp(len(layout.shared), -1, critic, nn.Tanh))
        self.latent_dim_pi, self.latent_dim_vf = len(layout.actions), critic[-1]

    def forward_critic(self, observations: Tensor) -> Tensor:
        return self.critic(observations[:, self.forward_actor.shared])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(observations), self.forward_critic(observations)


class ScorerPolicy(ActorCriticPolicy):
    """For `PPO` and `A2C`. `net_arch` and `activation_fn` shape the shared network."""

    def __init__(self, *arguments: Any, layout: Layout | None = None, **options: Any) -> None:
        self.layout = _checked(layout, *arguments, **options)
        options.setdefault("net_arch", {"pi": [WIDTH], "vf": [64, 64]})
        options.setdefault("activation_fn", nn.ReLU)
        super().__init__(*arguments, **options)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"layout": self.layout}

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = ScorerAndCritic(self.layout, self.net_arch, self.activation_fn)  # type: ignore[assignment]

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.action_net = nn.Identity()  # the scores are the logits
        self.init_weights(self.mlp_extractor.forward_actor.rest[-1], 0.01)  # type: ignore[attr-defined]
        self.optimizer = self.optimizer_class(
            self.parameters(),
            lr=lr_schedule(1),  # type: ignore[call-arg]
            **self.optimizer_kwargs,
        )


class ScorerDqnPolicy(DQNPolicy):
    """For `DQN`: the scores are the Q-values."""

    def __init__(self, *arguments: Any, layout: Layout | None = None, **options: Any) -> None:
        self.layout = _checked(layout, *arguments, **options)
        options.setdefault("net_arch", [WIDTH])
        super().__init__(*arguments, **options)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"layout": self.layout}

    def make_q_net(self) -> QNetwork:
        network = super().make_q_net()
        network.q_net = nn.Sequential(Scorer(self.layout, self.net_arch, self.activation_fn))
        return network


def suits(layout: Layout, actions: spaces.Space[Any]) -> bool:
    return isinstance(actions, spaces.Discrete) and layout.actions.size > 0 < layout.shared.size


def _checked(
    layout: Layout | None,
    observation_space: spaces.Box,
    action_space: spaces.Space[Any],
    *_: Any,
    **__: Any,
) -> Layout:
    if layout is None:
        raise TeachingError('Pass policy_kwargs={"layout": env.unwrapped.teacher_spec.layout}.')
    if not suits(layout, action_space):
        raise TeachingError(
            "A scorer needs one discrete action a step, features that describe each action, and "
            "some that are shared. Use the MLP policy."
        )
    columns = layout.actions.size + layout.shared.size
    if observation_space.shape != (columns,) or spaces.flatdim(action_space) != len(layout.actions):
        raise TeachingError("This layout is of another environment, or its observation is wrapped.")
    return layout
