"""A curriculum and the user's own data must be enough to make the student again."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from support import ACTIONS, data, flat, messy_table, torch_loss, torch_twin

from imt_agents import evaluate, explain
from imt_agents.cli import main
from imt_gym import Task, TeachingError

WHOLE = {"whole_batch": True, "batch_size": 4}
CASES = [
    *((capability, own) for capability, own in ACTIONS if own.get("constraint") != "none"),
    *((name, WHOLE) for name in ("Label", "Mixup", "Select", "Reweight", "Curate")),
    ("Select", WHOLE | {"candidates": "all"}),
    ("Mixup", WHOLE | {"shared_action": True}),
    ("Select", {"knowledge": "hidden_target", "batch_size": 3, "optimizer": "adam"}),
    ("Select", {"skip": (0.2, 0.9), "class_weight": (1, 2, 3), "device": "cpu"}),
]


def replayed(task, lines, x, optimizer):
    model, scaler = torch_twin(task, task.w0), task.scaler
    kind = torch.optim.Adam if optimizer == "adam" else torch.optim.SGD
    optimizer = kind(model.parameters(), task.lr, weight_decay=task.l2)
    if not task.classes:
        y = ((lines.label - scaler.y_mean) / scaler.y_scale).to_numpy()
    elif f"p_{task.classes[0]}" in lines:
        y = lines[[f"p_{name}" for name in task.classes]].to_numpy()
    else:
        y = lines.label.to_numpy()[:, None] == np.array(task.classes)
    y, x = y[:, 1] if len(task.classes) == 2 else y, (x - scaler.x_mean) / scaler.x_scale
    for _, batch in lines.groupby("update"):
        optimizer.zero_grad()
        torch_loss(task, model, x[batch.index], y[batch.index], batch.weight).backward()
        optimizer.step()
    return flat(model.parameters())


def check_replay(kind, agent, capability, options):
    x, y = data(kind)
    table = pd.DataFrame(50 + 10 * x, columns=["height", "weight", "age"], index=[7] * len(x))
    table["y"] = 100 + 5 * y if kind == "least_squares" else np.array(["b", "A", "c"])[y]
    table.iloc[[0, 9, 10], 3] = None
    task = Task.from_table(table, "y", horizon=10, lr=0.05)
    options = options | {"task": task}
    result = evaluate(agent, f"IMT/{capability}-v0", 3, env_kwargs=options, record=True)
    lines = result.curriculum(2)
    assert lines["update"].tolist() == list(np.arange(1, 11).repeat(options.get("batch_size", 1)))
    made = "height" in lines
    inputs = lines[["height", "weight (input)", "age"]] if made else table.iloc[lines.row, :3]
    weights = replayed(task, lines, inputs.to_numpy(), options.get("optimizer"))
    np.testing.assert_allclose(weights, result.student(2).weights, rtol=0, atol=1e-9)
    assert np.sum((weights - task.w_star) ** 2) == pytest.approx(result.sq_dist[2, -1])
    return table, lines


@pytest.mark.slow
@pytest.mark.parametrize(("capability", "options"), CASES)
def test_replaying_it_through_torch_gives_the_student(capability, options):
    table, lines = check_replay("softmax", "random", capability, options)
    if capability == "Mixup":
        mixed = lines.share * table.age.to_numpy()[lines.row]
        mixed += (1 - lines.share) * table.age.to_numpy()[lines.other_row]
        np.testing.assert_allclose(lines.age, mixed)
    assert lines.row.isna().all() == (capability == "JointSynthesis")


@pytest.mark.parametrize("kind", ["logistic", "least_squares"])
@pytest.mark.parametrize("agent", ["sgd", "greedy"])
@pytest.mark.parametrize("capability", ["Label", "Mixup", "Select", "JointSynthesis"])
def test_it_replays_for_other_students_and_teachers(kind, agent, capability):
    check_replay(kind, agent, capability, {})


def test_rows_are_the_files_own_whatever_was_dropped_or_held_out(monkeypatch):
    monkeypatch.setattr("imt_agents.evaluation.rollouts.students_at_once", lambda *_: 2)
    table = messy_table()
    table.to_csv("data.csv", index=False)
    options = {"task": Task.from_table("data.csv", "grade"), "knowledge": "hidden_target"}
    result = evaluate("sgd", "IMT/Select-v0", 5, env_kwargs=options, record=True)
    lines = result.curriculum(4)
    assert list(lines) == ["update", "row", "label", "weight"]
    assert lines.label.tolist() == table.grade.iloc[lines.row].tolist()
    assert len({tuple(result.curriculum(episode).row) for episode in range(5)}) == 5
    assert result.curriculum(-1).equals(lines)
    np.testing.assert_equal(pickle.loads(pickle.dumps(result)).test_loss, result.test_loss)


def test_curves_are_the_same_whether_measured_at_once_or_when_read(monkeypatch):
    later = evaluate("greedy", "IMT/Label-MoonsShort-v0", 3)
    monkeypatch.setattr("imt_agents.evaluation.curves.WEIGHTS_KEPT", 0)
    at_once = evaluate("greedy", "IMT/Label-MoonsShort-v0", 3, record=True)
    assert later.summary() == at_once.summary()
    np.testing.assert_equal(later.arrays(), at_once.arrays())


def test_a_recording_too_large_for_memory_is_refused():
    with pytest.raises(TeachingError, match="With record=True, episodes is 1,000"):
        evaluate("sgd", "IMT/InputSynthesis-Mnist35Pixels-v0", 1000, record=True)


def test_explain_draws_the_examples_of_the_curriculum():
    call = {"env_id": "IMT/Select-MoonsShort-v0", "seed": 3}
    panels = np.reshape(explain("random", **call).axes, (2, 4))
    for row, agent in zip(panels, ("random", "greedy"), strict=True):
        result = evaluate(agent, episodes=1, record=True, **call)
        x = result.recordings[0].lesson.data.task.x_train[result.curriculum(0).row]
        np.testing.assert_allclose(np.vstack([a.collections[-2].get_offsets() for a in row]), x)


@pytest.mark.parametrize(
    ("env", "shows"),
    [
        ("Label-Digits", "image"),
        ("Mixup-Diabetes", "w − w*"),
        ("Curate-Clusters", "margin"),
        ("Perturb-MnistMlp", "image"),
    ],
)
def test_explain_suits_the_data(env, shows):
    axes = explain("random", f"IMT/{env}-v0", env_kwargs={"horizon": 3}).axes[0]
    assert axes.images if shows == "image" else shows in axes.get_ylabel()


def test_the_command_writes_a_picture(tmp_path):
    main(["explain", "ready:label", "--option", "horizon=8"])
    assert (tmp_path / "explain.png").read_bytes().startswith(b"\x89PNG")
