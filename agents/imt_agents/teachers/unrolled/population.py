"""Students of all ages, who live on from one truncated unroll to the next."""

from functools import partial

import torch

from imt_gym.arrays import Array, from_torch, namespace, tensor
from imt_gym.classroom import Lesson, State
from imt_gym.env.episodes import Episodes


class Population(torch.nn.Module):
    """Its state is held in buffers, so it is saved with the teacher and resuming is exact."""

    def __init__(self, lesson: Lesson, students: int) -> None:
        super().__init__()
        self.newcomers = Episodes(lesson.data.tasks, lesson, students)
        self.newcomers.reset(0)
        self.state = self.newcomers.moment.state.map(self._buffer)

    def renewed(self, seeds: Array, update: int, unroll: int, lifetime: int) -> State:
        """The students, with newcomers for those who lack `unroll` more steps of `lifetime`."""
        self.newcomers.reset(seeds)
        age = self.state.step
        # At first one cohort is replaced at each update, which spreads the ages out.
        cohort = torch.arange(len(seeds), device=age.device) % (lifetime // unroll)
        replaced = (age + unroll > lifetime) | (cohort == update) | (update == 0)
        return self.newcomers.moment.state.map(partial(namespace(age).where, replaced), self.state)

    def keep(self, state: State) -> None:
        self.state.map(lambda buffer, part: buffer.copy_(part.detach()), state)

    def _buffer(self, part: Array) -> Array:
        buffer = tensor(part).clone()
        self.register_buffer(str(len(list(self.buffers()))), buffer)
        return from_torch(buffer)
