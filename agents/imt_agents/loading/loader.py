"""`TeacherLoader`."""

import os
from collections.abc import Iterator, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, default_collate

from imt_agents.loading.losses import two_or_more, weighted_loss
from imt_agents.loading.passes import NO_LOSS, Passes, process
from imt_agents.loading.teachers import policy_of
from imt_agents.loading.tracing import TracedDataset
from imt_agents.seeds import MAX_RUN_SEED
from imt_gym import TeachingError
from imt_gym.arrays import to_numpy
from imt_gym.errors import check_choice, check_count, parameters
from imt_gym.replay import assess

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch.utils.tensorboard import SummaryWriter

LOG_EVERY = 50
FEWEST_ROWS = 30
"""For each class. With fewer, a model disputes right labels so often that teaching does harm."""
MEMORY = ("rows", "wishes", "means", "classes", "weight")


class TeacherLoader(DataLoader[Any]):
    """A `DataLoader` for classification, whose teacher reads the logits that you pass to `loss`.

    The teacher weights each example, and decides how often its row comes back in the next epoch.
    The batches are the data set's own, and the model is never run or held.

    Args:
        dataset: Any map-style data set, with a class index for each row.
        batch_size: For each process.
        epochs: How many times you will iterate over it. The teacher reads its progress from this.
        teacher: "ready:replay", "replay_rule", a run folder or teacher from a `Replay`
            environment, or a function like their `by_example`. None is plain training.
        seed: Of the order of the rows.
        log_dir: A folder for TensorBoard.
        loading: `DataLoader`'s other keywords. It shuffles by default. With `shuffle=False` or a
            sampler, you choose the rows, and the teacher only weights them.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 32,
        *,
        epochs: int = 1,
        teacher: Any = "ready:replay",
        seed: int = 0,
        log_dir: str | os.PathLike[str] | None = None,
        **loading: Any,
    ) -> None:
        _check(dataset, loading)
        check_count("batch_size", batch_size, 1, 2**20)
        check_count("epochs", epochs, 1, 10**9)
        check_count("seed", seed, 0, MAX_RUN_SEED)
        self.epochs, self._policy, self._log_dir = epochs, policy_of(teacher), log_dir
        drop_last, sampler = loading.pop("drop_last", False), loading.pop("sampler", None)
        own, shuffle = loading.pop("batch_sampler", None), loading.pop("shuffle", None)
        if own is None and (sampler is not None or shuffle is False):
            own = DataLoader(
                dataset, batch_size, sampler=sampler, drop_last=drop_last
            ).batch_sampler
        collate, workers = loading.pop("collate_fn", None), loading.get("num_workers", 0)
        self._passes = passes = Passes(
            len(dataset), batch_size, drop_last, seed, own, collate or default_collate, workers
        )
        passes.needs_loss = self._policy is not None
        traced: Any = TracedDataset(dataset, collate is None)
        super().__init__(traced, batch_sampler=passes, collate_fn=passes.tracer, **loading)
        # Lightning would share the rows out again, unless it finds a DistributedSampler.
        chosen = sampler if own is not None else DistributedSampler(traced, 1, 0)
        vars(self).update(batch_size=batch_size, drop_last=drop_last)
        vars(self).update(sampler=self.sampler if chosen is None else chosen)
        self._labels = np.zeros(len(dataset), np.int32)
        self._totals = np.zeros(4)
        """The steps and examples taught, and how far their weights and paces were from 1."""
        self._last: Tensor | None = None
        self._writer: SummaryWriter | None = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """An epoch or, after `load_state_dict`, the rest of one."""
        passes = self._passes
        passes.begin()
        passes.planned = True
        for step, batch in enumerate(super().__iter__(), passes.position):
            passes.issued = step + 1
            yield batch
        passes.ended = passes.exhausted = True
        passes.resumed = False
        # One epoch of several may be a look at the data before training.
        idle = passes.needs_loss and torch.is_grad_enabled()
        if idle and passes.epoch + 1 >= min(self.epochs, 2):
            raise TeachingError(NO_LOSS)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def loss(
        self,
        logits: Tensor,
        y: Tensor,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        pos_weight: Tensor | float | None = None,
    ) -> Tensor:
        """In the place of `F.cross_entropy`, or for one logit of its binary form.

        Under `torch.no_grad()`, as in validation, it is just that loss.

        Args:
            logits: (batch, classes); or (batch,) or (batch, 1) for two classes.
            y: The labels of a batch that this loader gave.
            weight: One for each class.
            ignore_index: A label that counts for nothing.
            reduction: "mean", "sum" or "none".
            label_smoothing: As in PyTorch.
            pos_weight: As in `binary_cross_entropy_with_logits`.
        """
        check_choice("reduction", reduction, ("mean", "sum", "none"))
        shape, (logits, y) = logits.shape, two_or_more(logits, y)
        each = self._teach(logits, y, ignore_index) if torch.is_grad_enabled() else None
        if pos_weight is not None:
            each = (1 + (pos_weight - 1) * y) * (1 if each is None else each.to(y.device))
        loss = weighted_loss(logits, y, each, weight, ignore_index, reduction, label_smoothing)
        return loss.reshape(shape) if loss.ndim and shape != logits.shape else loss

    def report(self) -> DataFrame:
        """For each row, in the data set's order: `times_taught`, `suspicion` and `suggested`.

        `suspicion` is above 0.5 if the label is probably wrong, and `suggested` is then a better
        one. Both are missing for a row that this process has not taught.
        """
        from imt_agents.loading.report import row_report

        if not self._totals[0]:
            raise TeachingError(NO_LOSS)
        return row_report(self._passes.memory, self._labels, _amounts(self._totals))

    def state_dict(self) -> dict[str, Any]:
        """Where this process is in the run, and what it remembers of each row."""
        passes = self._passes
        arrays = {name: getattr(passes.memory, name) for name in MEMORY}
        arrays |= {"order": passes.order, "starts": passes.starts}
        arrays |= {"labels": self._labels, "totals": self._totals}
        place = {"epoch": passes.epoch, "position": len(self) if passes.ended else passes.position}
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        return self._identity() | place | {"step": int(self._totals[0])} | tensors

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, own in self._identity().items():
            if state.get(name) != own:
                raise TeachingError(
                    f"This state was saved with {name} = {state.get(name)}, and here that is "
                    f"{own}. Make the loader as it was, and give each process its own state."
                )
        passes = self._passes
        arrays = {k: to_numpy(v).copy() for k, v in state.items() if isinstance(v, Tensor)}
        vars(passes.memory).update({name: arrays[name] for name in MEMORY})
        passes.order, passes.starts = arrays["order"], arrays["starts"]
        self._labels, self._totals = arrays["labels"], arrays["totals"]
        passes.epoch, passes.position = state["epoch"], state["position"]
        passes.process, passes.resumed = process(), True
        passes.issued, passes.ended = passes.position, False
        passes.needs_loss &= not state["step"]

    def _identity(self) -> dict[str, Any]:
        (rank, processes), passes = process(), self._passes
        sizes = {"row_count": passes.size, "batch_size": passes.batch_size}
        return {"seed": passes.seed, "rank": rank, "processes": processes} | sizes

    def _teach(self, logits: Tensor, y: Tensor, ignore_index: int) -> Tensor | None:
        """The weight of each example; None for plain ones."""
        passes, position = self._passes, self._passes.position
        labels = to_numpy(y) if logits.ndim == 2 and y.shape == logits.shape[:1] else np.zeros(0)
        try:
            step, sure = passes.match(labels)
        except TeachingError:
            if self._policy:
                raise
            return None
        if passes.position == position:
            return self._last if sure else None
        self._last, self._totals[0] = None, self._totals[0] + 1
        scores = to_numpy(logits.float())
        used = (labels != ignore_index) & (labels >= 0) & (labels < scores.shape[1])
        used &= np.isfinite(scores.max(1))  # half precision can overflow
        if not (sure and used.any()):  # two batches with the same labels cannot be told apart
            return None
        rows = passes.tracer.rows_of(step, passes.starts[step])[used]
        self._labels[rows] = labels[used]
        each = np.ones(len(labels), np.float32)
        each[used] = self._weights(rows[:, None], scores[used], labels[used])
        self._last = torch.from_numpy(each) if self._policy else None
        return self._last

    def _weights(self, rows: np.ndarray, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        passes, memory = self._passes, self._passes.memory
        done = (passes.epoch + (passes.position - 1) / (len(passes.starts) - 1)) / self.epochs
        past = memory.recall(rows)
        evidence = assess(logits.T[:, :, None].copy(), labels[:, None], past, min(done, 1))
        actions = np.zeros((1, len(rows), 2))
        if self._policy and passes.size >= FEWEST_ROWS * logits.shape[1]:
            seen = (part.T.astype(np.float32) for part in evidence[:2])
            actions = np.asarray(self._policy(*seen))
            if actions.shape != (1, len(rows), 2) or not abs(actions).max() <= 1:
                raise TeachingError("A teacher must give (1, batch, 2) numbers from −1 to 1.")
        weights = memory.record(rows, evidence, actions.T)[:, 0]
        now = np.array([1, len(rows), abs(weights - 1).sum(), abs(1 / past.rows[-1] - 1).sum()])
        self._totals[1:] += now[1:]
        if self._log_dir is not None and self._totals[0] % LOG_EVERY == 1 and not process()[0]:
            self._log(_amounts(now) | {"random_labels": evidence.summary[0, 0] ** 2})
        return weights

    def _log(self, scalars: dict[str, float]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = self._writer or SummaryWriter(self._log_dir)
        for name, value in scalars.items():
            self._writer.add_scalar(f"teacher/{name}", value, int(self._totals[0]))
        self._writer.flush()


def _amounts(totals: np.ndarray) -> dict[str, float]:
    weight, draws = totals[2:] / max(2 * totals[1], 1)
    return {"weight_moved": weight, "draws_moved": draws}


def _check(dataset: Any, loading: dict[str, Any]) -> None:
    if isinstance(dataset, torch.nn.Module):
        raise TeachingError(
            "TeacherLoader takes no model. Write TeacherLoader(dataset, batch_size, epochs=...), "
            "and in the loop loader.loss(model(x), y)."
        )
    indexed = isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    if isinstance(dataset, IterableDataset) or not indexed or not len(dataset):
        raise TeachingError(
            "TeacherLoader draws rows by number, so the data set needs __len__, __getitem__ and "
            f"at least one row. It is a {type(dataset).__name__}."
        )
    for name in loading:
        check_choice("keyword", name, [*parameters(DataLoader.__init__)][3:])
    if loading.get("in_order") is False:
        raise TeachingError(
            "TeacherLoader follows its batches by their order. Leave in_order unset."
        )
