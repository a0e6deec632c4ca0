"""The single environment, and what Gymnasium and its users expect of it."""

import copy
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3
from support import SHORT, ids, make, make_vec, quickly

from imt_gym import AS_DRAWN, ENVIRONMENTS, TeachingError

READY = [env_id for env_id, options in ENVIRONMENTS.items() if "task" in options]


def rollout(env, seed, steps=12):
    env.action_space.seed(0)
    return [env.reset(seed=seed), *(env.step(env.action_space.sample()) for _ in range(steps))]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ids(READY))
def test_both_checkers_pass_without_warnings(env_id):
    env = gym.make(env_id, **quickly(env_id)).unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env, skip_render_check=env_id != SHORT)
        check_env_for_sb3(env)
    assert not hasattr(env, "compute_reward")
    assert len(env.feature_names) == len(set(env.feature_names)) == env.observation_space.shape[0]


def test_observations_lie_in_bounds_that_no_seed_changes():
    envs = [make(init="random", init_std=1e6) for _ in range(2)]
    for seed, env in enumerate(envs):
        assert all(step[0] in env.observation_space for step in rollout(env, seed))
    assert envs[0].observation_space == envs[1].observation_space


def test_the_seed_decides_the_episode():
    np.testing.assert_equal(rollout(make(init="random"), 7), rollout(make(init="random"), 7))
    env = make(init="random")
    first = env.reset(seed=7)[0]
    assert not np.array_equal(first, env.reset()[0])
    assert not np.array_equal(first, env.reset(seed=8)[0])


def test_nothing_returned_is_changed_by_a_later_step():
    env = make()
    env.reset(seed=0)
    kept = [(env.step(2), env.weights, env.last_batch) for _ in range(2)]
    copies = copy.deepcopy(kept)
    env.step(0)[0][:] = env.weights[:] = env.last_batch.x[:] = 99
    env.reset()
    np.testing.assert_equal(kept, copies)
    assert not np.shares_memory(kept[0][0][0], kept[1][0][0])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_in_mid_episode_continues_identically(clone):
    env = gym.make(SHORT, optimizer="adam", batch_size=2, init="random", render_mode="rgb_array")
    rollout(env, 0, steps=5)
    env.render()
    twin = clone(env)
    futures = [[*(e.step(t % 3) for t in range(195)), e.reset(), e.step(0)] for e in (env, twin)]
    np.testing.assert_equal(*futures)


def test_a_reset_in_mid_episode_starts_afresh():
    used = make(optimizer="adam", batch_size=2, reward="progress")
    rollout(used, 1, steps=5)
    steps = rollout(used, 2, steps=24)
    np.testing.assert_equal(
        steps, rollout(make(optimizer="adam", batch_size=2, reward="progress"), 2, 24)
    )
    assert [step[2] for step in steps[1:]] == [False] * 23 + [True]


def test_max_episode_steps_is_an_extra_cap():
    assert rollout(gym.make(SHORT, max_episode_steps=3), 0, steps=3)[-1][2:4] == (False, True)


def test_ids_work_in_spawned_workers():
    envs = gym.vector.AsyncVectorEnv([lambda: gym.make(f"imt_gym:{SHORT}")], context="spawn")
    np.testing.assert_equal(envs.reset(seed=0)[0][0], gym.make(SHORT).reset(seed=0)[0])
    envs.close()


