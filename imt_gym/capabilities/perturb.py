"""`Perturb`: the teacher moves the inputs of a network's last layer (thesis §4.3.2)."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from imt_gym.arrays import Array, namespace
from imt_gym.batch import Batch
from imt_gym.capabilities.base import Capability
from imt_gym.capabilities.constraints import Ball
from imt_gym.classroom import Moment
from imt_gym.errors import check_number
from imt_gym.students import Mlp

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson


class Perturb(Capability):
    """The action is a shift of the hidden activations, no longer than `radius`.

    It travels as extra entries of the input, so it is still an example that reaches the student.
    """

    needs = ("mlp",)
    provides = frozenset({"continuous", "bounded"})

    def __init__(self, lesson: "Lesson", radius: float = 1.0) -> None:
        assert isinstance(lesson.student, Mlp)
        check_number("radius", radius, 1e-9, 1e3)
        self.ball, self.size = Ball(radius), lesson.student.hidden

    def space(self) -> spaces.Space[Any]:
        return spaces.Box(-1, 1, (self.size,), np.float32)

    def decode(self, moment: Moment, actions: Array) -> Batch:
        xp = namespace(actions)
        x = xp.broadcast_to(moment.x, (len(moment.x), *actions.shape[1:]))
        return Batch(xp.concatenate((x, self.ball.decode(actions))), moment.y)

    def options(self, moment: Moment) -> Batch:
        return moment.first

    def encode(self, moment: Moment, wanted: Batch) -> Array:
        """The last entries of `wanted.x` are the shift."""
        return self.ball.encode(self.ball.project(wanted.x[-self.size :]))
