import dataclasses
import json
import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import balanced_accuracy_score, r2_score
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from support import LINEAR, SHORT, data, small_task, torch_twin

from imt_agents import compare, evaluate, load, train
from imt_agents.ready import READY
from imt_agents.seeds import RANGE, Purpose, first_seed
from imt_agents.teachers.origin import origin_of
from imt_gym import Task, TeachingError, make_sb3_env


def test_a_result_holds_what_the_environment_gave():
    result = evaluate("random", SHORT, episodes=7)
    assert result.sq_dist.shape == (7, 101)
    assert result.mean_dist == pytest.approx(-result.returns.mean() / 100)
    assert result.final_sq_dist == np.median(result.sq_dist[:, -1])
    # Eq. 2.3 ties difficulty and usefulness to the change in distance.
    steps = result.curve_steps[1:]
    change = result.sq_dist[:, steps] - result.sq_dist[:, steps - 1]
    np.testing.assert_allclose(
        0.01 * result.difficulty[:, 1:] - 0.2 * result.usefulness[:, 1:], change, atol=1e-12
    )


def test_loss_and_accuracy_are_the_students():
    task = small_task()
    options = {"task": task, "constraint": "none"}
    result, w = evaluate("greedy", "IMT/JointSynthesis-v0", 2, env_kwargs=options), task.w_star
    right = (task.x_test @ w[:3] + w[3] > 0) == task.y_test
    margins = (2 * task.y_train - 1) * (task.x_train @ w[:3] + w[3])
    assert result.test_accuracy[0, -1] == pytest.approx(right.mean())
    assert result.train_loss[0, [0, -1]] == pytest.approx(
        [np.log(2), np.logaddexp(0, -margins).mean()]
    )


def test_sgd_is_the_same_in_every_environment_and_however_many_episodes_are_asked_for():
    expected = evaluate("sgd", SHORT, 9).sq_dist[:4]
    for capability in ("Mixup", "Select", "InputSynthesis"):
        np.testing.assert_allclose(
            evaluate("sgd", f"IMT/{capability}-MoonsShort-v0", 4).sq_dist, expected
        )
    assert not np.allclose(evaluate("sgd", SHORT, 4, seed=1).sq_dist, expected)


def test_training_selection_and_evaluation_never_share_a_seed():
    firsts = sorted(first_seed(purpose, seed) for purpose in Purpose for seed in (0, 1, 2**32 - 1))
    assert min(np.diff(firsts)) >= RANGE and firsts[0] > 2**33 and firsts[-1] + RANGE < 2**63


def test_a_comparison_adds_the_baselines_with_paired_intervals():
    scores = compare(["random"], "IMT/Smoothing-MoonsShort-v0", 50).as_json()["teachers"]
    assert list(scores) == ["random", "sgd", "greedy", "constant 2", "sgd_tuned", "greedy_tuned"]
    assert scores["constant 2"]["mean_dist"] == pytest.approx(scores["sgd"]["mean_dist"])
    gaps = np.subtract(
        *(evaluate(a, "IMT/Smoothing-MoonsShort-v0", 50).mean_dists for a in ("sgd", "greedy"))
    )
    expected = gaps.mean() + np.array([-1.96, 1.96]) * gaps.std() / 50**0.5
    np.testing.assert_allclose(scores["sgd"]["mean_dist_gap_interval"], expected, atol=0.002)


def test_compare_gives_each_setting_to_the_teachers_that_take_it():
    env_id = "IMT/Smoothing-Moons-v0"
    compared = compare(["smoothing", "ready:smoothing"], env_id, 3, lam=0.5)
    assert compared.title == env_id
    assert (
        compared.results["smoothing"].mean_dist
        == evaluate("smoothing", env_id, 3, lam=0.5).mean_dist
    )
    with pytest.raises(TeachingError, match="Unknown setting"):
        compare(["smoothing", "greedy"], env_id, 3, lamb=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in READY if "Clusters" not in READY[name]])
def test_each_ready_teacher_of_weights_beats_greedy(name):
    teacher = load(name)
    options = {"init": "fixed"}
    greedy = evaluate(
        "greedy", origin_of(teacher).setup.env_id, 8, env_kwargs=options, curve_points=1
    )
    assert (
        evaluate(name, episodes=8, env_kwargs=options, curve_points=1).mean_dist
        < 0.995 * greedy.mean_dist
    )


@pytest.mark.parametrize("kind", LINEAR)
def test_balanced_accuracy_r2_and_guessing_are_scikit_learns(kind):
    task = small_task(kind)
    frozen = dataclasses.replace(task, w0=task.w_star)
    compared = compare(["sgd"], "IMT/Filter-v0", 2, env_kwargs={"task": frozen})
    outputs = torch_twin(task, task.w_star)(torch.tensor(task.x_test)).detach().numpy()
    if task.classes:
        name, score, dummy = "test_balanced_accuracy", balanced_accuracy_score, DummyClassifier()
        said = outputs[:, 0] > 0 if kind == "logistic" else outputs.argmax(1)
    else:
        name, score, dummy, said = "test_r2", r2_score, DummyRegressor(), outputs[:, 0]
    assert getattr(compared.results["sgd"], name)[0, 0] == pytest.approx(score(task.y_test, said))
    guesses = dummy.fit(task.x_train, task.y_train).predict(task.x_test)
    assert compared.guessing[name] == pytest.approx(score(task.y_test, guesses))
    if task.classes:
        assert compared.guessing["test_accuracy"] == pytest.approx(np.mean(guesses == task.y_test))