def test_importing_and_stepping_load_no_heavy_library():
    code = f"""
import sys, gymnasium, imt_gym, imt_agents.cli
assert not {{"torch", "sklearn", "matplotlib", "scipy", "pandas"}} & set(sys.modules)
env = gymnasium.make("{SHORT}", render_mode="rgb_array")
env.reset(), env.step(0)
assert not {{"torch", "matplotlib", "imt_gym.env.render"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("task", ["Moons", "Diabetes", "Digits", "MnistMlp", "MoonsFamily"])
def test_frames_show_the_student_moving(task):
    env = make("Mixup", task=task, render_mode="rgb_array", lr=0.05)
    env.reset(seed=0)
    first = env.render()
    env.step(0)
    assert first.dtype == np.uint8 and first.shape == (320, 720, 3)
    assert (first[:, :380] != env.render()[:, :380]).any()


def test_the_rewards_agree_with_one_another():
    returns = {
        name: np.array([step[1] for step in rollout(make(reward=name), 0)[1:]])
        for name in ("distance", "progress", "final")
    }
    start = np.linalg.norm(make().task.w_star)
    assert returns["progress"].sum() == pytest.approx(returns["distance"].sum() + 12 * start)
    np.testing.assert_allclose(returns["final"], [0] * 11 + [-(returns["distance"][-1] ** 2)])


def test_starts():
    envs = make_vec(students=4000, task="Moons", init="random")
    envs.reset(seed=0)
    assert envs.weights.std() == pytest.approx(2, rel=0.03)
    envs = make_vec(kind="softmax", init="random")
    envs.reset(seed=0)
    np.testing.assert_allclose(envs.weights[:, :9].reshape(4, 3, 3).sum(1), 0, atol=1e-12)
    np.testing.assert_allclose(envs.weights[:, 9:].sum(1), 0, atol=1e-12)
    env = make()
    env.reset(options={"w0": [1, 2, 3, 4]})
    assert env.weights.tolist() == [1, 2, 3, 4]
    env.reset()
    assert env.weights.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("continuous", "action", "cause"),
    [
        (False, 3, "out of range"),
        (False, -1, "out of range"),
        (False, 0.5, "out of range"),
        (False, np.nan, "NaN"),
        (False, [0, 1], "shape"),
        (False, "left", "numbers"),
        (False, None, "numbers"),
        (True, [1.5], "out of range"),
        (True, [np.inf], "out of range"),
        (True, [np.nan], "NaN"),
        (True, [0.0, 0.0], "shape"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(continuous, action, cause):
    env, twin = (make("Mixup", continuous=continuous) for _ in range(2))
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(TeachingError, match=cause):
        env.step(action)
    np.testing.assert_equal(env.step(AS_DRAWN), twin.step(AS_DRAWN))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"options": {"w0": [1, 2]}, "seed": 5}, "has 4 weights"),
        ({"options": {"w0": [np.nan] * 4}}, "NaN"),
        ({"options": {"start": 0}}, "Unknown reset option"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_a_bad_reset_is_named_and_changes_nothing(arguments, cause):
    env, twin = make(), make()
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(TeachingError, match=cause):
        env.reset(**arguments)
    np.testing.assert_equal((env.step(0), env.reset()), (twin.step(0), twin.reset()))


@pytest.mark.parametrize(
    ("capability", "options", "cause"),
    [
        ("Label", {"horizn": 5}, "Did you mean 'horizon'"),
        ("Label", {"candidates": 5}, "Unknown option for Label"),
        ("Label", {"reward": "dist"}, "Did you mean 'distance'"),
        ("Label", {"features": ("displacment",)}, "Did you mean 'displacement'"),
        ("Label", {"horizon": 0}, "horizon must be"),
        ("Label", {"lr": float("nan")}, "lr must be"),
        ("Label", {"task": None}, "needs a task"),
        ("Label", {"task": "Mons"}, "Did you mean 'Moons'"),
        ("Label", {"task": ["Moons", "Digits"]}, "must share"),
        ("Label", {"device": "abacus"}, "cannot use device"),
        ("Select", {"candidates": "some"}, "candidates"),
        ("Smoothing", {"task": "Diabetes"}, "needs a classification task"),
        ("InputSynthesis", {"radius": 1.0}, "needs a ball constraint"),
        ("Perturb", {}, "two-layer student"),
    ],
)
def test_a_bad_option_is_named(capability, options, cause):
    with pytest.raises(TeachingError, match=cause):
        make(capability, **options)


def test_stepping_outside_an_episode_is_refused():
    env = make()
    with pytest.raises(TeachingError, match="reset"):
        env.step(0)
    rollout(env, 0)
    with pytest.raises(TeachingError, match="reset"):
        env.step(0)
