"""Teachers on whole batches."""

import numpy as np
import pytest
from support import LINEAR, make_vec, small_task, torch_gradient, torch_loss, torch_twin

from imt_agents import compare, evaluate, load, train
from imt_agents.cli import main
from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation import estimates
from imt_agents.protocol import next_actions
from imt_agents.teachers.building import make_teacher
from imt_agents.teachers.greedy.teacher import Greedy
from imt_gym.datasets import load_tasks
from imt_gym.datasets.clusters import clusters


def started(agent, capability, students=2, settings=None, **options):
    options = {"task": small_task("mlp"), "whole_batch": True, "batch_size": 4} | options
    teacher, setup, _ = make_teacher(agent, EnvSetup(f"IMT/{capability}-v0", options), settings)
    episodes = setup.episodes(students)
    episodes.reset(0)
    return teacher, episodes


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*LINEAR, "mlp"])
@pytest.mark.parametrize(
    ("capability", "options"),
    [
        ("Label", {}),
        ("Distill", {"continuous": True}),
        ("Mixup", {}),
        ("Select", {}),
        ("Select", {"candidates": "all"}),
        ("LabelSynthesis", {}),
        ("Distill", {"shared_action": True}),
    ],
)
def test_greedy_beats_sgd(kind, capability, options):
    kind = "softmax" if (kind, capability) == ("mlp", "LabelSynthesis") else kind
    options = options | {
        "task": small_task(kind),
        "whole_batch": True,
        "batch_size": 4,
        "horizon": 100,
        "lr": 0.3,
    }
    greedy, sgd = (
        evaluate(a, f"IMT/{capability}-v0", 8, env_kwargs=options, curve_points=1)
        for a in ("greedy", "sgd")
    )
    if kind != "mlp":  # there, as with single examples, it is too short-sighted
        assert greedy.mean_dist < sgd.mean_dist
    assert greedy.sq_dist[:, 1].mean() < sgd.sq_dist[:, 1].mean()


def test_greedy_in_output_space_takes_the_label_nearest_to_the_targets():
    envs = make_vec("Label", 3, "module", whole_batch=True, batch_size=4, levels=2)
    observations, _ = envs.reset(seed=0)
    wanted = envs.view.target_outputs.argmax(2)
    envs.step(Greedy(envs.teacher_spec).act(observations, envs.view))
    np.testing.assert_equal(envs.last_batch.y.argmax(2), wanted)


@pytest.mark.parametrize("agent", ["rho_loss", "aligned"])
def test_the_top_of_the_published_score_is_taught(agent):
    options = {"knowledge": "hidden_target"} if agent == "aligned" else {}
    teacher, episodes = started(agent, "Select", 1, task=small_task("module", l2=0.0), **options)
    task, view, w = episodes.tasks[0], episodes.view(), episodes.weights()[0]
    x, y, _ = (part[0] for part in view.examples)
    if agent == "aligned":
        slope = torch_gradient(task, w, task.x_val, task.labels(task.y_val))
        scores = np.array([torch_gradient(task, w, x[[i]], y[[i]]) @ slope for i in range(16)])
    else:
        scores = np.subtract(
            *(
                [torch_loss(task, torch_twin(task, v), x[[i]], y[[i]]).item() for i in range(16)]
                for v in (w, task.w_star)
            )
        )
    episodes.step(next_actions(teacher, episodes))
    np.testing.assert_equal(
        np.sort(episodes.last_batch().x[0], 0), np.sort(x[np.argsort(-scores)[:4]], 0)
    )


def test_selective_backprop_picks_by_the_squared_percentile():
    teacher, episodes = started(
        "selective_backprop",
        "Select",
        3000,
        batch_size=1,
        candidates=3,
        task="Moons",
        init="random",
    )
    ranks = episodes.view().feature("loss").argsort(1).argsort(1)
    picked = ranks[np.arange(3000), next_actions(teacher, episodes).argmax(1)]
    np.testing.assert_allclose(np.bincount(picked) / 3000, np.array([1, 4, 9]) / 14, atol=0.03)


