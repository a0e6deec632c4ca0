"""`Select`: the teacher picks one real example (thesis §2.2.1)."""

from typing import TYPE_CHECKING

from imt_gym.arrays import Array, dot, pick
from imt_gym.batch import Batch
from imt_gym.capabilities.base import Capability
from imt_gym.classroom import Moment
from imt_gym.errors import check_count

if TYPE_CHECKING:
    from imt_gym.lesson import Lesson


class Select(Capability):
    """The action indexes this step's candidates or, with `candidates="all"`, the pool."""

    def __init__(self, lesson: "Lesson", candidates: int | str = 16) -> None:
        self.whole_pool = candidates == "all"
        if self.whole_pool:
            self.option_count = lesson.pool_size
            self.provides = self.provides | {"whole_pool"}
        else:
            check_count("candidates, unless 'all',", candidates, 1, 100_000)
            self.option_count = self.draws = int(candidates)

    def decode(self, moment: Moment, actions: Array) -> Batch:
        rows = actions if self.whole_pool else pick(moment.rows, actions)
        return moment.lesson.examples(rows, moment.state.task)

    def options(self, moment: Moment) -> Batch:
        if self.whole_pool:
            return moment.lesson.pool(moment.state.task)
        return Batch(moment.x, moment.y)

    def encode(self, moment: Moment, wanted: Batch) -> Array:
        x, y, _ = self.options(moment)
        return (dot(x - wanted.x, x - wanted.x) + dot(y - wanted.y, y - wanted.y)).argmin(0)[None]
