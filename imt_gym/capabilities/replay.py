"""`Replay`: weight each example of the batch drawn, and say how soon it should come back."""

from imt_gym.arrays import Array, cast
from imt_gym.batch import Batch
from imt_gym.classroom.capability import Capability, Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.errors import TeachingError, check_count
from imt_gym.replay import example_weights


class Replay(Capability):
    """Each example's action is a log weight and a log pace. `imt_gym.replay` has their meaning."""

    needs = ("classes", "weights", "whole_batch", "numpy")
    provides = frozenset({"continuous", "bounded", "replay"})
    keeps_inputs = batches = True
    size = 2

    def __init__(self, data: TaskData) -> None:
        check_count(f"With {data.pool_size} rows, batch_size", data.batch_size, 1, data.pool_size)
        if data.config.shared_action:
            raise TeachingError("Replay's weights average 1, so it has no shared_action.")

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        weights = example_weights(actions, moment.evidence.after)[0]
        return Batch(moment.x, moment.y, cast(weights, moment.y.dtype))