@pytest.mark.parametrize("wrapped", ["normalised and stacked", "by gymnasium"])
def test_a_model_is_scored_on_observations_as_it_was_trained_on_them(wrapped):
    if wrapped == "by gymnasium":
        env = DummyVecEnv([lambda: gym.wrappers.NormalizeObservation(gym.make(SHORT))])
    else:
        env = VecFrameStack(VecNormalize(make_sb3_env(SHORT), norm_reward=False), 3)
    model = PPO("MlpPolicy", env, n_steps=64, seed=0).learn(128)
    result = evaluate(model, SHORT, 1)

    if wrapped == "by gymnasium":
        env.envs[0].update_running_mean = False
    else:
        env.venv.training = False
        model.save("model.zip")
        with pytest.raises(TeachingError, match="VecNormalize"):
            evaluate(PPO.load("model.zip"), SHORT)
    env.seed(first_seed(Purpose.EVALUATION, 0))
    observations, total = env.reset(), 0
    for _ in range(100):
        observations, reward, *_ = env.step(model.predict(observations, deterministic=True)[0])
        total += reward.item()
    assert result.returns[0] == pytest.approx(total, rel=1e-5)


class Noisy:
    def __init__(self, spec):
        self.offset = random.randrange(3)

    def act(self, observations, view):
        drawn = np.random.randint(3, size=len(observations))  # noqa: NPY002
        return (self.offset + drawn * torch.randint(2, drawn.shape).numpy()) % 3


def test_global_generators_are_seeded_for_a_score_and_left_as_they_were():
    before = random.getstate(), torch.get_rng_state()
    first, again, other = (evaluate(Noisy, SHORT, 4, seed).mean_dist for seed in (0, 0, 1))
    assert first == again != other
    assert random.getstate() == before[0] and torch.equal(torch.get_rng_state(), before[1])


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["random", "reinforce"])
def test_one_checkpoint_has_one_score_however_it_is_named(agent):
    teacher = train(agent, SHORT, "run", steps=12_800 * 2, episodes=6)
    stored = json.loads(Path("run/result.json").read_text())["teachers"][agent]["mean_dist"]
    assert {evaluate(t, episodes=6).mean_dist for t in (teacher, teacher, "run", load("run"))} == {
        stored
    }
    x, y = data("logistic", features=2)
    moved = {"task": Task.from_arrays(x @ [[1, 0.9], [0, 0.3]], y, horizon=30)}
    named = evaluate("run", episodes=6, env_kwargs=moved).mean_dist
    assert named == evaluate(load("run", **moved), episodes=6).mean_dist != stored


TEACHER = """
import numpy as np

class {name}:
    default_steps = 1
    def __init__(self, spec): ...
    def act(self, observations, view):
        from helper import ACTION
        return np.full(view.num_students, ACTION)
    def learn(self, make_env, steps, report): ...
    def save(self, folder): ...
    def load(self, folder): ...
"""


def write_teacher(folder, action, name="Mine"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "teacher.py").write_text(TEACHER.format(name=name) + f"# {folder}")
    Path(folder, "helper.py").write_text(f"ACTION = {action}")
    return f"{folder}/teacher.py:{name}"


def constant(action):
    return evaluate("constant", SHORT, 3, action=action).mean_dist


def test_each_run_gets_its_own_class_and_each_class_its_own_helpers():
    low, high, other = write_teacher("a", 0), write_teacher("b", 2), write_teacher("c", 1, "Other")
    for agent, run in ((low, "low"), (high, "high")):
        train(agent, SHORT, run, episodes=0)
    results = compare(["low", "high"], episodes=3, agent=[high, low]).results
    assert [results[run].mean_dist for run in ("low", "high")] == [constant(0), constant(2)]
    for wrong in (low, other):
        with pytest.raises(TeachingError, match="was trained with b/teacher"):
            evaluate("high", agent=wrong)
    write_teacher("b", 1)
    Path("b").rename("moved")
    assert evaluate("high", episodes=3, agent="moved/teacher.py:Mine").mean_dist == constant(1)


@pytest.mark.parametrize("name", ["greedy_v2", "greedy"])
def test_only_the_greedy_teacher_is_the_reference(name):
    train("random", SHORT, f"./{name}", episodes=0)
    compared = compare([Path(name)], episodes=3)
    assert compared.results[compared.reference].mean_dist == evaluate("greedy", SHORT, 3).mean_dist
    assert len(compared.results) == 6


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda: compare(["sgd"], env_kwargs={"horizon": 10**7}),
            "200 episodes with horizon 10,000,000",
        ),
        (lambda: train(env_kwargs={"horizon": 10**7}), "200 episodes with horizon 10,000,000"),
        (lambda: train(students=10**6), "students is 1,000,000"),
        (lambda: train("ppo", n_steps=10**8), "n_steps is 12,800,000,000"),
        (lambda: train(hidden=10**6), "hidden must be"),
    ],
)
def test_a_limit_is_met_before_any_work(call, cause, tmp_path):
    with pytest.raises(TeachingError, match=cause):
        call()
    assert not list(tmp_path.iterdir())


class Slotted:
    __slots__ = ()

    def __init__(self, spec): ...

    def act(self, observations, view):
        return view.scores.argmin(1)


def test_a_users_teacher_is_never_written_to_and_its_environment_is_still_known():
    env_id = "IMT/Mixup-MoonsShort-v0"
    teacher = train(Slotted, env_id, episodes=0)
    assert evaluate(teacher, episodes=3).mean_dist == evaluate("greedy", env_id, 3).mean_dist
    assert vars(train(Noisy, SHORT, episodes=0)).keys() == {"offset"}
