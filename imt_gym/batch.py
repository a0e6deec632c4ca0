"""The one currency between teacher and student."""

from typing import NamedTuple

from imt_gym.arrays import Array, dense, namespace


class Batch(NamedTuple):
    """Examples: in the core x (D, C, N), y (K, C, N) and weight (C, N), where None means 1."""

    x: Array
    y: Array
    weight: Array | None = None


def student_first(batch: Batch, students: int) -> Batch:
    """A core batch as users get it: x (N, C, D), y (N, C) or (N, C, K), and weight (N, C)."""
    xp, batch = namespace(batch.y), batch._replace(x=dense(batch.x))
    weight = xp.ones_like(batch.y[0]) if batch.weight is None else batch.weight
    shape = (max(batch.x.shape[1], batch.y.shape[1], len(weight)), students)
    x, y = (xp.broadcast_to(a, (len(a), *shape)).swapaxes(0, 2) for a in (batch.x, batch.y))
    return Batch(x, y[:, :, 0] if y.shape[2] == 1 else y, xp.broadcast_to(weight, shape).T)
