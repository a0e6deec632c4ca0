"""What lets the core be written once for NumPy and torch.

Core arrays keep the student on the last axis, so that a per-student number broadcasts:

    weights, gradients     (P, N)       P weights, N students
    inputs                 (D, C, N)    D features, C examples per student
    labels, outputs        (K, C, N)    K outputs

An axis of length 1 is shared: a pool that every student sees is (D, M, 1).
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from torch import Tensor


type Array = np.ndarray
"""A NumPy array or, with a `device`, a torch tensor that is used in the same ways.

It is checked as NumPy's type. Code that needs torch's own methods calls `tensor` first.
"""
type Scalars = Array | float
"""One number for all, or an array that broadcasts."""


class Namespace(Protocol):
    """`numpy` or `torch`."""

    inf: float
    float32: Any
    int64: Any
    linalg: Namespace

    def __getattr__(self, function: str) -> Callable[..., Array]: ...


def is_tensor(value: object) -> TypeGuard[Tensor]:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def shared(table: Any) -> Array:
    """Rows (M, size) as examples that every student sees, (size, M, 1)."""
    if is_sparse(table):
        return sys.modules["imt_gym.sparse"].SparseInputs(table)
    return table.T[:, :, None]


def dense(x: Any) -> Array:
    """Core inputs as an ordinary array."""
    return x.dense() if hasattr(x, "dense") else x


def namespace(array: Array) -> Namespace:
    """The module, `numpy` or `torch`, that `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def to_numpy(value: Any) -> np.ndarray:
    if type(value) is np.ndarray:
        return value
    return value.detach().cpu().numpy() if is_tensor(value) else np.asarray(value)


def to_device(value: Any, device: str | None) -> Array:
    """`value` as a NumPy array if `device` is None, and otherwise as a tensor on that device."""
    if device is None:
        return to_numpy(value)
    import torch

    # A tensor cannot be read-only, so it must not share memory with an array that is.
    return from_torch((value if is_tensor(value) else torch.from_numpy(np.array(value))).to(device))


def cast(array: Array, dtype: Any) -> Array:
    return array.astype(dtype, copy=False) if isinstance(array, np.ndarray) else array.to(dtype)


def tensor(array: Array) -> Tensor:
    """`array` for torch's own functions. It shares NumPy's memory, unless that is read-only."""
    if is_tensor(array):
        return array
    return sys.modules["torch"].from_numpy(array if array.flags.writeable else array.copy("K"))


def from_torch(values: Tensor) -> Array:
    """A tensor as the core's type. Nothing is copied."""
    return values  # type: ignore[return-value]


def detached(array: Array) -> Array:
    """`array` as a constant, through which no gradient flows."""
    return from_torch(array.detach()) if is_tensor(array) else array


def like(values: ArrayLike, other: Array) -> Array:
    """NumPy `values` on the device, and in the precision, of `other`."""
    device = None if isinstance(other, np.ndarray) else str(other.device)
    return cast(to_device(values, device), other.dtype)


def contiguous(array: Array) -> Array:
    """`array` in C order, in which sums over a short first axis are several times faster."""
    return np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array.contiguous()


def take(table: Array, rows: Array, axis: int = 0) -> Array:
    """`table[rows]` or `table[:, rows]`; on NumPy, `take` is several times faster."""
    if isinstance(table, np.ndarray):
        return table.take(rows, axis)
    return table[:, rows] if axis else table[rows]


def read_only(array: Array) -> Array:
    """`array` in a form through which it cannot be changed."""
    if not isinstance(array, np.ndarray):
        return array.clone()
    view = array.view()
    view.setflags(write=False)
    return view


def dot(a: Array, b: Array) -> Array:
    """The inner product over the first axis."""
    if not isinstance(a, np.ndarray):
        return (a * b).sum(0)
    size = len(a)
    if size == 1:
        return a[0] * b[0]
    if size > 256 and a.strides[0] == a.itemsize:  # long vectors, each in one piece
        return np.vecdot(a, b, axis=0)
    if size == 2 and a.ndim == 2:  # `einsum` takes longer to start
        return (product := a * b)[0] + product[1]
    return np.einsum("i...,i...->...", a, b)


def within(array: Array, limit: float | None) -> Array:
    """`array` clipped to ±`limit`, NaN included. Measuring it, which is cheaper, nearly always
    suffices.
    """
    if limit is None:
        return array
    if isinstance(array, np.ndarray):
        flat = array.ravel("K")
        with np.errstate(over="ignore", invalid="ignore"):
            if flat @ flat <= limit * limit:
                return array
    return namespace(array).nan_to_num(array, nan=limit).clip(-limit, limit)


def root(squared: Array) -> Array:
    """The square root, with a finite gradient at zero."""
    return np.sqrt(squared) if isinstance(squared, np.ndarray) else squared.clip(1e-36).sqrt()


def norm(vectors: Array) -> Array:
    """The length over the first axis, kept above zero so that one can divide by it."""
    return root(dot(vectors, vectors) + 1e-30)


def softmax(logits: Array) -> Array:
    """The softmax over the first axis."""
    xp = namespace(logits)
    odds = xp.exp(logits - xp.amax(logits, 0))
    return odds / odds.sum(0)


def pick(values: Array, choices: Array) -> Array:
    """From `values` (..., C, N), each student's `choices` (Q, N), as (..., Q, N)."""
    students = namespace(values).arange(values.shape[-1], device=values.device)
    if isinstance(values, np.ndarray) and values.flags.c_contiguous:  # several times as fast
        return values.reshape(*values.shape[:-2], -1).take(choices * len(students) + students, -1)
    return values[..., choices, students]
