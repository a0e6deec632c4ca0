"""The native VecEnv, against DummyVecEnv over Monitor."""

import copy
import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize
from support import SHORT

from imt_gym import TeachingError, make_sb3_env


@pytest.mark.parametrize("cap", [None, 3, 5])
def test_it_equals_dummy_vec_env(cap):
    options = {"horizon": 5, "init": "random", "max_episode_steps": cap}
    ours = make_sb3_env(SHORT, 3, **options)
    theirs = DummyVecEnv([lambda: Monitor(gym.make(SHORT, **options))] * 3)
    assert isinstance(ours, VecEnv)
    ours.seed(4), theirs.seed(4)
    np.testing.assert_allclose(ours.reset(), theirs.reset(), atol=1e-6)
    for step in range(16):
        actions = (np.arange(3) + step) % 3
        found, expected = ours.step(actions), theirs.step(actions)
        for a, b in zip(found[:3], expected[:3], strict=True):
            assert a.dtype == b.dtype
            np.testing.assert_allclose(a, b, atol=1e-6)
        for done, a, b in zip(found[2], found[3], expected[3], strict=True):
            if not done:
                assert a == {}
                continue
            assert a.keys() == b.keys() and a["TimeLimit.truncated"] == b["TimeLimit.truncated"]
            np.testing.assert_allclose(
                a["terminal_observation"], b["terminal_observation"], atol=1e-6
            )
            assert [a["episode"][k] for k in "rl"] == pytest.approx([b["episode"][k] for k in "rl"])


def test_no_buffer_or_info_is_reused():
    envs = make_sb3_env(SHORT, 3, horizon=2)
    envs.reset()
    first = envs.step(np.zeros(3, int))
    kept = copy.deepcopy(first)
    assert len({id(info) for info in first[3]}) == 3
    second = envs.step(np.ones(3, int))
    returned = second[3][0]["episode"]["r"]
    second[1][:] += 100  # SB3 adds its bootstrap to the rewards in place
    envs.step(np.ones(3, int))
    np.testing.assert_equal(first, kept)
    assert second[3][0]["episode"]["r"] == returned < 0


def test_seeds_and_options_apply_once():
    envs = make_sb3_env(SHORT, 2, init="random")
    envs.seed(0)
    first = envs.reset()
    assert not np.array_equal(first, envs.reset())
    envs.set_options([{"w0": [1, 2, 3]}, {"w0": [4, 5, 6]}])
    envs.reset()
    np.testing.assert_equal(envs.get_attr("weights"), [[1, 2, 3], [4, 5, 6]])
    envs.seed(0)
    np.testing.assert_equal(envs.reset(), first)


def test_attributes():
    envs = make_sb3_env(SHORT, 2, render_mode="rgb_array")
    assert envs.get_attr("feature_names", 0) == [envs.feature_names]
    assert not envs.has_attr("action_masks")
    with pytest.raises(AttributeError, match="frozen"):
        envs.set_attr("lr", 1.0)
    envs.reset()
    assert envs.render().shape == (640, 720, 3)
    with pytest.raises(TeachingError, match="Did you mean 'IMT/Label-Moons-v0'"):
        make_sb3_env("IMT/Label-Moon-v0")


def test_stagger_mixes_ages_and_reports_only_whole_episodes():
    envs = make_sb3_env(SHORT, 10, horizon=10, stagger=True)
    envs.reset()
    infos = [info for _ in range(25) for info in envs.step(np.zeros(10, int))[3] if info]
    assert sorted(envs.view.step) == list(range(10))
    assert [info["TimeLimit.truncated"] for info in infos] == [True] * 9 + [False] * 16
    assert [info["episode"]["l"] for info in infos if "episode" in info] == [10] * 16


def test_sb3s_own_tools_work():
    def normalised():
        return VecNormalize(make_sb3_env(SHORT, 4, horizon=8))

    model = PPO("MlpPolicy", normalised(), n_steps=16, batch_size=32, seed=0)
    callback = EvalCallback(normalised(), eval_freq=16, verbose=0)
    model.learn(128, callback)
    assert np.isfinite(callback.last_mean_reward)
    assert {episode["l"] for episode in model.ep_info_buffer} == {8}
    plain = make_sb3_env(SHORT, 4, horizon=8)
    assert evaluate_policy(model, plain, 6, return_episode_rewards=True)[1] == [8] * 6


def test_a_registered_step_limit_is_honoured(monkeypatch):
    spec = dataclasses.replace(gym.spec("IMT/Label-Moons-v0"), id="Mine-v0", max_episode_steps=7)
    monkeypatch.setitem(gym.registry, "Mine-v0", spec)
    envs = make_sb3_env("Mine-v0", 2)
    envs.reset()
    assert [envs.step(np.zeros(2, int))[2].all() for _ in range(7)] == [False] * 6 + [True]
