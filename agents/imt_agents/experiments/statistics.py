"""The benchmark's statistics: interquartile means (Agarwal et al. 2021), with paired intervals.

A percentile bootstrap of three seeds gives intervals that are far too short. So the variance from
seeds and that from episodes are each estimated, and joined in a t interval (Satterthwaite 1946).
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from imt_agents.evaluation.result import Result


class Scores(NamedTuple):
    """One agent's, on one problem."""

    means: np.ndarray
    """(runs,)"""
    influence: np.ndarray
    """(runs, episodes): how each episode moves each mean, times their number. Rows sum to 0."""


def paired_scores(gains: np.ndarray, reference_gains: np.ndarray) -> Scores:
    """Mean gains (runs, episodes) as shares of the reference's (episodes,) on the same episodes."""
    unit = reference_gains.mean()
    means = np.array([run.mean() for run in gains]) / unit
    return Scores(means, (gains - means[:, None] * reference_gains) / unit)


class Scale(NamedTuple):
    """What one problem's scores are measured against."""

    baseline: Result
    reference: Result | None
    """With none, a score is in points of test accuracy."""
    curve: str

    def outcomes(self, result: Result) -> np.ndarray:
        return result.returns if self.reference else 100 * result.test_accuracy[:, -1]

    @property
    def reference_gains(self) -> np.ndarray:
        zero = self.outcomes(self.baseline)
        return self.outcomes(self.reference) - zero if self.reference else np.ones(len(zero))

    def scores(self, outcomes: np.ndarray) -> Scores:
        """Of `outcomes` (runs, episodes)."""
        return paired_scores(outcomes - self.outcomes(self.baseline), self.reference_gains)

    def by_episode(self, result: Result) -> np.ndarray:
        return (self.outcomes(result) - self.outcomes(self.baseline)) / self.reference_gains.mean()

    def steps_to_threshold(self, result: Result) -> np.ndarray:
        """When each episode first does as well as the baseline at its end; infinity if never."""
        values = getattr(result, self.curve)
        steps = np.arange(values.shape[1]) if self.curve == "sq_dist" else result.curve_steps
        ahead = values - getattr(self.baseline, self.curve)[:, -1:]
        reached = ahead >= 0 if self.curve == "test_accuracy" else ahead <= 0
        return np.where(reached.any(1), steps[reached.argmax(1)], np.inf)


class Estimate(NamedTuple):
    value: float
    by_episode: np.ndarray
    """Each episode's influence on it."""
    by_seeds: np.ndarray
    """(problems, 3): the variance of each problem's runs, its degrees of freedom, and the part of
    that variance which `by_episode` holds too."""

    def minus(self, other: Estimate) -> Estimate:
        """The two agents met the same episodes, and their seeds are independent."""
        seeds = np.concatenate([self.by_seeds, other.by_seeds])
        return Estimate(self.value - other.value, self.by_episode - other.by_episode, seeds)

    def interval(self) -> dict[str, float]:
        (seeds, freedom, shared), count = self.by_seeds.T, len(self.by_episode)
        episodes = max(self.by_episode.var(ddof=1) / count - shared.sum(), 0)
        parts, freedom = np.r_[episodes, seeds], np.r_[count - 1, freedom]
        reach = 0.0
        if parts.any():
            # A few seeds that happen to agree must not pass for many, so they count for more here.
            shares = parts * (1 + 2 / freedom)
            degrees = 1 / ((shares / shares.sum()) ** 2 / freedom).sum()
            reach = stats.t.ppf(0.975, degrees) * parts.sum() ** 0.5
        return {"low": self.value - reach, "high": self.value + reach}


def mean_score(scores: Scores) -> Estimate:
    return interquartile_mean([scores], trim=0)


def interquartile_mean(problems: list[Scores], trim: float = 0.25) -> Estimate:
    """Over problems and runs."""
    means, influence = (np.array(part) for part in zip(*problems, strict=True))
    (_, runs, episodes), cut = influence.shape, int(means.size * trim)
    kept = np.argsort(means, axis=None)[cut : means.size - cut]
    middle, weights = means.ravel()[kept], np.zeros(means.shape)
    weights.flat[kept] = 1 / len(kept)
    by_seeds = np.zeros((0, 3))
    if runs > 1:
        # Winsorising (Yuen 1974) suits problems whose runs overlap, and fails those that do not.
        overlapping = means.clip(middle[0], middle[-1]).var(1, ddof=1) * runs / len(kept) ** 2
        seeds = np.maximum(overlapping, means.var(1, ddof=1) / runs * weights.sum(1) ** 2)
        noise = influence.var(1, ddof=1).mean(1) / episodes * (weights**2).sum(1)
        by_seeds = np.stack([seeds, np.full(len(means), runs - 1), noise], 1)
    return Estimate(float(middle.mean()), np.tensordot(weights, influence, 2), by_seeds)
