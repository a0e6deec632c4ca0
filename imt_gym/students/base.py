"""What the core asks of a student. Supply these two protocols to teach a model of your own."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from imt_gym.arrays import Array
from imt_gym.students.losses import Loss


class Forward(Protocol):
    """A forward pass at given weights and inputs, with products of its Jacobian J.

    A residual is (K, C, N). It may hold many labels' residuals for one shared input.
    """

    outputs: Array
    """(K, C, N)"""

    def tangent(self, direction: Array) -> Array:
        """J·direction, (K, C, N): how the outputs change as the weights move along (P, N)."""

    def gradient(self, residual: Array) -> Array:
        """Jᵀ·residual, summed over the examples, as a new array (P, N)."""

    def sq_norm(self, residual: Array, scale: Array | None = None) -> Array:
        """‖scale ⊙ Jᵀ·residual‖² of each example, (C, N)."""


@runtime_checkable
class Student(Protocol):
    """It may also have `properties`."""

    @property
    def kind(self) -> str:
        """The name under which a task file stores this student."""

    @property
    def loss(self) -> Loss: ...

    @property
    def size(self) -> int:
        """The number of weights, P."""

    @property
    def dtype(self) -> str: ...

    def start(self) -> np.ndarray:
        """The default w0, flat."""

    def forward(self, weights: Array, x: Array) -> Forward: ...


class Properties(NamedTuple):
    """What a student may declare. The defaults suit any network."""

    provides: frozenset[str] = frozenset()
    """Keys of `imt_gym.needs.NEEDS`."""
    hidden: int = 0
    """How many extra entries of an input it adds to its last hidden layer."""
    order: Literal["C", "F"] = "F"
    """The layout of weights (P, N) that suits it. Matrix products want each student's together."""
    random_start: Callable[[np.ndarray, np.ndarray], np.ndarray] = np.add
    """From w0 and noise, (P, N) each. Far from its own w0, a network's w* means nothing."""


def properties(student: Student) -> Properties:
    return getattr(student, "properties", Properties())
