"""Collated batches as users have them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from imt_gym import TeachingError

LABEL_KEYS = ("labels", "label", "target", "y")


def drawn(dataset: Any, draws: Iterable[list[int]], seed: int, **loading: Any) -> Iterable[Any]:
    """The rows of each draw as a batch. `loading` is for the `DataLoader`."""
    if type(dataset) is TensorDataset and not loading:  # several times as fast as row by row
        return (subset(list(dataset.tensors), np.array(rows)) for rows in draws)
    generator = torch.Generator().manual_seed(seed)
    return DataLoader(dataset, batch_sampler=draws, generator=generator, **loading)


def label_key(batch: Any) -> Any:
    if isinstance(batch, tuple | list) and len(batch) > 1:
        return 1
    if isinstance(batch, Mapping) and (found := [key for key in LABEL_KEYS if key in batch]):
        return found[0]
    raise TeachingError(
        f"Each item must be (input, label, ...), or a dict with one of the keys {LABEL_KEYS}."
    )


def given_labels(batch: Any) -> Tensor:
    given = batch[label_key(batch)]
    if not isinstance(given, Tensor):
        raise TeachingError("Labels must be class indices. Map each class's name to its output.")
    return given


def labels_of(batch: Any, classes: int) -> np.ndarray:
    """Class indices or probabilities, as probabilities (C, K)."""
    given = given_labels(batch)
    y = given.cpu().double().reshape(len(given), -1).numpy()
    if y.shape[1] == classes and y.min() >= 0 and np.allclose(y.sum(1), 1, atol=1e-3):
        return y
    if y.shape[1] > 1 or (y % 1).any():
        raise TeachingError(
            "TeacherLoader is for classification: give each row a class index, or class "
            "probabilities that sum to 1. For regression, teach in an environment."
        )
    if (wrong := y[(y < 0) | (y >= classes)]).size:
        raise TeachingError(
            f"There is a label {wrong[0]:g}, but the model's {classes} outputs stand for the "
            f"labels 0 to {classes - 1}."
        )
    return (y == np.arange(classes)).astype(float)


def moved(batch: Any, device: torch.device) -> Any:
    return _mapped(batch, lambda part: part.to(device))


def subset(batch: Any, places: np.ndarray) -> Any:
    """A copy, so a model may work on it in place."""
    index = torch.from_numpy(places)
    return _mapped(batch, lambda part: part.index_select(0, index.to(part.device)), places)


def relabelled(batch: Any, labels: np.ndarray) -> Any:
    key = label_key(batch)
    changed = {key: torch.tensor(labels, dtype=torch.float32, device=batch[key].device)}
    if isinstance(batch, Mapping):
        return {**batch, **changed}
    return _rebuilt(batch, [changed.get(place, part) for place, part in enumerate(batch)])


def _mapped(part: Any, change: Callable[[Tensor], Tensor], places: Any = None) -> Any:
    """`change` on each tensor. Collating leaves text as a list, of which `places` are kept."""
    if isinstance(part, Tensor):
        return change(part)
    if isinstance(part, Mapping):
        return {key: _mapped(value, change, places) for key, value in part.items()}
    if isinstance(part, tuple | list) and not all(isinstance(item, str) for item in part):
        return _rebuilt(part, [_mapped(item, change, places) for item in part])
    return part if places is None else [part[place] for place in places]


def _rebuilt(like: Any, parts: list[Any]) -> Any:
    return like._make(parts) if hasattr(like, "_make") else type(like)(parts)
