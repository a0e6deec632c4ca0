"""The benchmark's statistics (after Agarwal et al. 2021)."""

from typing import NamedTuple

import numpy as np
from scipy.stats import bootstrap, trim_mean

from imt_agents.evaluation.result import Result

RESAMPLES = 2000


class Scale(NamedTuple):
    """What one problem's scores are measured against."""

    sgd: Result
    reference: Result
    curve: str

    def scores(self, result: Result) -> np.ndarray:
        """Each episode's gain over SGD on that same episode, as a share of the reference's mean."""
        return (result.returns - self.sgd.returns) / (
            self.reference.returns - self.sgd.returns
        ).mean()

    def steps_to_threshold(self, result: Result) -> np.ndarray:
        """When each episode first does as well as SGD does at its end; infinity if never."""
        values = getattr(result, self.curve)
        steps = np.arange(values.shape[1]) if self.curve == "sq_dist" else result.curve_steps
        reached = values <= getattr(self.sgd, self.curve)[:, -1:]
        return np.where(reached.any(1), steps[reached.argmax(1)], np.inf)


def interquartile_mean(scores: np.ndarray, seed: int = 0) -> dict[str, float]:
    """Over problems and runs, of `scores` (problems, runs, episodes), with its 95% interval.

    The bootstrap redraws the runs and the episodes within each problem.
    """
    problems, runs, episodes = scores.shape
    sizes = [size for size in (runs, episodes) if size > 1]  # SciPy will not redraw a lone value

    def statistic(*drawn: np.ndarray) -> float:
        picks = iter(drawn)
        means = [
            table[np.ix_(*(next(picks) if size > 1 else [0] for size in table.shape))].mean(1)
            for table in scores
        ]
        return float(trim_mean(np.ravel(means), 0.25))

    indices = [np.arange(size) for size in sizes] * problems
    low, high = bootstrap(
        indices, statistic, n_resamples=RESAMPLES, method="percentile", rng=seed
    ).confidence_interval
    return {"iqm": statistic(*indices), "low": low, "high": high}
