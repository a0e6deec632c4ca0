"""The training, test and validation splits, from arrays or torch data sets, checked and scaled."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from imt_gym.arrays import is_sparse, to_numpy
from imt_gym.datasets.checks import as_finite, check_size
from imt_gym.datasets.labels import as_column
from imt_gym.errors import TeachingError

Splits = dict[str, np.ndarray]


class Scaler(NamedTuple):
    """What was subtracted from, and then divided into, the features and the regression target."""

    x_mean: np.ndarray
    x_scale: np.ndarray
    y_mean: float
    y_scale: float


def read_splits(splits: dict[str, tuple[Any, Any]]) -> tuple[Splits, Splits]:
    """Each split's inputs, in their own shape and type, and labels. An absent split is empty."""
    xs: Splits = {}
    ys: Splits = {}
    for split, (x, y) in splits.items():
        if y is None and _is_dataset(x):
            x, y = _unpacked(f"x_{split}", x)
        if (x is None) != (y is None) or (x is None and split == "train"):
            raise TeachingError(f"Give both x_{split} and y_{split}.")
        if x is None:
            x, y = xs["train"][:0], ys["train"][:0]
        if is_sparse(x) != is_sparse(xs.get("train", x)):
            raise TeachingError(f"x_train and x_{split} must both be sparse, or both dense.")
        if is_sparse(x):
            x = as_inputs(f"x_{split}", x)
        else:
            if len(shape := getattr(x, "shape", ())) > 1:
                _check_shape(f"x_{split}", shape)
            checked = as_finite(f"x_{split}", x, 1e150)
            x = given if (given := to_numpy(x)).dtype.kind in "iu" else checked
        if x.ndim < 2 or not math.prod(x.shape[1:]) or x.shape[1:] != xs.get("train", x).shape[1:]:
            raise TeachingError(
                f"x_{split} has shape {x.shape}. Give (rows, features), or (rows, ...) such as "
                "images, with the same features in every split."
            )
        xs[split], ys[split] = x, as_column(f"y_{split}", y)
        if len(x) != len(ys[split]):
            raise TeachingError(f"x_{split} has {len(x)} rows, but y_{split} has {len(ys[split])}.")
    return xs, ys


def as_inputs(name: str, x: Any) -> np.ndarray:
    """Finite numbers, in an array or else in a sparse matrix that is used like one."""
    if not is_sparse(x):
        return as_finite(name, x)
    from imt_gym.datasets.sparse import as_rows

    return as_rows(name, x)


def standardize(xs: Splits, ys: Splits, regression: bool) -> Scaler:
    """Scale every split in place, by the training split's statistics.

    An image is scaled as a whole: a pixel that is rarely lit would blow up on its own.
    """
    features = math.prod(xs["train"].shape[1:])
    if is_sparse(xs["train"]):
        from imt_gym.datasets import sparse

        mean, scale = sparse.statistics(xs["train"])
        if mean.any() or (scale != 1).any():
            xs |= {split: sparse.scaled(x, mean, scale) for split, x in xs.items()}
    else:
        train = xs["train"].reshape(-1, features if xs["train"].ndim == 2 else 1)
        mean, constant = train.mean(0), train.min(0) == train.max(0)
        for x in xs.values():
            x -= mean
        scale = np.where(constant, 1.0, np.sqrt(np.einsum("md,md->d", train, train) / len(train)))
        for x in xs.values():
            x /= scale
    y_mean, y_scale = (ys["train"].mean(), ys["train"].std()) if regression else (0.0, 1.0)
    if regression:
        ys.update({split: (y - y_mean) / y_scale for split, y in ys.items()})
    return Scaler(
        np.resize(mean, features), np.resize(scale, features), float(y_mean), float(y_scale)
    )


def sample_of(x: np.ndarray) -> np.ndarray:
    """A few rows to try a module on, with the extremes, which may be ids that it lacks."""
    rows = [
        *np.linspace(0, len(x) - 1, 6).astype(int),
        x.argmin() // x[0].size,
        x.argmax() // x[0].size,
    ]
    return x[rows]


def _check_shape(name: str, shape: tuple[int, ...]) -> None:
    check_size(shape[0], math.prod(shape[1:]), name, wide=len(shape) > 2)


def _is_dataset(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].utils.data.Dataset)


def _unpacked(name: str, dataset: Any) -> tuple[np.ndarray, Any]:
    """Every (input, label) of a data set, read once. Random augmentation is therefore frozen."""
    if (
        not hasattr(dataset, "__len__")
        or isinstance(dataset, sys.modules["torch"].utils.data.IterableDataset)
        or not len(dataset)
    ):
        raise TeachingError(f"{name} must be a map-style Dataset, with a length, and not empty.")
    first = dataset[0]
    if not isinstance(first, tuple | list) or len(first) != 2:
        raise TeachingError(f"Each item of {name} must be a pair (input, label).")
    like = to_numpy(first[0])
    _check_shape(name, (len(dataset), *like.shape))
    x, labels = np.empty((len(dataset), *like.shape), like.dtype), []
    for row in range(len(dataset)):
        inputs, label = dataset[row]
        if (inputs := to_numpy(inputs)).shape != like.shape:
            raise TeachingError(
                f"Item {row} of {name} has shape {inputs.shape}, not {like.shape}. Pad or crop."
            )
        x[row] = inputs
        labels.append(to_numpy(label))
    return x, np.array(labels)
