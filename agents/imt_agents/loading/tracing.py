"""Following each draw through the data set and `collate_fn`, wherever those run.

Workers, and libraries that rebuild a loader from its parts, hand back nothing but the batch. So
the parts leave a note in shared memory: the rows of each batch, in its order, and its labels' mark.
"""

import contextlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import TensorDataset, default_collate

from imt_agents.seeds import kept_generators
from imt_gym.arrays import to_numpy

LABEL_KEYS = ("labels", "label", "target", "y")
MARKS = 8
TAG = 7_654_321
"""The first of the numbers that stand for places. No real column of a batch begins there."""
TRIAL_ROWS = 256
"""Once a `collate_fn` has kept the order of this many rows, it is tried only when in doubt."""


class Draw(list[Any]):
    """A batch's row numbers or, once they are fetched, its items."""

    def __init__(self, parts: Any, rows: np.ndarray, epoch: int, step: int, start: int) -> None:
        super().__init__(parts)
        self.rows, self.epoch, self.step, self.start = rows, epoch, step, start


class TracedDataset:
    """The user's data set, whose batches of items remember their draw."""

    def __init__(self, dataset: Any, plain: bool) -> None:
        vars(self).update(_dataset=dataset, _stacked=plain and type(dataset) is TensorDataset)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_dataset"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._dataset, name, value)  # as a `worker_init_fn` may

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, row: int) -> Any:
        return self._dataset[row]

    def __getitems__(self, draw: list[int]) -> Any:
        fetch = getattr(self._dataset, "__getitems__", None)
        if not isinstance(draw, Draw):
            return fetch(draw) if fetch else [self._dataset[row] for row in draw]
        if self._stacked:  # several times as fast as row by row
            return draw, list(self._dataset[torch.from_numpy(draw.rows)])
        items = self.__getitems__(list(draw))
        return Draw(items, draw.rows, draw.epoch, draw.step, draw.start)


class Tracer:
    """In the place of `collate_fn`. It returns the user's batch untouched."""

    def __init__(self, collate: Callable[[Any], Any], steps: int, rows: int, shared: bool) -> None:
        self.collate, self.untried = collate, float(TRIAL_ROWS)
        self.notes = torch.full((steps, 2 + MARKS), -1)
        """For each step: the epoch in which it was last fetched, its number of rows, its marks."""
        self.rows = torch.zeros(rows, dtype=torch.int64)
        if shared:
            self.notes.share_memory_()  # type: ignore[no-untyped-call]
            self.rows.share_memory_()  # type: ignore[no-untyped-call]

    def __call__(self, items: Any) -> Any:
        if isinstance(items, tuple):
            draw, batch = items
            rows, columns = draw.rows, list(_columns(batch))
        elif not isinstance(draw := items, Draw):
            return self.collate(items)
        elif self.collate is default_collate:
            rows, columns = draw.rows, list(_columns(batch := default_collate(list(items))))
        else:
            batch, places, columns = self._followed(list(items))
            rows = draw.rows[places]
        marks = [mark(column) for column in columns if len(column) == len(rows)][:MARKS]
        self.rows.numpy().put(draw.start + np.arange(len(rows)), rows, mode="wrap")
        self.notes.numpy()[draw.step] = draw.epoch, len(rows), *marks, *[-1] * (MARKS - len(marks))
        return batch

    def rows_of(self, step: int, start: int) -> np.ndarray:
        return self.rows.numpy().take(start + np.arange(self.notes.numpy()[step, 1]), mode="wrap")

    def _followed(self, items: list[Any]) -> tuple[Any, np.ndarray, list[np.ndarray]]:
        """The batch, each example's place among the items, and the columns that may be labels.

        To see where a `collate_fn` puts each item, it is also given them with their places for
        labels. Whatever does not then agree with the real labels is no match for anything.
        """
        keys = [_label_key(item) for item in items]
        labels = [None if k is None else str(item[k]) for item, k in zip(items, keys, strict=True)]
        numbered = [*map(_relabelled, items, keys, range(TAG, TAG + len(items)), strict=True)]
        trial = self._tried(numbered) if self.untried > 0 else None
        batch = self.collate(items)
        columns, unmoved = list(_columns(batch)), np.arange(len(items))

        def agreeing(places: np.ndarray) -> list[np.ndarray]:
            own = [labels[place] for place in places]
            return [] if None in own else [c for c in columns if _follows(c, own)]

        if trial is None and (found := agreeing(unmoved)):
            return batch, unmoved, found
        for tried in trial or self._tried(numbered):
            places = (tried - (tried.min() if len(tried) == len(items) else TAG)).astype(int)
            tags = abs(tried.min() - TAG) <= len(items) and len({*places} & {*unmoved}) == len(
                tried
            )
            if tags:
                self.untried -= len(items) if np.array_equal(places, unmoved) else -np.inf
                return batch, places, agreeing(places)
        self.untried -= len(items)
        return batch, unmoved, agreeing(unmoved) if self.untried < np.inf else []

    def _tried(self, items: list[Any]) -> list[np.ndarray]:
        with kept_generators(), contextlib.suppress(Exception):  # it may refuse such labels
            return list(_columns(self.collate(items)))
        return []


def mark(labels: np.ndarray) -> int:
    return zlib.crc32(labels.astype(np.float64).tobytes())


def _columns(part: Any) -> Iterator[np.ndarray]:
    """Whatever in a batch could be its labels: anything with one number for each example."""
    if isinstance(part, Tensor | np.ndarray):
        if part.ndim and len(part) and all(size == 1 for size in part.shape[1:]):
            fractional = (
                isinstance(part, Tensor) and part.is_floating_point()
            )  # NumPy lacks bfloat16
            values = to_numpy(torch.as_tensor(part).double() if fractional else part)
            yield from [values.ravel().astype(float)] if values.dtype.kind in "biuf" else []
    elif isinstance(part, list | tuple) and all(isinstance(value, Real) for value in part):
        yield from _columns(np.array(part))
    elif isinstance(part, Mapping | list | tuple):
        for value in part.values() if isinstance(part, Mapping) else part:
            yield from _columns(value)
    elif is_dataclass(part):
        yield from _columns([getattr(part, field.name) for field in fields(part)])


def _label_key(item: Any) -> Any:
    """Where an item's label is: under a usual key, or else its first number, or else its text."""
    if isinstance(item, Mapping):
        keys = [*(key for key in LABEL_KEYS if key in item), *item]
    else:
        keys = [*range(1, len(item)), 0] if isinstance(item, list | tuple) else []
    single = [k for k in keys if np.isscalar(item[k]) or getattr(item[k], "shape", 0) in ((), (1,))]

    def rank(key: Any) -> tuple[bool, int]:
        return key not in LABEL_KEYS, len(item[key]) if isinstance(item[key], str) else 0

    return min(single, key=rank, default=None)


def _relabelled(item: Any, key: Any, place: int) -> Any:
    if key is None:
        return item
    old = item[key]
    label = torch.full_like(old, place, dtype=torch.int64) if isinstance(old, Tensor) else place
    if isinstance(item, Mapping):
        return {**item, key: label}
    parts = [label if at == key else part for at, part in enumerate(item)]
    return getattr(type(item), "_make", type(item))(parts)


def _follows(column: np.ndarray, labels: list[str | None]) -> bool:
    """Whether equal labels have equal entries, as they do however a `collate_fn` encodes them."""
    if len(column) != len(labels):
        return False
    return len({*zip(labels, column.tolist(), strict=True)}) == len({*labels})
