"""Global search along one number, for every student at once."""

from collections.abc import Callable
from typing import NamedTuple

from imt_gym.arrays import Array, namespace, pick


class Effort(NamedTuple):
    points: int
    """The size of the first grid."""
    basins: int
    """How many of that grid's local minima are refined."""
    rounds: int
    """Each refinement narrows a basin to a quarter."""


EXACT = Effort(points=97, basins=3, rounds=10)
FINE = Effort(points=33, basins=2, rounds=4)
"""For a learned teacher, whose goal is not exact either."""
ROUGH = Effort(points=17, basins=1, rounds=2)
"""For learners and planners, which call the solver many times and goal it themselves."""


def minimise(score: Callable[[Array], Array], low: Array, high: Array, effort: Effort) -> Array:
    """Where between `low` and `high` (N,) `score`, from (C, N) to (C, N), is least, as (1, N)."""
    xp, like = namespace(low), {"dtype": low.dtype, "device": low.device}
    grid = low + (high - low) * xp.linspace(0, 1, effort.points, **like)[:, None]
    values = score(grid)
    edge = xp.full_like(values[:1], xp.inf)
    left, right = xp.concatenate((edge, values[:-1])), xp.concatenate((values[1:], edge))
    dips = xp.where((values < left) & (values <= right), values, xp.inf)
    centres = pick(grid, dips.argsort(0)[: effort.basins])

    width = (high - low) / (effort.points - 1)
    offsets = xp.linspace(-1, 1, 9, **like)[:, None, None]
    for _ in range(effort.rounds):
        near = (centres + width * offsets).clip(low, high)
        values = score(near.reshape(-1, len(low))).reshape(9, -1)
        centres = pick(near.reshape(9, -1), values.argmin(0)[None]).reshape(centres.shape)
        width = width / 4
    return pick(centres, xp.amin(values, 0).reshape(centres.shape).argmin(0)[None])
