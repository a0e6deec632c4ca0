"""What a release has saved must open in every later one, and an id must never change silently.

The files under fixtures/format_1 are never rewritten. For a new id, add its trajectory with:

    python tests/test_stored_data.py
"""

import dataclasses
import json
import re
import shutil

import gymnasium as gym
import numpy as np
import pytest
from support import ROOT, ids, quickly

from imt_agents import evaluate, train
from imt_agents.runs.folder import RunFolder
from imt_gym import ENVIRONMENTS, Task
from imt_gym.datasets import load_tasks

FORMAT_1 = ROOT / "tests/fixtures/format_1"
TRAJECTORIES = ROOT / "tests/fixtures/trajectories.json"
NETWORK_STEPS = ROOT / "tests/fixtures/network_steps.json"
NETWORKS = [name for name in ENVIRONMENTS if re.search("Mlp|Perturb|Augment|Nines|Cnn|Clus", name)]


def five_steps(env_id, **more):
    """Each step's reward, observation and movement from the starting weights."""
    options = {} if "task" in ENVIRONMENTS[env_id] else {"task": FORMAT_1 / "task.npz"}
    if env_id in ("IMT/Perturb-v0", "IMT/Augment-v0"):
        options = {"task": "MnistMlp"}
    env = gym.make(env_id, **options | quickly(env_id) | more)
    env.reset(seed=0)
    space, start = env.action_space, env.unwrapped.weights
    if isinstance(space, gym.spaces.MultiDiscrete):
        space = gym.spaces.Discrete(space.nvec[0])
    for step in range(5):
        action = (
            np.sin(step + np.arange(*space.shape), dtype=np.float32)
            if space.shape
            else (step + 1) % space.n
        )
        observation, reward, *_ = env.step(action + np.zeros(env.action_space.shape, int))
        yield reward, observation, env.unwrapped.weights - start


def trajectory(env_id):
    """Each step's reward, and two fixed projections of its observation."""
    return [
        [
            reward,
            *(seen @ wave(np.arange(len(seen))) / len(seen) ** 0.5 for wave in (np.sin, np.cos)),
        ]
        for reward, seen, _ in five_steps(env_id)
    ]


def trains_its_target(env_id):
    return re.search("MnistMlp|(Perturb|Augment)-v0", env_id)


def network_steps(env_id, lr_factor=1):
    """Each step's reward, and how far the weights have moved. Five steps change a network's
    distance too little for `trajectory` to see, so here w* is near and validation is at each step.
    """
    (task,) = load_tasks(quickly(env_id).get("task", ENVIRONMENTS[env_id].get("task", "MnistMlp")))[
        :1
    ]
    near = (
        {"task": dataclasses.replace(task, w_star=1.1 * task.w0)}
        if trains_its_target(env_id)
        else {}
    )
    steps = five_steps(env_id, lr=lr_factor * task.lr, validate_every=1, **near)
    return np.array([[reward, np.linalg.norm(moved)] for reward, _, moved in steps], float)


def matches(found, stored):
    """Within 2% of how much each column changes over the five steps."""
    return bool((abs(found - stored) <= 0.02 * np.ptp(stored, axis=0) + 2e-6).all())


@pytest.mark.parametrize("env_id", ids(ENVIRONMENTS))
def test_each_id_follows_its_stored_trajectory(env_id):
    # Networks run in float32, so a trained w* differs a little from one processor to another.
    tolerance = 0.03 if trains_its_target(env_id) else 3e-3 if env_id in NETWORKS else 1e-4
    stored = json.loads(TRAJECTORIES.read_text())[env_id]
    np.testing.assert_allclose(trajectory(env_id), stored, atol=tolerance, rtol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ids(NETWORKS))
def test_each_network_id_takes_its_stored_steps_and_no_others_would_pass(env_id):
    stored = np.array(json.loads(NETWORK_STEPS.read_text())[env_id])
    assert matches(network_steps(env_id), stored)
    assert not matches(network_steps(env_id, lr_factor=0.5), stored)
    assert not matches(np.c_[np.full(5, stored[:, 0].mean()), stored[:, 1]], stored)


def test_a_version_1_task_file_opens_whole():
    task = Task.load(FORMAT_1 / "task.npz")
    assert (task.student.kind, task.classes) == ("softmax", ("a", "b", "c"))
    assert (task.lr, task.horizon, task.l2, task.batch_size) == (0.05, 30, 0.02, 1)
    assert (len(task.x_train), len(task.x_test), len(task.x_val), len(task.held_out)) == (
        45,
        15,
        9,
        9,
    )
    assert task.notes and task.scaler.x_scale.min() > 0 and task.w_star.any()


@pytest.mark.parametrize("agent", ["reinforce", "reinforce-mlp", "unrolled", "ppo"])
def test_a_version_1_run_folder_scores_as_it_did_and_resumes(agent):
    shutil.copytree(FORMAT_1 / agent, "run")
    stored = json.loads((FORMAT_1 / agent / "result.json").read_text())
    expected = next(iter(stored["teachers"].values()))["mean_dist"]
    assert evaluate("run", episodes=stored["episodes"]).mean_dist == pytest.approx(
        expected, rel=1e-5
    )
    last = RunFolder("run").progress().last
    train(out="run", resume=True, steps=last + 1, episodes=0)
    assert RunFolder("run").progress().last > last


if __name__ == "__main__":
    for path, names, run in (
        (TRAJECTORIES, ENVIRONMENTS, trajectory),
        (NETWORK_STEPS, NETWORKS, network_steps),
    ):
        stored = json.loads(path.read_text()) if path.exists() else {}
        stored |= {name: np.round(run(name), 7).tolist() for name in names if name not in stored}
        lines = (f"{json.dumps(name)}: {json.dumps(steps)}" for name, steps in stored.items())
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
