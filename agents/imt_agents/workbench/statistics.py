"""The benchmark's statistics (after Agarwal et al. 2021)."""

from typing import NamedTuple

import numpy as np
from scipy.stats import trim_mean

from imt_agents.result import Result
from imt_gym.arrays import Array

RESAMPLES = 2000


class Scale(NamedTuple):
    """What one problem's scores are measured against."""

    sgd: Result
    reference: Result
    curve: str

    def scores(self, result: Result) -> Array:
        """Each episode's gain over SGD on that same episode, as a share of the reference's mean."""
        return (result.returns - self.sgd.returns) / (
            self.reference.returns - self.sgd.returns
        ).mean()

    def steps_to_threshold(self, result: Result) -> Array:
        """When each episode first does as well as SGD does at its end; infinity if never."""
        values = getattr(result, self.curve)
        steps = np.arange(values.shape[1]) if self.curve == "sq_dist" else result.curve_steps
        reached = values <= getattr(self.sgd, self.curve)[:, -1:]
        return np.where(reached.any(1), steps[reached.argmax(1)], np.inf)


def interquartile_mean(scores: Array, seed: int = 0) -> dict[str, float]:
    """Over problems and runs, of `scores` (problems, runs, episodes), with its 95% interval.

    The bootstrap redraws the runs and the episodes within each problem.
    """
    rng, (problems, runs, episodes) = np.random.default_rng(seed), scores.shape
    counts = rng.multinomial(episodes, np.full(episodes, 1 / episodes), (RESAMPLES, problems))
    means = np.einsum("bpe,pre->bpr", counts / episodes, scores)
    redrawn = np.take_along_axis(means, rng.integers(runs, size=means.shape), 2)
    low, high = np.quantile(trim_mean(redrawn.reshape(RESAMPLES, -1), 0.25, 1), [0.025, 0.975])
    return {"iqm": float(trim_mean(scores.mean(2).ravel(), 0.25)), "low": low, "high": high}
