"""`Select`: the teacher picks one real example (thesis §2.2.1)."""

from imt_gym.arrays import Array, dot
from imt_gym.batch import Batch
from imt_gym.classroom.capability import Capability, Predicted
from imt_gym.classroom.data import TaskData
from imt_gym.errors import check_count


class Select(Capability):
    """The action indexes this step's candidates or, with `candidates="all"`, the pool."""

    provides = frozenset({"selection", "discrete", "bounded"})
    batches = True

    def __init__(self, data: TaskData, candidates: int | str = 16) -> None:
        self.whole_pool = candidates == "all"
        if self.whole_pool:
            self.option_count = data.pool_size
            self.provides = self.provides | {"whole_pool"}
        else:
            check_count("candidates, unless 'all',", candidates, 1, 100_000)
            self.option_count = self.draws = int(candidates)

    @property
    def options_are_drawn(self) -> bool:
        return not self.whole_pool

    def decode(self, moment: Predicted, actions: Array) -> Batch:
        return (
            moment.data.examples(actions, moment.task) if self.whole_pool else moment.pick(actions)
        )

    def options(self, moment: Predicted) -> Batch:
        if self.whole_pool:
            return moment.data.pool(moment.task)
        return Batch(moment.x, moment.y)

    def encode(self, moment: Predicted, wanted: Batch) -> Array:
        x, y, _ = self.options(moment)
        return (dot(x - wanted.x, x - wanted.x) + dot(y - wanted.y, y - wanted.y)).argmin(0)[None]
