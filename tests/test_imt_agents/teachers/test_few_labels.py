import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from imt_agents import evaluate
from imt_gym import Task, TeachingError
from imt_gym.datasets import load_tasks

CASES = [
    ("self_training", "JointSynthesis", {}, {"share": 0.0}),
    ("uncertainty", "Select", {"candidates": "all"}, {}),
    ("uncertainty", "Select", {"candidates": "all", "whole_batch": True, "batch_size": 8}, {}),
]


def run(agent, capability, options, episodes=1, **settings):
    options = {"task": "Digits", "lr": 0.05, "horizon": 600} | options
    env_id = f"IMT/{capability}-v0"
    return evaluate(agent, env_id, episodes, 0, options, record=episodes == 1, **settings)


@pytest.mark.parametrize(("agent", "capability", "options", "supervised"), CASES)
def test_labels_beyond_the_budget_are_never_read(agent, capability, options, supervised):
    (task,) = load_tasks("Digits")
    lines = run(agent, capability, options, label_budget=30, **supervised).curriculum()
    rows = lines.row
    if agent == "self_training":  # its examples have no row numbers
        x = (lines.filter(regex=r"^x\d").to_numpy() - task.scaler.x_mean) / task.scaler.x_scale
        rows = [abs(task.x_train - each).sum(1).argmin() for each in np.unique(x, axis=0)]
    known = np.isin(np.arange(len(task.y_train)), rows)
    assert known.sum() == 30
    spoilt = dataclasses.replace(task, y_train=np.where(known, task.y_train, 0))
    ours, theirs = (
        run(agent, capability, options | {"task": each}, label_budget=30).student().weights
        for each in (task, spoilt)
    )
    np.testing.assert_equal(ours, theirs)


@pytest.mark.slow
def test_self_training_gains_from_rows_that_have_no_label(tmp_path):
    digits = load_digits(as_frame=True)
    x, y = digits.data.sample(frac=1, random_state=0), digits.target
    labelled, test = x[:80], x[1300:]
    task = Task.from_arrays(labelled, y[labelled.index], test, y[test.index])
    pd.DataFrame(x[80:1300]).to_csv(file := tmp_path / "rest.csv", index=False)
    options = {"task": task, "constraint": "none", "horizon": 3000}
    ours, theirs = (
        run("self_training", "JointSynthesis", options, 8, unlabelled=str(file), share=share)
        for share in (0.5, 0.0)
    )
    assert ours.last("test_accuracy").mean() > theirs.last("test_accuracy").mean()


def test_uncertainty_asks_for_better_labels_than_chance_does():
    options = {"task": "Moons", "candidates": "all", "lr": 0.3, "schedule": "cosine"}
    ours, theirs = (
        run("uncertainty", "Select", options, 100, label_budget=20, control=control)
        for control in (False, True)
    )
    assert ours.last("test_accuracy").mean() > theirs.last("test_accuracy").mean()


@pytest.mark.parametrize(
    ("agent", "capability", "settings", "cause"),
    [
        ("self_training", "Label", {"label_budget": 10}, "JointSynthesis"),
        ("self_training", "JointSynthesis", {"unlabelled": np.zeros((5, 3))}, "takes .rows, 64"),
        ("self_training", "JointSynthesis", {"label_budget": 10**6}, "label_budget must"),
        ("uncertainty", "Select", {"label_budget": 10}, "candidates='all'"),
    ],
)
def test_what_does_not_fit_is_refused(agent, capability, settings, cause):
    with pytest.raises(TeachingError, match=cause):
        run(agent, capability, {}, **settings)
