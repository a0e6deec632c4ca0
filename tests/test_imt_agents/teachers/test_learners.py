"""Each learner really learns a small problem."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from stable_baselines3 import PPO
from support import SHORT, THESIS_STATE, small_task

from imt_agents import evaluate, load, train
from imt_agents.env_setup import EnvSetup
from imt_agents.make_env import MakeEnv
from imt_agents.runs.folder import RunFolder
from imt_agents.teachers.building import make_teacher
from imt_agents.teachers.common.samples import distance_to_data, taught_examples
from imt_agents.teachers.common.simulation import own_goal
from imt_agents.teachers.origin import origin_of
from imt_agents.teachers.reinforce.teacher import advantages
from imt_gym import Task, TeachingError


def trained(agent, capability="Label", options=None, task="MoonsShort", **settings):
    env_id = f"IMT/{capability}-{task}-v0"
    return train(agent, env_id, env_kwargs=options, episodes=0, **settings)


def gain(teacher, over, **options):
    """The mean paired gain in return, less two standard errors."""
    setup = origin_of(teacher).setup
    shared = setup.options | {"task": setup.tasks, "features": None} | options
    ours = evaluate(teacher, episodes=60, env_kwargs=options, curve_points=1)
    gains = (
        ours.returns - evaluate(over, setup.env_id, 60, env_kwargs=shared, curve_points=1).returns
    )
    return gains.mean() - 2 * gains.std() / 60**0.5


def learned(teacher, **options):
    """The gain over the same teacher before it was trained."""
    setup, config = origin_of(teacher).setup, RunFolder(teacher.run_folder).config()
    own = setup.options | {"task": setup.task}
    before = train(
        config["agent"], setup.env_id, None, 0, own, steps=0, episodes=0, **config["settings"]
    )
    return gain(teacher, before, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("capability", "options"),
    [
        ("Label", {}),
        ("Mixup", {}),
        ("Select", {}),
        ("Label", {"reward": "final"}),
        ("Label", {"optimizer": "momentum", "lr": 0.01}),
        ("Label", {"optimizer": "adam", "lr": 0.03}),
        ("Select", {"skip": (0.1, 0.7)}),
        ("LabelSynthesis", {}),
    ],
)
def test_reinforce_beats_greedy(capability, options):
    teacher = trained("reinforce", capability, options, updates=16)
    assert gain(teacher, "greedy") > 0 and learned(teacher) > 0


@pytest.mark.slow
def test_reinforce_transfers_to_unseen_tasks():
    teacher = trained("reinforce", task="MoonsFamily", options={"lr": 0.1, "horizon": 100})
    assert gain(teacher, "greedy", task="MoonsFamilyTest") > 0
    assert learned(teacher, task="MoonsFamilyTest") > 0


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"continuous": True}])
def test_the_plain_policy_beats_sgd_on_the_thesis_state(options):
    teacher = trained("reinforce", "Mixup", {"features": THESIS_STATE} | options, updates=30)
    assert teacher.settings.policy == "mlp" and gain(teacher, "sgd") > 0 and learned(teacher) > 0


@pytest.mark.parametrize("capability", ["Label", "Select", "LabelSynthesis"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_the_untrained_direction_policy_is_greedy(capability, optimizer):
    options = {"task": small_task("softmax"), "optimizer": optimizer}
    ours, greedy = (
        evaluate(a, f"IMT/{capability}-v0", 5, env_kwargs=options) for a in ("reinforce", "greedy")
    )
    np.testing.assert_allclose(ours.sq_dist, greedy.sq_dist)


@pytest.mark.parametrize("options", [{"optimizer": "adam"}, {"knowledge": "hidden_target"}])
def test_the_direction_policys_slope_is_autograds(options):
    options = options | {"task": small_task("softmax"), "device": "cpu", "init": "random"}
    teacher, setup, _ = make_teacher("reinforce", EnvSetup("IMT/Mixup-v0", options))
    envs = MakeEnv(setup)(5)
    envs.reset(seed=0)
    rollout, moment = teacher.policy.rollout(np.random.default_rng(0)), envs.view.core
    actions = rollout.sample(None, envs.view)
    outputs, goal = torch.zeros_like(rollout.slopes[0], requires_grad=True), own_goal(moment)
    logits = teacher.policy.choice(
        moment, goal, teacher.policy.correction(moment, goal, outputs)
    ).logits
    logits.log_softmax(0).gather(0, actions[None]).sum().backward()
    np.testing.assert_allclose(rollout.slopes[0], outputs.grad, atol=1e-9)


def test_advantages_are_discounted_returns_less_the_groups_mean():
    rewards = np.random.default_rng(0).normal(size=(5, 4))
    to_go = np.array([sum(0.7 ** (u - t) * rewards[u] for u in range(t, 5)) for t in range(5)])
    expected = to_go - np.repeat([to_go[:, :2].mean(1), to_go[:, 2:].mean(1)], 2, axis=0).T
    np.testing.assert_allclose(advantages(rewards, 0.7, 2), expected / expected.std())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "steps"),
    [("ppo", 60_000), ("a2c", 100_000), ("dqn", 25_000), ("sac", 25_000), ("td3", 50_000)],
)
def test_each_sb3_preset_beats_sgd_and_reloads(agent, steps):
    teacher = trained(agent, "Mixup", {"continuous": agent in ("sac", "td3")}, steps=steps)
    assert gain(teacher, "sgd") > 0 and learned(teacher) > 0
    np.testing.assert_equal(evaluate(load(teacher.run_folder)).sq_dist, evaluate(teacher).sq_dist)
    assert not list(teacher.run_folder.rglob("*.zip"))
    train(out=teacher.run_folder, resume=True, steps=steps + 10_000, episodes=0)


def test_sb3_settings_reach_the_model_and_it_exports():
    teacher = trained("ppo", steps=0, gamma=0.5, policy_kwargs={"net_arch": [8]})
    teacher.export("model.zip")
    model = PPO.load("model.zip")
    assert (model.gamma, model.policy.net_arch) == (0.5, [8])
    np.testing.assert_equal(evaluate(model, SHORT, 5).sq_dist, evaluate(teacher, SHORT, 5).sq_dist)
    with pytest.raises(TeachingError, match="another environment"):
        evaluate(model, "IMT/Mixup-MoonsShort-v0")


@pytest.mark.parametrize(
    ("agent", "capability", "options", "settings", "cause"),
    [
        ("ppo", "LabelSynthesis", {"constraint": "none"}, {}, "needs bounded actions"),
        ("dqn", "LabelSynthesis", {}, {}, "needs discrete"),
        ("sac", "Label", {}, {}, "needs continuous"),
        ("unrolled", "Mixup", {}, {}, "continuous=True"),
        ("ppo", "Label", {}, {"gama": 0.9}, "Did you mean 'gamma'"),
        ("ppo", "Label", {}, {"n_steps": "many"}, "whole number"),
        ("reinforce", "Label", {}, {"gamma": 2.0}, "gamma must be"),
        ("reinforc", "Label", {}, {}, "Did you mean 'reinforce'"),
    ],
)
def test_a_mismatch_is_refused_before_anything_is_written(
    tmp_path, agent, capability, options, settings, cause
):
    with pytest.raises(TeachingError, match=cause):
        trained(agent, capability, options, **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("task", "policy"), [("Mnist35", "scorer"), ("Digits", "mlp")])
def test_reinforce_has_a_policy_that_fits_in_memory_for_a_hidden_student(task, policy):
    setup = EnvSetup(f"IMT/Select-{task}-v0", {"knowledge": "hidden_student"})
    assert make_teacher("reinforce", setup).settings["policy"] == policy


SMALL = {"updates": 30, "students": 16, "unroll": 25, "learning_rate": 0.01}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("capability", "options"),
    [
        ("LabelSynthesis", {}),
        ("InputSynthesis", {}),
        ("InputSynthesis", {"constraint": "none"}),
        ("JointSynthesis", {"constraint": "ball"}),
        ("Mixup", {"continuous": True}),
        ("LabelSynthesis", {"optimizer": "adam", "lr": 0.03}),
        ("LabelSynthesis", {"knowledge": "hidden_target"}),
        ("Mixup", {"knowledge": "hidden_both", "continuous": True}),
    ],
)
def test_unrolling_improves_on_the_untrained_teacher(capability, options):
    teacher = trained("unrolled", capability, options | {"horizon": 25}, **SMALL)
    assert learned(teacher) > 0


@pytest.mark.slow
def test_the_auxiliary_loss_keeps_examples_right_for_the_target():
    def targets_loss(weight):
        teacher = trained(
            "unrolled_thesis", "InputSynthesis", {"horizon": 20}, updates=40, auxiliary=weight
        )
        x, y = taught_examples(teacher, origin_of(teacher).setup.lesson)
        w = teacher.spec.lesson.data.task.w_star
        return np.logaddexp(0, -(2 * y - 1) * (x @ w[:2] + w[2])).mean()

    assert targets_loss(10.0) < 0.5 * targets_loss(0.0)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["gan", "vae"])
def test_generative_teachers_beat_sgd_with_more_realistic_examples(agent):
    def to_data(teacher):
        lesson = teacher.spec.lesson
        return distance_to_data(lesson.data.task, taught_examples(teacher, lesson)[0])

    options = {"horizon": 25}
    teacher = trained(agent, "InputSynthesis", options, updates=60, students=16, pretraining=300)
    assert gain(teacher, "sgd") > 0 and learned(teacher) > 0
    assert to_data(teacher) < to_data(trained("unrolled", "InputSynthesis", options, **SMALL))
    assert teacher.pictures()["samples"].shape[2] == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "capability", "options", "settings"),
    [
        ("reinforce", "Select", {}, {"updates": 8, "students": 32}),
        ("l2t", "Filter", {}, {"updates": 15}),
        ("reweighter", "Reweight", {"continuous": True}, {"updates": 20}),
        ("ppo", "Select", {"candidates": 4}, {"steps": 60_000}),
    ],
)
def test_teachers_learn_without_the_target(agent, capability, options, settings):
    teacher = trained(agent, capability, options | {"knowledge": "hidden_target"}, **settings)
    assert gain(teacher, "sgd") > 0 and learned(teacher) > 0


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["gan", "vae"])
def test_generative_teachers_learn_to_teach_a_network(agent):
    options = {"task": small_task("mlp", l2=0.0)}
    settings = {"updates": 20, "pretraining": 150, "learning_rate": 0.01, "unroll": 6}
    teacher = train(agent, "IMT/InputSynthesis-v0", env_kwargs=options, episodes=0, **settings)
    assert gain(teacher, "sgd") > 0 and learned(teacher) > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "capability", "options"),
    [
        ("unrolled", "ClassWeight", {"batch_size": 4}),
        ("unrolled", "Temperature", {"continuous": True}),
        ("reinforce", "Select", {"own_goal": 0.2, "init": "random"}),
    ],
)
def test_teachers_learn_to_set_the_loss_and_to_steer_a_student_with_a_goal(
    agent, capability, options
):
    options = options | {"task": "MoonsShort", "horizon": 30, "lr": 0.3}
    teacher = train(agent, f"IMT/{capability}-v0", None, 0, options, episodes=0, updates=20)
    assert gain(teacher, "sgd") > 0 and learned(teacher) > 0


@pytest.mark.slow
def test_reweighter_reads_the_hidden_state_and_learns_where_labels_are_wrong():
    # Where the second input is positive, the labels are random.
    x = np.random.default_rng(0).normal(size=(900, 2))
    y = np.where(x[:600, 1] > 0, np.arange(600) % 2, x[:600, 0] > 0)
    task = Task.from_arrays(x[:600], y, x_val=x[600:], y_val=x[600:, 0] > 0, student="mlp", lr=0.2)
    options = {"task": task, "knowledge": "hidden_target", "continuous": True, "horizon": 20}
    options |= {"whole_batch": True, "batch_size": 16}
    teacher = train("reweighter", "IMT/Reweight-v0", None, 0, options, episodes=0, updates=40)
    assert "hidden" in teacher.features and learned(teacher) > 0
    lines = evaluate(teacher, episodes=1, record=True).curriculum()
    weights = lines.weight.groupby(x[lines.row, 1] > 0).mean()
    assert weights[True] < weights[False] and lines.weight.mean() == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_l2t_learns_to_save_time_and_teaches_another_network():
    options = {"whole_batch": True, "batch_size": 4, "candidates": 16, "knowledge": "hidden_target"}
    options |= {"task": "Digits", "lr": 0.1, "horizon": 60, "target_accuracy": 0.8}
    options["features"] = ("loss", "margin", "confidence", "budget")
    teacher = train(
        "l2t", "IMT/Filter-v0", None, 0, options | {"validate_every": 4}, episodes=0, updates=8
    )
    other = Task.from_arrays(*load_digits(return_X_y=True), student="mlp")
    assert learned(teacher) > 0 and gain(teacher, "sgd", task=other, horizon=120) > 0


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["reinforce", "unrolled"])
@pytest.mark.parametrize("kind", ["mlp", "module"])
def test_network_students_can_be_trained_for(agent, kind):
    options = {"task": small_task(kind), "continuous": agent == "unrolled"}
    settings = {"updates": 12, "students": 32} | ({"policy": "mlp"} if agent == "reinforce" else {})
    teacher = train(agent, "IMT/Mixup-v0", env_kwargs=options, episodes=4, **settings)
    reloaded = evaluate(teacher.run_folder, env_kwargs={"task": options["task"]})
    np.testing.assert_equal(reloaded.sq_dist, evaluate(teacher).sq_dist)
    assert learned(teacher) > 0


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["direction", "mlp"])
def test_training_on_torch_matches_training_on_numpy(policy):
    ours, theirs = (
        trained("reinforce", options={"device": d}, updates=2, policy=policy) for d in (None, "cpu")
    )
    for a, b in zip(ours.policy.parameters(), theirs.policy.parameters(), strict=True):
        assert torch.allclose(a, b, atol=1e-3)
