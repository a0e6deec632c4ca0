"""The intervals, against SciPy and in simulation."""

import numpy as np
import pytest
from scipy import stats

from imt_agents.experiments.statistics import interquartile_mean, mean_score, paired_scores

EPISODES, TRIALS = 100, 1500


def test_one_run_has_the_paired_t_interval():
    gains = np.random.default_rng(0).normal(size=(1, 30))
    found = mean_score(paired_scores(gains, np.ones(30))).interval()
    expected = stats.ttest_1samp(gains[0], 0).confidence_interval()
    np.testing.assert_allclose([found["low"], found["high"]], expected)


def test_the_interquartile_mean_is_scipys_and_the_reference_is_exactly_one():
    rng = np.random.default_rng(0)
    gains, reference = rng.standard_cauchy(size=(5, 3, 20)), rng.uniform(1, 9, 20)
    found = interquartile_mean([paired_scores(problem, reference) for problem in gains])
    assert found.value == pytest.approx(
        stats.trim_mean(gains.mean(2).ravel(), 0.25) / reference.mean()
    )
    own = interquartile_mean([paired_scores(reference[None], reference)] * 3)
    assert (own.value, own.interval()) == (1, {"low": 1, "high": 1})


def simulated(rng, levels, seeds, seed_noise):
    """Two agents that are equally good. Hard episodes are hard for all, and gains are skewed."""
    reference = rng.gamma(4, 0.25, (len(levels), EPISODES))
    agents = []
    for _ in range(2):
        skill = np.array(levels)[:, None] + seed_noise * rng.normal(size=(len(levels), seeds))
        luck = rng.normal(size=(len(levels), 1, EPISODES)) + rng.normal(
            size=(*skill.shape, EPISODES)
        )
        gains = skill[..., None] * reference[:, None] + 0.15 * luck
        agents.append(interquartile_mean(list(map(paired_scores, gains, reference, strict=True))))
    return agents


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "seeds", "seed_noise"),
    [
        ([0.8], 1, 0.0),
        ([0.8], 3, 0.01),
        ([0.8], 3, 0.1),
        ([0.6, 0.9], 3, 0.03),
        (np.linspace(0.5, 1, 9), 3, 0.03),
        ([0.8] * 7, 3, 0.1),
    ],
)
def test_the_intervals_cover_the_truth_95_times_in_100(levels, seeds, seed_noise):
    rng, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(TRIALS):
        first, second = simulated(rng, levels, seeds, seed_noise)
        for place, (estimate, truth) in enumerate(
            ((first, np.mean(levels)), (first.minus(second), 0))
        ):
            low, high = estimate.interval().values()
            covered[place] += low <= truth <= high
    chance = (0.95 * 0.05 / TRIALS) ** 0.5  # the simulation's own standard error
    np.testing.assert_allclose(covered / TRIALS, 0.95, atol=0.02 + chance)
