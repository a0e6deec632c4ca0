"""`Replay`'s columns and passes, against autograd, counting and Gymnasium's own vector env."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import make, make_vec, small_task

from imt_gym import AS_DRAWN, TeachingError
from imt_gym.datasets.clusters import with_wrong_labels
from imt_gym.replay import COLUMNS, SUMMARY, ReplayMemory, assess, example_weights

OPTIONS = {"batch_size": 8, "horizon": 16, "knowledge": "hidden_target"}


def after_a_pass(logits, labels):
    """The memory, and the last batch's rows and evidence."""
    memory = ReplayMemory(1, len(labels))
    for rows in np.arange(len(labels)).reshape(-1, 50, 1):
        evidence = assess(logits.T[:, rows], labels[rows], memory.recall(rows), 0.0)
        memory.record(rows, evidence, np.zeros((2, 50, 1)))
    return memory, rows[:, 0], evidence


def with_errors(wrong, pairwise=False):
    rng, true = np.random.default_rng(0), np.arange(8000) % 10
    logits = 4 * np.eye(10)[true] + 2 * pairwise * np.eye(10)[(true + 1) % 10]
    return logits + rng.normal(0, 0.3, logits.shape), with_wrong_labels(true, wrong, rng, pairwise)


@pytest.mark.parametrize(
    ("wrong", "pairwise", "scattered"), [(0, False, 0), (0.3, False, 0.3), (0.3, True, 0)]
)
def test_it_estimates_the_shares_of_wrong_and_of_random_labels(wrong, pairwise, scattered):
    summary = dict(
        zip(SUMMARY, after_a_pass(*with_errors(wrong, pairwise))[2].summary[:, 0], strict=True)
    )
    assert summary["scattered"] ** 2 == pytest.approx(scattered, abs=0.03)
    assert summary["disputed"] ** 2 == pytest.approx(wrong, abs=0.03)


def test_not_random_turns_the_gradient_into_that_of_the_noisy_labels_likelihood():
    logits, labels = with_errors(0.3)
    _, rows, evidence = after_a_pass(logits, labels)
    share, y = evidence.summary[0, 0] ** 2, torch.tensor(labels[rows])
    z = torch.tensor(logits[rows], requires_grad=True)
    p = z.softmax(1)[range(50), y]
    (wanted,), (plain,) = (
        torch.autograd.grad(-chance.log().sum(), z, retain_graph=True)
        for chance in (p * (1 - share) + (1 - p) * share / 9, p)
    )
    class_means = evidence.after.classes[1, y, 0]
    weights = np.exp(evidence.examples[COLUMNS.index("not_random"), :, 0]) * class_means
    np.testing.assert_allclose(weights[:, None] * plain.numpy(), wanted, atol=1e-6)


def test_a_class_that_the_student_never_predicts_keeps_its_weight():
    labels = 1 * (np.arange(4000) % 10 == 0)
    _, rows, evidence = after_a_pass(np.tile([2.0, 0], (4000, 1)), labels)
    np.testing.assert_allclose(evidence.examples[:3, labels[rows] == 1], 0, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_pass_draws_each_row_as_often_as_its_pace_and_spreads_its_turns(seed):
    memory, rng = ReplayMemory(1, 200), np.random.default_rng(seed)
    assert sorted(memory.plan(0, np.arange(200), 200, (seed,))) == list(range(200))
    memory.by_row.visits[:], memory.wishes[0] = 1, rng.uniform(-2, 0.5, 200)
    order, pace = memory.plan(0, np.arange(200), 200, (seed,)), np.exp(memory.wishes[0])
    assert (
        len(order) == 200
        and (abs(np.bincount(order, minlength=200) - pace / pace.mean()) < 1).all()
    )
    twice = np.flatnonzero(np.bincount(order) == 2)
    assert min(np.ptp(np.flatnonzero(order == row)) for row in twice) > 60


@pytest.mark.parametrize("size", [1, 32])
def test_weights_average_about_1_whatever_the_teacher_asks(size):
    rng, past, weights = (
        np.random.default_rng(0),
        ReplayMemory(1, 1).recall(np.zeros((1, 1), int)),
        [],
    )
    for _ in range(600):
        own, mean = example_weights(rng.uniform(0.5, 1, (2, size, 1)), past)
        past = past._replace(weight=mean)
        weights.append(own)
    assert np.mean(weights) == pytest.approx(1, abs=0.04) and np.std(weights) > 0.4


def test_the_pace_decides_which_rows_come_back():
    env, drawn = make("Replay", "softmax", **OPTIONS | {"horizon": 40}), []
    env.reset(seed=0)
    for _ in range(40):
        drawn.append(rows := env.view.rows[0])
        env.step(np.stack([0 * rows, np.where(rows < 9, 1, -1)], 1).ravel().astype(np.float32))
    assert len(set(np.ravel(drawn[:4]))) == 32 and np.mean(np.ravel(drawn[8:]) < 9) > 0.85


def test_no_action_at_all_is_plain_training():
    def weights(action):
        env = make("Replay", "logistic", **OPTIONS)
        env.reset(seed=0)
        for _ in range(16):
            env.step(action)
        return env.weights

    np.testing.assert_allclose(weights(np.zeros(16, np.float32)), weights(AS_DRAWN))


def test_many_students_are_each_on_their_own_over_several_episodes():
    ours = make_vec("Replay", 3, "softmax", **OPTIONS)
    theirs = gym.make_vec("IMT/Replay-v0", 3, "sync", task=small_task("softmax"), **OPTIONS)
    np.testing.assert_allclose(ours.reset(seed=0)[0], theirs.reset(seed=0)[0], atol=1e-5)
    ours.action_space.seed(0)
    for _ in range(40):
        actions = ours.action_space.sample()
        np.testing.assert_allclose(ours.step(actions)[0], theirs.step(actions)[0], atol=1e-4)
    assert ours.unwrapped.feature_names[6:8] == ("not_random[1]", "remembered[1]")


def test_a_batch_larger_than_the_pool_is_refused():
    with pytest.raises(TeachingError, match="With 45 rows, batch_size"):
        make("Replay", batch_size=64)
