"""The capabilities that set the loss (thesis §5.2; Wu et al. 2018).

The student keeps its own loss, and gets the example on which that has the same gradient.
"""

import numpy as np

from imt_gym.arrays import Array, dot, to_numpy
from imt_gym.batch import Batch
from imt_gym.capabilities.dial import Dial
from imt_gym.classroom.capability import Capability, Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.errors import TeachingError, check_number
from imt_gym.students.losses import class_shares
from imt_gym.students.strategies import weighted_by_class


class Temperature(Dial):
    """T·loss(logits / T), where T runs from 1/max_temperature to max_temperature, and is 1 at ½.

    The factor T keeps the gradient's size, so that the temperature is no learning rate.
    """

    needs = ("classes", "weights")
    keeps_inputs = batches = curved = True

    def __init__(
        self, data: TaskData, levels: int = 3, continuous: bool = False, max_temperature: float = 4
    ) -> None:
        super().__init__(data, levels, continuous)
        check_number("max_temperature", max_temperature, 1, 1e3)
        for option in ("class_weight", "screen"):
            if getattr(data.config, option) is not None:
                raise TeachingError(
                    f"Temperature cannot be combined with {option}, which would read the made-up "
                    f"label that carries the temperature as a real one. Leave {option} unset."
                )
        self.highest = float(max_temperature)

    def blend(self, moment: Predicted, lam: Array) -> Batch:
        tempered = moment.data.loss.predict(moment.outputs * self.highest ** (1 - 2 * lam))
        return Batch(moment.x, moment.y + moment.prediction - tempered)


class ClassWeight(Capability):
    """The action is each class's log weight. Weights average 1 over the pool."""

    needs = ("classes", "whole_batch")
    provides = frozenset({"continuous", "bounded"})
    keeps_inputs = batches = shared = True

    def __init__(self, data: TaskData, max_ratio: float = 100.0) -> None:
        check_number("max_ratio", max_ratio, 1, 1e6)
        self.max_ratio, self.size = float(max_ratio), data.loss.classes
        labels = to_numpy(data.y).reshape(len(data.tasks), data.pool_size, -1)
        self.shares = data.array(np.stack([*map(class_shares, labels)], -1)[:, None])

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        weights = self.max_ratio ** (actions / 2)
        mean = dot(moment.data.by_task(self.shares, moment.task), weights)
        return weighted_by_class(Batch(moment.x, moment.y), weights / mean)
