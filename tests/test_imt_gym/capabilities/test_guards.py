"""The estimates that the guards rest on, for labels whose errors are known."""

import numpy as np
import pytest
from support import make

from imt_gym import Task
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


@pytest.mark.parametrize(
    ("wrong", "pairwise", "steps", "free"),
    [(0.3, False, 200, True), (0.3, True, 20, False), (0, False, 20, True), (0, False, 200, False)],
)
def test_a_teacher_is_free_only_with_fresh_rows_or_random_errors(wrong, pairwise, steps, free):
    rng, true = np.random.default_rng(0), np.arange(1000) % 10
    logits = 3 * np.eye(10)[true] + 2 * pairwise * np.eye(10)[(true + 1) % 10]
    logits += 0.3 * rng.normal(size=logits.shape)
    given, identity = (
        with_wrong_labels(true, wrong, rng, pairwise),
        np.r_[np.eye(10).ravel(), [0] * 10],
    )
    task = Task.from_arrays(logits, given, w0=identity, lr=1e-12, batch_size=32, horizon=steps)
    env = make("Curate", task=task, knowledge="hidden_target")
    env.reset(seed=0)
    for _ in range(steps):  # the student is taught its own opinions, as far as the guards allow
        env.step(np.tile(np.float32([0, -1, 1, -1, -1, 0]), 128))
    x, taught, _ = env.last_batch
    rows = (x[:, None, 0] == logits[:, 0]).argmax(1)
    moved = 1 - taught[range(32), given[rows]].mean()
    # A clean label agrees with the student, so even a free teacher moves it little.
    assert moved > (0.1 if wrong else 1e-5) if free else moved < 1e-6
