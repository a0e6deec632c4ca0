"""Everything about N students that changes as they learn."""

from collections.abc import Callable
from typing import NamedTuple

from imt_gym.arrays import Array
from imt_gym.batch import Batch
from imt_gym.students.base import Carried
from imt_gym.students.optimizers import Slots


class State(NamedTuple):
    weights: Array
    """(P, N)"""
    step: Array
    """Steps taken so far, (N,)."""
    task: Array
    """Each student's index into the lesson's tasks, (N,)."""
    slots: Slots = ()
    """What the optimiser remembers, (P, N) each."""
    pending: Array | None = None
    """The gradients of an unfinished mini-batch, summed, (P, N)."""
    carried: Carried = ()
    """What the student keeps besides: a module's buffers (Q, N) and dropout seeds (N,)."""
    taught: Batch | None = None
    """The last step's examples, as the students took them. `map` leaves it out."""
    preference: Array | None = None
    """With `own_goal`, the weights that each student would rather have, (P, N)."""

    def map(self, change: Callable[..., Array], *others: State) -> State:
        """`change` applied to each array, and to the matching arrays of `others`."""
        weights, step, task, slots, pending, carried, _, preference = zip(
            self, *others, strict=True
        )
        return State(
            change(*weights),
            change(*step),
            change(*task),
            tuple(change(*slot) for slot in zip(*slots, strict=True)),
            None if self.pending is None else change(*pending),
            tuple(change(*part) for part in zip(*carried, strict=True)),
            preference=None if self.preference is None else change(*preference),
        )
