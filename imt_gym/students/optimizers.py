"""PyTorch's update rules, batched over students, and learning-rate schedules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from imt_gym.arrays import Array, Scalars, cast, root

Slots = tuple[Array, ...]
Coasting = tuple[Scalars, float, Array | None]


class Optimizer(Protocol):
    @property
    def slots(self) -> int:
        """How many (P, N) arrays it remembers; they start at zero."""

    @property
    def rescales(self) -> bool:
        """Whether it scales each weight's gradient differently."""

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
    slots, rescales = 0, False

    def update(
        self, slots: Slots, gradient: Array, lr: Scalars, done: Array
    ) -> tuple[Array, Slots]:
        return lr * gradient, slots

    def coast(self, slots: Slots, drawn: Callable[[], Array], done: Array) -> Coasting:
        return 0.0, 1.0, None


@dataclass(frozen=True)
class Momentum:
    momentum: float = 0.9
    slots, rescales = 1, False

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
    slots, rescales = 2, True

    def update(
        self, slots: Slots, gradient: Array, lr: Scalars, done: Array
    ) -> tuple[Array, Slots]:
        mean = self.momentum * slots[0] + (1 - self.momentum) * gradient
        square, scale = self._scale(slots[1], gradient, done)
        unbiased = mean / (1 - self.momentum ** cast(done + 1, mean.dtype))
        return lr * unbiased * scale, (mean, square)

    def coast(self, slots: Slots, drawn: Callable[[], Array], done: Array) -> Coasting:
        # The scale moves slowly, so the drawn example stands in for the one yet to be chosen.
        scale = self._scale(slots[1], drawn(), done)[1]
        return self.momentum / (1 - self.momentum) * slots[0] * scale, 1.0, scale

    def _scale(self, square: Array, gradient: Array, done: Array) -> tuple[Array, Array]:
        square = self.beta2 * square + (1 - self.beta2) * gradient * gradient
        unbiased = square / (1 - self.beta2 ** cast(done + 1, square.dtype))
        return square, 1 / (root(unbiased) + self.eps)


OPTIMIZERS: dict[str, Callable[[float], Optimizer]] = {
    "sgd": lambda momentum: Sgd(),
    "momentum": Momentum,
    "adam": Adam,
}

SCHEDULES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "constant": lambda update, horizon: np.ones_like(update),
    "linear": lambda update, horizon: 1 - update / horizon,
    "cosine": lambda update, horizon: (1 + np.cos(np.pi * update / horizon)) / 2,
    "inverse_sqrt": lambda update, horizon: 1 / np.sqrt(1 + update),
}
"""The factor on the learning rate at each update, counted from 0."""
