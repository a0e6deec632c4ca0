"""The estimates that the guards rest on, for labels whose errors are known."""

import numpy as np
import pytest

from imt_gym.classroom.beliefs import beliefs, disputed_shares
from imt_gym.datasets.clusters import with_wrong_labels


def shares(classes, wrong, pairwise=False, skill=8.0):
    rng = np.random.default_rng(classes)
    true = np.arange(20_000) % classes
    given = with_wrong_labels(true, wrong, rng, pairwise)
    lesson = np.eye(classes)[true] + pairwise * np.eye(classes)[(true + 1) % classes] * 0.7
    logits = (skill * lesson + rng.normal(size=lesson.shape)).T[..., None]
    y = np.eye(classes)[given].T[..., None]
    return np.ravel(disputed_shares(beliefs(y, logits, logits, np.zeros(1), None)))


@pytest.mark.parametrize("classes", [3, 4, 5, 10, 100])
@pytest.mark.parametrize("wrong", [0, 0.1, 0.4])
def test_both_shares_estimate_uniform_noise(classes, wrong):
    assert shares(classes, wrong) == pytest.approx([wrong, wrong], abs=0.025)


@pytest.mark.parametrize("classes", [2, 3, 10, 100])
def test_systematic_errors_are_disputed_but_not_scattered(classes):
    assert shares(classes, 0.3, pairwise=classes > 2) == pytest.approx([0.3, 0], abs=0.025)


def test_a_weak_students_own_errors_are_not_scattered():
    disputed, scattered = shares(100, 0, skill=2.0)
    assert disputed > 0.25 > 0.05 > scattered
