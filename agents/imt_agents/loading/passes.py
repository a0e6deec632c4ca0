"""The batch sampler: it plans each epoch, and finds the batch that a call of `loss` is about.

An epoch is planned as a whole when it begins, so the rows do not depend on how far workers or a
library run ahead, and a run resumes exactly.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import distributed

from imt_agents.loading.tracing import Draw, Tracer, mark
from imt_gym import TeachingError
from imt_gym.classroom.streams import episode_keys
from imt_gym.replay import ReplayMemory

NO_LOSS = (
    "The loop has not called loader.loss(logits, y), so nothing has been taught. Use it in place "
    "of F.cross_entropy. To only read the data, use a DataLoader, or torch.no_grad()."
)


def process() -> tuple[int, int]:
    """The rank and the number of processes. A loader may be made before they exist."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


class Passes:
    def __init__(
        self,
        rows: int,
        batch_size: int,
        drop_last: bool,
        seed: int,
        own: Any,
        collate: Any,
        workers: int,
    ) -> None:
        """`own` is the user's batch sampler, if they choose the rows themselves."""
        self.batch_size, self.drop_last, self.seed, self.own = batch_size, drop_last, seed, own
        self.memory, self.size = ReplayMemory(1, rows), rows
        self.order, self.starts = np.zeros(0, int), np.zeros(1, int)
        """This epoch's rows, and where each batch begins among them."""
        self.epoch, self.process = -1, process()
        self.position = self.issued = 0
        """The batches of this epoch that `loss` has passed, and those handed out."""
        self.tracer = Tracer(collate, len(self), rows + batch_size * len(self), workers > 0)
        self.late: list[list[int]] = []
        """The notes of the last epoch's batches that a loop which runs ahead may still hold."""
        self.planned = self.ended = self.exhausted = self.resumed = self.repeats = False
        self.needs_loss = False
        """Whether there is a teacher, and it has yet to see any logits."""

    def __len__(self) -> int:
        if self.own is not None:
            return len(self.own)
        share = -(-self.size // process()[1])
        return share // self.batch_size if self.drop_last else -(-share // self.batch_size)

    def __iter__(self) -> Iterator[Draw]:
        """A library that rebuilds the loader gets whole epochs, since it skips by itself."""
        ours, self.planned = self.planned, False
        if not ours:
            if self.exhausted and self.needs_loss and self.epoch and torch.is_grad_enabled():
                raise TeachingError(NO_LOSS)
            self.begin()
        for step in range(self.position * ours, len(self.starts) - 1):
            rows = self.order[self.starts[step] : self.starts[step + 1]]
            self.issued = self.issued if ours else step + 1
            yield Draw(rows.tolist(), rows, self.epoch, step, int(self.starts[step]))
        self.exhausted |= not ours

    def begin(self) -> None:
        """Plan the next epoch, unless this one was only looked at, or has just been restored."""
        if self.epoch >= 0 and self.process != process():
            raise TeachingError(
                f"This loader began as rank {self.process[0]} of {self.process[1]}. Start the "
                "process group before you first iterate over it."
            )
        done = self.position == len(self.starts) - 1
        if done or (not self.resumed and (self.exhausted or self.position)):
            self.late = self.tracer.notes[self.position : self.issued].tolist()
            self.epoch, self.position, self.process = self.epoch + 1, 0, process()
            self.resumed = False
            self._plan()
        self.issued, self.exhausted, self.ended = self.position, False, False

    def _plan(self) -> None:
        if self.own is not None:
            batches: list[Iterable[int]] = [[], *self.own]
            self.starts = np.cumsum([len(list(batch)) for batch in batches])
            self.order = np.array([row for batch in batches for row in batch], np.int64)
            return
        # Each process keeps to rows of its own, so that nothing has to pass between them.
        (rank, world), key = self.process, episode_keys(np.array([self.seed]), np.zeros(1, int))
        seed, size = (int(key[0]) % 2**64, self.epoch), -(-self.size // world)
        self.order = self.memory.plan(0, np.arange(rank, self.size, world), size, seed)
        self.starts = (np.arange(len(self) + 1) * self.batch_size).clip(max=size)

    def match(self, labels: np.ndarray) -> tuple[int, bool]:
        """The step whose batch has these labels, and whether it is the only one that could be.

        That may be the last step again, if the loop takes two losses of a batch.
        """
        first, wanted = max(self.position - 1, 0), mark(labels)
        while self.late:
            if wanted in self.late.pop(0)[2:]:
                return first, False
        notes = dict(enumerate(self.tracer.notes.numpy()[first : self.issued].tolist(), first))
        fetched = {step: note[2:] for step, note in notes.items() if note[0] == self.epoch}
        steps = [step for step, marks in fetched.items() if wanted in marks]
        if not steps:
            raise TeachingError(
                "These labels are not those of any batch that the loader has just given, so it "
                "cannot tell their rows. Pass one class index for each example, just as the batch "
                "has them. A collate_fn may sort or drop examples, but neither it nor the loop may "
                "mix them. For other data, use F.cross_entropy or torch.no_grad()."
            )
        new = [step for step in steps if step >= self.position]
        if not new:
            self.repeats = True
            return first, True
        if not all(step in fetched for step in range(self.position, new[0])):
            raise TeachingError(
                "Something has skipped the loader's batches. To resume, call load_state_dict "
                "first. With several processes it shares the rows out itself, so do not pass it "
                "to accelerator.prepare."
            )
        self.position, self.resumed, self.needs_loss = new[0] + 1, False, False
        return new[0], len(steps if self.repeats else new) == 1
