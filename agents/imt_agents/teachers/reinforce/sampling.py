"""Drawing actions from a seeded NumPy generator, on whichever device the students are."""

import numpy as np

from imt_gym.arrays import Array, like


def draw(probabilities: Array, rng: np.random.Generator) -> Array:
    """One choice (N,) from each column of `probabilities` (A, N)."""
    threshold = like(rng.random(probabilities.shape[1]), probabilities)
    return (probabilities[:-1].cumsum(0) < threshold).sum(0)