def test_infobatch_thins_the_easy_rows_without_bias_and_ends_with_all():
    teacher, episodes = started("infobatch", "Reweight", 100, horizon=64)
    weights = []
    for _ in range(64):
        episodes.step(next_actions(teacher, episodes))
        weights.append(episodes.last_batch().weight)
    assert (weights[0] == 1).all() and (np.array(weights[56:]) == 1).all()
    assert (
        np.mean(weights) == pytest.approx(1, abs=0.02)
        and np.mean(np.array(weights[30:56]) == 0) > 0.2
    )


@pytest.mark.parametrize("agent", ["rho_loss", "aligned"])
def test_a_clean_validation_split_helps_on_noisy_labels(agent):
    task = load_tasks("ClustersTest")[0]
    ours, sgd = (
        evaluate(a, "IMT/Select-Clusters-v0", 4, env_kwargs={"task": task}, curve_points=1)
        for a in (agent, "sgd")
    )
    assert ours.summary()["test_loss"] < sgd.summary()["test_loss"]


def test_aligned_weights_are_in_proportion_to_the_positive_alignment():
    options = {"knowledge": "hidden_target", "continuous": True, "max_weight": 4.0}
    teacher, episodes = started(
        "aligned", "Reweight", 1, task=small_task("module", l2=0.0), **options
    )
    task, w = episodes.tasks[0], episodes.weights()[0]
    x, y, _ = (part[0] for part in episodes.view().examples)
    slope = torch_gradient(task, w, task.x_val, task.labels(task.y_val))
    useful = np.clip([torch_gradient(task, w, x[[i]], y[[i]]) @ slope for i in range(4)], 0, None)
    episodes.step(next_actions(teacher, episodes))
    np.testing.assert_allclose(episodes.last_batch().weight[0], useful / useful.mean(), atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("env", "points"), [("Select-NoisyDigits", 3), ("Reweight-RareNines", 10)])
def test_aligned_gains_test_accuracy_on_wrong_labels_and_a_rare_class(env, points):
    ours, sgd = (evaluate(agent, f"IMT/{env}-v0", 4).summary() for agent in ("aligned", "sgd"))
    assert ours["test_balanced_accuracy"] > sgd["test_balanced_accuracy"] + points / 100


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "one_task"), [("reinforce", True), ("ppo", False)])
def test_one_shared_policy_learns_to_curate(agent, one_task):
    # At this budget, `reinforce` gets too little signal from shorter episodes or many tasks.
    env_id, options = "IMT/Curate-Clusters-v0", {"horizon": 120, "candidates": 32}
    options |= {"task": clusters()[0]} if one_task else {}
    settings = {"students": 24} | ({"n_steps": 10, "batch_size": 120} if agent == "ppo" else {})
    trained, untrained = (
        train(agent, env_id, env_kwargs=options, steps=steps, episodes=0, **settings)
        for steps in (72_000, 0)
    )
    unseen = {} if one_task else {"task": "ClustersTest"}
    after, before, reloaded = (
        evaluate(t, episodes=24, env_kwargs=unseen, curve_points=1).returns
        for t in (trained, untrained, load(trained.run_folder))
    )
    assert (after - before).mean() > 2 * (after - before).std() / 24**0.5
    np.testing.assert_equal(after, reloaded)


@pytest.mark.slow
def test_a_networks_table_leads_with_accuracy_and_a_long_run_says_so_at_once(capsys, monkeypatch):
    monkeypatch.setattr(estimates, "WORTH_SAYING", 0.0)
    main(
        [
            "train",
            "--env",
            "IMT/Curate-Clusters-v0",
            "--option",
            "horizon=10",
            "--steps",
            "1",
            "--episodes",
            "3",
        ]
    )
    said = capsys.readouterr()
    assert said.err.startswith("This run will take roughly")
    assert said.out.index("test_accuracy") < said.out.index("seconds") and "guessing" in said.out
    scores = compare(["random"], "IMT/Filter-Clusters-v0", 3, env_kwargs={"horizon": 10}).as_json()
    assert (scores["headline"], scores["reference"]) == ("test_accuracy", "sgd")
