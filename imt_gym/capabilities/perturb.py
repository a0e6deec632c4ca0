"""`Perturb`: the teacher moves the inputs of a network's last layer (thesis §4.3.2)."""

from imt_gym.arrays import Array, namespace
from imt_gym.batch import Batch
from imt_gym.capabilities.constraints import Ball
from imt_gym.classroom.capability import Capability, Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.errors import check_number
from imt_gym.students import properties


class Perturb(Capability):
    """The action is a shift of the hidden activations, no longer than `radius`.

    It travels as extra entries of the input, so it is still an example that reaches the student.
    """

    needs = ("mlp",)
    provides = frozenset({"continuous", "bounded"})

    def __init__(self, data: TaskData, radius: float = 1.0) -> None:
        check_number("radius", radius, 1e-9, 1e3)
        self.ball, self.size = Ball(radius), properties(data.student).hidden

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        xp = namespace(actions)
        x = xp.broadcast_to(moment.x, (len(moment.x), *actions.shape[1:]))
        return Batch(xp.concatenate((x, self.ball.decode(actions))), moment.y)

    def encode(self, moment: Predicted, wanted: Batch) -> Array:
        """The last entries of `wanted.x` are the shift."""
        return self.ball.encode(self.ball.project(wanted.x[-self.size :]))
