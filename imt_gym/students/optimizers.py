"""PyTorch's update rules, batched over students, and learning-rate schedules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from imt_gym.arrays import Array, cast, lazy, root

Slots = tuple[Array, ...]


class Updating(Protocol):
    """What an optimiser may ask of the moment at which it updates."""

    @lazy
    def lr(self) -> Array: ...

    @lazy
    def updates(self) -> Array:
        """How many updates each student has made so far."""

    @lazy
    def drawn_gradient(self) -> Array: ...


class Optimizer(Protocol):
    @property
    def slots(self) -> int:
        """How many (P, N) arrays it remembers; they start at zero."""

    def update(self, slots: Slots, gradient: Array, at: Updating) -> tuple[Array, Slots]:
        """The move, to be subtracted from the weights, and the new slots."""

    def coast(self, slots: Slots, at: Updating) -> tuple[Array, float, Array | None]:
        """Where a step leads once its momentum has run out, as (tail, gain, scale).

        After teaching g the weights come to rest at w − lr·(tail + gain·scale ⊙ g).
        """


@dataclass(frozen=True)
class Sgd:
    slots = 0

    def update(self, slots: Slots, gradient: Array, at: Updating) -> tuple[Array, Slots]:
        return at.lr * gradient, slots

    def coast(self, slots: Slots, at: Updating) -> tuple[Array, float, Array | None]:
        return 0.0, 1.0, None


@dataclass(frozen=True)
class Momentum:
    momentum: float = 0.9
    slots = 1

    def update(self, slots: Slots, gradient: Array, at: Updating) -> tuple[Array, Slots]:
        velocity = self.momentum * slots[0] + gradient
        return at.lr * velocity, (velocity,)

    def coast(self, slots: Slots, at: Updating) -> tuple[Array, float, Array | None]:
        gain = 1 / (1 - self.momentum)
        return self.momentum * gain * slots[0], gain, None


@dataclass(frozen=True)
class Adam:
    momentum: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    slots = 2

    def update(self, slots: Slots, gradient: Array, at: Updating) -> tuple[Array, Slots]:
        mean = self.momentum * slots[0] + (1 - self.momentum) * gradient
        square, scale = self._scale(slots[1], gradient, at)
        unbiased = mean / (1 - self.momentum ** cast(at.updates + 1, mean.dtype))
        return at.lr * unbiased * scale, (mean, square)

    def coast(self, slots: Slots, at: Updating) -> tuple[Array, float, Array | None]:
        # The scale moves slowly, so the drawn example stands in for the one yet to be chosen.
        scale = self._scale(slots[1], at.drawn_gradient, at)[1]
        return self.momentum / (1 - self.momentum) * slots[0] * scale, 1.0, scale

    def _scale(self, square: Array, gradient: Array, at: Updating) -> tuple[Array, Array]:
        square = self.beta2 * square + (1 - self.beta2) * gradient * gradient
        unbiased = square / (1 - self.beta2 ** cast(at.updates + 1, square.dtype))
        return square, 1 / (root(unbiased) + self.eps)


OPTIMIZERS: dict[str, Callable[[float], Optimizer]] = {
    "sgd": lambda momentum: Sgd(),
    "momentum": Momentum,
    "adam": Adam,
}

SCHEDULES: dict[str, Callable[[Array, int], Array]] = {
    "constant": lambda update, horizon: np.ones_like(update),
    "linear": lambda update, horizon: 1 - update / horizon,
    "cosine": lambda update, horizon: (1 + np.cos(np.pi * update / horizon)) / 2,
    "inverse_sqrt": lambda update, horizon: 1 / np.sqrt(1 + update),
}
"""The factor on the learning rate at each update, counted from 0."""
