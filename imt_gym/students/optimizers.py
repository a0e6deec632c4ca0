"""PyTorch's update rules, batched over students, and learning-rate schedules."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from imt_gym.arrays import Array, Scalars, cast, namespace, root

Slots = tuple[Array, ...]
Coasting = tuple[Scalars, float, Array | None]


class Optimizer(Protocol):
    @property
    def slots(self) -> int:
        """How many (P, N) arrays it remembers; they start at zero."""

    @property
    def rescales(self) -> bool:
        """Whether it scales each weight's gradient differently."""

    @property
    def decoupled(self) -> bool:
        """Whether weight decay shrinks the weights directly, and stays out of the gradient."""

    def update(
        self, slots: Slots, gradient: Array, lr: Scalars, done: Array
    ) -> tuple[Array, Slots]:
        """The move, to be subtracted from the weights, and the new slots, after `done` updates."""

    def coast(self, slots: Slots, drawn: Callable[[], Array], done: Array) -> Coasting:
        """Where a step leads once its momentum has run out, as (tail, gain, scale).

        After teaching g the weights come to rest at w − lr·(tail + gain·scale ⊙ g). `drawn` gives
        the gradient of the example drawn.
        """


@dataclass(frozen=True)
class Sgd:
    slots, rescales, decoupled = 0, False, False

    def update(
        self, slots: Slots, gradient: Array, lr: Scalars, done: Array
    ) -> tuple[Array, Slots]:
        return lr * gradient, slots

    def coast(self, slots: Slots, drawn: Callable[[], Array], done: Array) -> Coasting:
        return 0.0, 1.0, None


@dataclass(frozen=True)
class Momentum:
    momentum: float = 0.9
    slots, rescales, decoupled = 1, False, False

    def update(
        self, slots: Slots, gradient: Array, lr: Scalars, done: Array
    ) -> tuple[Array, Slots]:
        velocity = self.momentum * slots[0] + gradient
        return lr * velocity, (velocity,)

    def coast(self, slots: Slots, drawn: Callable[[], Array], done: Array) -> Coasting:
        gain = 1 / (1 - self.momentum)
        return self.momentum * gain * slots[0], gain, None


@dataclass(frozen=True)
class Adam:
    momentum: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    decoupled: bool = False
    slots, rescales = 2, True

    def update(
        self, slots: Slots, gradient: Array, lr: Scalars, done: Array
    ) -> tuple[Array, Slots]:
        mean = gradient - slots[0]  # in place from here on: a network's weights are many
        mean *= 1 - self.momentum
        mean += slots[0]
        square, scale = self._scale(slots[1], gradient, done)
        return mean * (lr / (1 - self.momentum ** cast(done + 1, mean.dtype))) * scale, (
            mean,
            square,
        )

    def coast(self, slots: Slots, drawn: Callable[[], Array], done: Array) -> Coasting:
        # The scale moves slowly, so the drawn example stands in for the one yet to be chosen.
        scale = self._scale(slots[1], drawn(), done)[1]
        return self.momentum / (1 - self.momentum) * slots[0] * scale, 1.0, scale

    def _scale(self, square: Array, gradient: Array, done: Array) -> tuple[Array, Array]:
        fresh = gradient * gradient
        fresh -= square
        fresh *= 1 - self.beta2
        fresh += square
        # In single precision, 1 − β₂ᵗ would lose most of its digits.
        bias = root(-namespace(fresh).expm1(cast(done + 1, fresh.dtype) * math.log(self.beta2)))
        return fresh, bias / (root(fresh) + self.eps * bias)


OPTIMIZERS: dict[str, Callable[[float], Optimizer]] = {
    "sgd": lambda momentum: Sgd(),
    "momentum": Momentum,
    "adam": Adam,
    "adamw": lambda momentum: Adam(momentum, decoupled=True),
}

SCHEDULES: dict[str, Callable[[Any, int], Any]] = {
    "constant": lambda update, horizon: np.ones_like(update),
    "linear": lambda update, horizon: 1 - update / horizon,
    "cosine": lambda update, horizon: (1 + np.cos(np.pi * update / horizon)) / 2,
    "inverse_sqrt": lambda update, horizon: 1 / np.sqrt(1 + update),
}
"""The factor on the learning rate at each update, counted from 0."""
