"""Students of all ages, who live on from one truncated unroll to the next."""

import numpy as np
import torch

from imt_gym.classroom import State
from imt_gym.episodes import Episodes
from imt_gym.lesson import Lesson


class Population(torch.nn.Module):
    """Its state is held in buffers, so it is saved with the teacher and resuming is exact."""

    def __init__(self, lesson: Lesson, students: int) -> None:
        super().__init__()
        self.newcomers = Episodes(lesson.tasks, lesson, students)
        self.newcomers.reset(0)
        for index, part in enumerate(_flat(self.newcomers.moment.state)):
            self.register_buffer(str(index), part.clone())

    def renewed(self, seeds: np.ndarray, update: int, unroll: int, lifetime: int) -> State:
        """The students, with newcomers for those who lack `unroll` more steps of `lifetime`."""
        self.newcomers.reset(seeds)
        fresh, old = self.newcomers.moment.state, list(self.buffers())
        cohorts = lifetime // unroll
        # At first one cohort is replaced at each update, which spreads the ages out.
        cohort = torch.arange(len(seeds), device=old[1].device) % cohorts
        replaced = (old[1] + unroll > lifetime) | (cohort == update) | (update == 0)
        weights, step, task, *rest = (
            new.where(replaced, kept) for new, kept in zip(_flat(fresh), old, strict=True)
        )
        pending = None if fresh.pending is None else rest.pop()
        return State(weights, step, task, tuple(rest), pending)

    def keep(self, state: State) -> None:
        for buffer, part in zip(self.buffers(), _flat(state), strict=True):
            buffer.copy_(part.detach())


def _flat(state: State) -> list[torch.Tensor]:
    return [*state[:3], *state.slots, *([] if state.pending is None else [state.pending])]
