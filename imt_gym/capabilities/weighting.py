"""The capabilities that leave the example as it is and set its weight (thesis §5.2)."""

from typing import TYPE_CHECKING

from imt_gym.arrays import Array
from imt_gym.batch import Batch
from imt_gym.capabilities.base import Dial
from imt_gym.classroom import Moment
from imt_gym.errors import check_number

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson


class Reweight(Dial):
    """The example's weight is λ·max_weight."""

    def __init__(
        self, lesson: "Lesson", levels: int = 3, continuous: bool = False, max_weight: float = 2.0
    ) -> None:
        super().__init__(lesson, levels, continuous)
        check_number("max_weight", max_weight, 1e-6, 1e3)
        self.max_weight = float(max_weight)

    def blend(self, moment: Moment, lam: Array) -> Batch:
        return Batch(moment.x, moment.y, lam * self.max_weight)


class Filter(Reweight):
    """0 drops the example and 1 keeps it. A dropped example still uses up a step."""

    def __init__(self, lesson: "Lesson") -> None:
        super().__init__(lesson, levels=2, max_weight=1.0)
