"""Examples tried on the students without teaching them."""

from typing import NamedTuple

from imt_gym.arrays import Array
from imt_gym.batch import Batch
from imt_gym.students import Forward, Student


class Probe(NamedTuple):
    batch: Batch
    forward: Forward
    """The outputs, and products with their Jacobian."""
    prediction: Array
    """(K, C, N)"""
    residual: Array
    """weight · (prediction − label): the loss's gradient in the outputs, (K, C, N)."""


def probe(student: Student, weights: Array, batch: Batch) -> Probe:
    forward = student.forward(weights, batch.x)
    return labelled(forward, student.loss.predict(forward.outputs), batch)


def labelled(forward: Forward, prediction: Array, batch: Batch) -> Probe:
    """The probe of a batch whose inputs have been through `forward` already."""
    residual = prediction - batch.y
    if batch.weight is not None:
        residual = residual * batch.weight
    return Probe(batch, forward, prediction, residual)
