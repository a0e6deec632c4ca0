"""`TeacherLoader`."""

import os
from collections.abc import Iterator, Sized
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import distributed, nn
from torch.utils.data import IterableDataset

from imt_agents.evaluation.resolving import TeacherLike
from imt_agents.loading import batches, running
from imt_agents.loading.choosing import Choosing, make_plan
from imt_agents.loading.passes import Passes
from imt_agents.loading.proxy import Loop
from imt_agents.loading.references import make_reference
from imt_agents.loading.report import row_report
from imt_agents.loading.stand_in import stand_in_options
from imt_agents.seeds import MAX_RUN_SEED
from imt_gym import TeachingError
from imt_gym.arrays import to_numpy
from imt_gym.datasets.checks import MAX_HORIZON
from imt_gym.errors import check_choice, check_count

if TYPE_CHECKING:
    from pandas import DataFrame

LOADING = (
    "collate_fn",
    "num_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
)
LOG_EVERY = 20


class TeacherLoader:
    """In place of a `DataLoader`: a teacher chooses, relabels and weights each batch.

    A batch has the form of the data set's items. Its labels are (batch, classes), each times its
    example's weight, which is how `cross_entropy` takes them.

    Args:
        model: The classifier that the loop trains. It is only ever run without gradients.
        dataset: Map-style, of (input, label, ...) tuples or of dicts.
        steps: How many batches one iteration gives.
        batch_size: For each process.
        teacher: A "ready:" name, a run folder, a built-in's name, or your own class or object.
        reference: A stronger model, or its logits for every row.
        validation: A data set with clean labels. Its rows are never taught, but they guide the
            teacher, so report on others.
        seed: Of the order of the rows and the teacher's noise.
        plain_steps: These first batches, up to two passes, are taught as drawn: an untrained model
            misleads a teacher. So is a whole run of fewer than twice as many.
        forward: A function from a model and a batch to logits, if the usual call will not do.
        log_dir: A folder for TensorBoard.
        loading: For the `DataLoader` within, such as `num_workers` or `collate_fn`.
    """

    def __init__(
        self,
        model: nn.Module,
        dataset: Any,
        steps: int = 2000,
        batch_size: int = 32,
        teacher: TeacherLike = "ready:general",
        reference: nn.Module | ArrayLike | None = None,
        validation: Any = None,
        seed: int = 0,
        plain_steps: int = 100,
        forward: running.Call = running.call_as_usual,
        log_dir: str | os.PathLike[str] | None = None,
        **loading: Any,
    ) -> None:
        if not isinstance(model, nn.Module):
            raise TeachingError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
        _check_dataset("dataset", dataset)
        if validation is not None:
            _check_dataset("validation", validation)
        for name in loading:
            check_choice("keyword", name, LOADING)
        check_count("steps", steps, 1, MAX_HORIZON)
        check_count("plain_steps", plain_steps, 0, MAX_HORIZON)
        check_count("seed", seed, 0, MAX_RUN_SEED)
        shared = distributed.is_available() and distributed.is_initialized()
        rank, world = (distributed.get_rank(), distributed.get_world_size()) if shared else (0, 1)
        rows = range(rank, len(dataset), world)
        check_count(f"With {len(rows)} rows, batch_size", batch_size, 1, min(len(rows), 4096))

        self.model, self.dataset, self.steps, self.batch_size = model, dataset, steps, batch_size
        self._forward, self._log_dir, self._loading = forward, None if rank else log_dir, loading
        loop = Loop(model, forward, steps, batch_size, seed, loading)
        self._reference = make_reference(loop, reference, validation, len(dataset))
        self._plan = make_plan(teacher, batch_size, len(rows))
        if steps < 2 * plain_steps:  # a model needs time to adapt to the teacher's batches
            plain_steps *= 2
        else:  # or a small pool's wrong labels would be learned by heart before it could help
            plain_steps = min(plain_steps, 2 * len(rows) // batch_size)
        self._passes = Passes(rows, batch_size, self._plan.draws, plain_steps, seed)
        self._choosing: Choosing | None = None
        self._step = 0

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Any]:
        """The rest of the current `steps` batches or, once they are given, as many again."""
        steps = range(self._step, (self._step // self.steps + 1) * self.steps)
        draws, seed = self._passes.draws(steps), self._passes.seed + self._step
        drawn = batches.drawn(self.dataset, draws, seed, **self._loading)
        with ExitStack() as stack:
            writer = None
            if self._log_dir is not None:
                from torch.utils.tensorboard import SummaryWriter

                writer = stack.enter_context(SummaryWriter(self._log_dir))
            for step, candidates in zip(steps, drawn, strict=True):
                batch, given, labels = self._teach(step, candidates)
                self._step = step + 1
                if writer and step % LOG_EVERY == 0:
                    for name, value in _summary(given, labels).items():
                        writer.add_scalar(f"teacher/{name}", value, step)
                yield batches.relabelled(batch, labels)

    def report(self) -> DataFrame:
        """For each row, in the data set's order: `times_taught`, `suspicion` and `suggested`.

        `suspicion` is the chance that the label is wrong, and `suggested` is the class that the
        outputs favour. Both are missing for a row that has not been scored.
        """
        if self._choosing is None:
            raise TeachingError("There is nothing to report yet. Train on the loader first.")
        return row_report(self._choosing.memory, self._choosing.labels)

    def state_dict(self) -> dict[str, Any]:
        """The step, and what is remembered of each row. A teacher's own state is not in it."""
        arrays = {name: torch.tensor(array) for name, array in self._arrays().items()}
        reference = {"reference": self._reference.state_dict()} if self._reference else {}
        return {"step": self._step, **arrays, **reference}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "labels" in state and len(state["labels"]) != len(self.dataset):
            raise TeachingError(f"This state is of a data set of {len(state['labels'])} rows.")
        if ("reference" in state) != bool(self._reference):
            raise TeachingError("Give the reference and validation that this state was saved with.")
        if self._reference:
            self._reference.load_state_dict(state["reference"])
        self._choosing = self._begin(len(state["class_counts"])) if "labels" in state else None
        for name, array in self._arrays().items():
            array[...] = to_numpy(state[name])
        self._step = state["step"]

    def _arrays(self) -> dict[str, np.ndarray]:
        if (own := self._choosing) is None:
            return {}
        rows = {name: vars(own.memory)[name] for name in ("average", "counts", "recent")}
        return rows | {"labels": own.labels, "class_counts": own.class_counts}

    def _begin(self, classes: int) -> Choosing:
        told = self._reference is not None
        options = stand_in_options(classes, self.steps, self.batch_size, told)
        return Choosing(self._plan, options, len(self.dataset), self._passes.seed)

    def _teach(self, step: int, candidates: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        """The batch, its own labels, and those to teach."""
        rows, plain = self._passes.draw(step), step < self._passes.plain_steps
        if not plain or self._choosing is None:
            logits = running.logits_of("model", self.model, candidates, self._forward)
        choosing = self._choosing = self._choosing or self._begin(logits.shape[1])
        y = batches.labels_of(candidates, len(choosing.class_counts))
        choosing.meet(rows, y)
        if plain:
            choosing.memory.counts[1, rows] += 1
            return candidates, y, y
        told = self._reference(step, candidates, rows, logits) if self._reference else None
        noise = self._passes.noise(step)
        places, labels = choosing.choose(step % self.steps, rows, y, logits, noise, told)
        return batches.subset(candidates, places), y[places], labels


def _check_dataset(name: str, dataset: Any) -> None:
    indexed = isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    if isinstance(dataset, IterableDataset) or not indexed:
        raise TeachingError(
            f"TeacherLoader draws rows by number, so {name} needs __len__ and __getitem__. "
            f"It is a {type(dataset).__name__}."
        )


def _summary(given: np.ndarray, taught: np.ndarray) -> dict[str, float]:
    weight = taught.sum(1)
    return {
        "relabelled": np.mean((given.argmax(1) != taught.argmax(1)) & (weight > 0)),
        "share_on_label": (given * taught).sum() / max(weight.sum(), 1e-12),
        "weight_spread": weight.std(),
    }
