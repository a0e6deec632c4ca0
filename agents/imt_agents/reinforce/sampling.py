"""Drawing actions from a seeded NumPy generator, on whichever device the students are."""

import numpy as np

from imt_gym.arrays import Array, cast, to_device


def like(values: Array, other: Array) -> Array:
    """NumPy `values` on the device, and in the precision, of `other`."""
    device = None if isinstance(other, np.ndarray) else str(other.device)
    return cast(to_device(values, device), other.dtype)


def draw(probabilities: Array, rng: np.random.Generator) -> Array:
    """One choice (N,) from each column of `probabilities` (A, N)."""
    threshold = like(rng.random(probabilities.shape[1]), probabilities)
    return (probabilities[:-1].cumsum(0) < threshold).sum(0)
