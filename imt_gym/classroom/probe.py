"""Examples tried on the students without teaching them."""

from functools import cached_property
from typing import NamedTuple

from imt_gym.arrays import Array, namespace
from imt_gym.batch import Batch
from imt_gym.classroom.state import State
from imt_gym.students import Forward, Student
from imt_gym.students.base import run


class Probe(NamedTuple):
    batch: Batch
    forward: Forward
    """The outputs, and products with their Jacobian."""
    prediction: Array
    """(K, C, N)"""
    residual: Array
    """weight · (prediction − label): the loss's gradient in the outputs, (K, C, N)."""


class Repeated:
    """A forward pass on B examples, standing for A labellings of each: (·, A·B, N)."""

    def __init__(self, forward: Forward, times: int) -> None:
        self.forward, self.times = forward, times

    @cached_property
    def outputs(self) -> Array:
        return repeated(self.forward.outputs, self.times)

    def tangent(self, direction: Array) -> Array:
        return repeated(self.forward.tangent(direction), self.times)

    def gradient(self, residual: Array) -> Array:
        return self.forward.gradient(self._apart(residual).sum(0))

    def sq_norm(self, residual: Array, scale: Array | None = None) -> Array:
        parts = [self.forward.sq_norm(part, scale) for part in self._apart(residual)]
        return namespace(residual).concatenate(parts)

    def _apart(self, residual: Array) -> Array:
        return residual.reshape(len(residual), self.times, -1, residual.shape[2]).swapaxes(0, 1)


def repeated(values: Array, times: int) -> Array:
    """(K, B, N) as (K, times·B, N)."""
    return values if times == 1 else namespace(values).tile(values, (1, times, 1))


def probe(student: Student, state: State, batch: Batch, training: bool = False) -> Probe:
    forward = run(student, state.weights, batch.x, state.carried, training)
    return labelled(forward, student.loss.predict(forward.outputs), batch)


def labelled(forward: Forward, prediction: Array, batch: Batch) -> Probe:
    """The probe of a batch whose inputs have been through `forward` already."""
    residual = prediction - batch.y
    if batch.weight is not None:
        residual = residual * batch.weight
    return Probe(batch, forward, prediction, residual)
