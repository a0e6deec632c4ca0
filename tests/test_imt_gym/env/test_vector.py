"""The native vector environment, against SyncVectorEnv."""

import copy
import pickle
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from scipy import stats
from support import SHORT, make_vec, small_task

from imt_gym import AS_DRAWN, TeachingError


def assert_same(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_same(ours[key], theirs[key])
    elif isinstance(ours, tuple) or getattr(ours, "dtype", None) == np.dtype(object):
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b)
    elif ours is None:
        assert theirs is None
    else:
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("seed", [3, [9, 2, 9]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_episode_steps": 3},
        {"max_episode_steps": 5},
        {"optimizer": "adam", "batch_size": 2, "schedule": "linear", "reward": "progress"},
        {"task": "MoonsFamily"},
    ],
)
def test_it_equals_sync_vector_env(mode, seed, options):
    options = {"task": small_task(), "init": "random", "horizon": 5} | options
    ours = gym.make_vec("IMT/Mixup-v0", 3, autoreset_mode=mode, **options)
    theirs = gym.make_vec("IMT/Mixup-v0", 3, "sync", {"autoreset_mode": mode}, **options)
    assert ours.metadata["autoreset_mode"] is ours.autoreset_mode is mode
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert_same(ours.reset(seed=seed), theirs.reset(seed=seed))
    rng, ends = np.random.default_rng(0), 0
    for step in range(40):
        actions = rng.integers(3, size=3)
        result = ours.step(actions)
        assert_same(result, theirs.step(actions))
        assert "episode" not in result[4]
        ended = result[2] | result[3]
        ends += ended.sum()
        mask = ended & (mode is AutoresetMode.DISABLED)
        mask[1] |= step == 1  # from here on, students are out of step with one another
        if mask.any():
            given = {"reset_mask": mask}
            assert_same(ours.reset(options=given), theirs.reset(options=dict(given)))
            assert "reset_mask" in given
    assert ends >= 9


def test_each_instance_has_its_own_metadata():
    same = gym.make_vec(SHORT, 2, autoreset_mode="SameStep")
    assert gym.make_vec(SHORT, 2).metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    assert same.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP


def test_gymnasiums_vector_wrappers_work():
    wrappers = gym.wrappers.vector
    envs = wrappers.RecordEpisodeStatistics(wrappers.NormalizeObservation(make_vec()))
    envs.reset(seed=0)
    steps = [envs.step(np.ones(4, int)) for _ in range(12)]
    np.testing.assert_allclose(steps[-1][4]["episode"]["r"], sum(step[1] for step in steps))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_later_steps_leave_returned_arrays_alone_and_a_pickle_continues(mode):
    envs = make_vec(horizon=3, autoreset_mode=mode)
    envs.reset(seed=0)
    kept, copies = [], []
    for _ in range(8):
        kept.append(envs.step(np.arange(4) % 3))
        copies.append(copy.deepcopy(kept[-1]))
    assert_same(tuple(kept), tuple(copies))
    twin = pickle.loads(pickle.dumps(envs))
    for _ in range(8):
        assert_same(envs.step(np.zeros(4, int)), twin.step(np.zeros(4, int)))


def test_a_students_stream_depends_on_its_own_seed_alone():
    def drawn(capability, students, actions):
        envs = make_vec(capability, students, init="random", horizon=600)
        envs.reset(seed=[*range(100, 99 + students), 7])
        rows = [envs.weights[-1]]
        for _ in range(600):
            rows.append(envs.view.rows[-1, :1])
            envs.step(actions)
        return np.concatenate(rows)

    np.testing.assert_equal(drawn("Label", 1, AS_DRAWN), drawn("Select", 300, np.full(300, 2)))


def test_streams_are_uniform_and_independent():
    envs = make_vec("Mixup", 500, init="random", init_std=1.0, horizon=400)
    envs.reset(seed=0)
    assert stats.kstest(envs.weights.ravel(), "norm").pvalue > 0.001
    rows = []
    for _ in range(400):
        rows.append(envs.view.rows)
        envs.step(AS_DRAWN)
    rows = np.array(rows)
    for a, b in [
        (rows[::2], rows[1::2]),
        (rows[:, ::2], rows[:, 1::2]),
        (rows[..., 0], rows[..., 1]),
    ]:
        assert stats.chisquare(np.bincount((a * 45 + b).ravel(), minlength=45**2)).pvalue > 0.001


def test_a_bank_gives_each_episode_its_own_task():
    envs = make_vec("Select", 64, task="MoonsFamily", candidates="all", init="random")
    envs.reset(seed=0)
    tasks = [envs.episodes.tasks[index] for index in envs.view.core.state.task]
    assert len(set(tasks)) > 30
    rewards = envs.step(np.full(64, 5))[1]
    np.testing.assert_equal(envs.last_batch.x[:, 0], [task.x_train[5] for task in tasks])
    gaps = envs.weights - [task.w_star for task in tasks]
    np.testing.assert_allclose(rewards, -np.linalg.norm(gaps, axis=1))


def test_bad_use_is_refused_and_changes_nothing():
    envs = make_vec(horizon=1, autoreset_mode=AutoresetMode.DISABLED)
    with pytest.raises(TeachingError, match="reset"):
        envs.step(np.zeros(4, int))
    envs.reset(seed=0)
    for actions, cause in [
        ([0, 1, 3, 0], "Student 2"),
        ([0, 1], "shape"),
        (np.zeros((4, 1)), "shape"),
    ]:
        with pytest.raises(TeachingError, match=cause):
            envs.step(actions)
    assert not envs.weights.any()
    envs.step(np.zeros(4, int))
    with pytest.raises(TeachingError, match="reset_mask"):
        envs.step(np.zeros(4, int))
    with pytest.raises(TeachingError, match="number of students is 1,000,000,000"):
        make_vec(students=10**9)


def test_a_hundred_thousand_students_take_little_memory():
    small_task()
    tracemalloc.start()
    envs = make_vec(students=100_000, horizon=2)
    envs.reset(seed=0)
    for _ in range(4):
        envs.step(np.ones(100_000, int))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def test_a_reset_mask_may_be_a_tensor_that_numpy_cannot_read():
    envs = make_vec(students=2, device="cpu", autoreset_mode="Disabled", horizon=1)
    envs.reset(seed=0)
    ended = envs.step(torch.zeros(2, dtype=int))[2]

    class OnAGpu(torch.Tensor):
        __array__ = None

    envs.reset(options={"reset_mask": ended.as_subclass(OnAGpu)})
    assert not envs.view.step.any()


@pytest.mark.parametrize("option", ["lr", "reward", "levels"])
def test_setting_an_option_on_a_live_environment_raises(option):
    env = gym.make("IMT/Label-Moons-v0")
    assert env.lr == 0.01
    for change in (
        lambda: setattr(env, option, 1),
        lambda: gym.wrappers.TimeLimit(env, 5).set_wrapper_attr(option, 1),
        lambda: setattr(make_vec(), option, 1),
    ):
        with pytest.raises(AttributeError, match="frozen"):
            change()
