"""A taught student outside the environment, against the environment's own outputs."""

import copy
import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, data, messy_table, network, small_task, torch_twin
from torch import nn

from imt_agents import evaluate, load_student, train
from imt_agents.cli import main
from imt_gym import Task, TeachingError


def taught(task, **options):
    return evaluate("sgd", "IMT/Select-v0", 2, env_kwargs={"task": task} | options, record=True)


def in_the_environment(task, weights):
    """The predictions on the task's own test split."""
    outputs = torch_twin(task, weights)(torch.tensor(task.x_test).double()).detach().numpy()
    if not task.classes:
        return outputs[:, 0] * task.scaler.y_scale + task.scaler.y_mean
    return np.array(task.classes)[
        outputs.argmax(1) if outputs.shape[1] > 1 else 1 * (outputs[:, 0] > 0)
    ]


def assert_same(ours, theirs):
    if theirs.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    else:
        assert ours.tolist() == theirs.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("student", [None, "mlp"])
@pytest.mark.parametrize("target", ["grade", "passed", "score"])
def test_raw_rows_get_the_environments_predictions_in_every_form(target, student):
    messy_table().to_csv("data.csv", index=False)
    others = {"grade", "passed", "score"} - {target}
    choices = {"keep": "joined", "categorical": "postcode", "student": student, "horizon": 200}
    Task.from_table("data.csv", target, others, **choices).save("task.npz")
    task = Task.load("task.npz")
    result, table = taught(task), pd.read_csv("data.csv")
    raw, ours = table.iloc[task.source.test_rows], result.student(1)
    np.testing.assert_allclose(ours.encoder(raw), task.x_test, atol=1e-6)
    expected = in_the_environment(task, ours.weights)
    assert len(set(expected)) > 1
    if task.classes:
        assert np.mean(expected.astype(str) == raw[target].astype(str)) == pytest.approx(
            result.test_accuracy[1, -1]
        )

    shuffled = raw.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1)
    as_typed = pd.read_csv("data.csv", dtype=str, keep_default_na=False).loc[raw.index]
    as_typed.to_csv("new.csv", sep=";", index=False)
    for rows in (raw, shuffled, raw.to_dict("records"), raw.to_dict("list"), "new.csv"):
        assert_same(ours.predict(rows), expected)
    assert_same(np.concatenate([ours.predict(row) for _, row in raw.iterrows()]), expected)
    assert len(ours.predict(raw[:0])) == 0

    outputs = ours.to_torch()(shuffled).detach()
    if task.classes:
        chances = outputs.softmax(1) if len(task.classes) > 2 else outputs.sigmoid()
        np.testing.assert_allclose(
            chances, ours.predict_proba(raw)[:, -chances.shape[1] :], atol=1e-5
        )
    else:
        assert_same(outputs[:, 0].numpy(), expected)
    if student is None:
        pipeline = pickle.loads(pickle.dumps(ours.to_sklearn()))
        assert_same(pipeline.predict(shuffled), expected)
        if task.classes:
            np.testing.assert_allclose(pipeline.predict_proba(raw), ours.predict_proba(raw))


def test_an_exported_student_predicts_the_same_in_a_new_process():
    table = messy_table()
    table["grade"] = table.grade.replace({"low": "=low()", "high": "très bien"})
    table.to_csv("data.csv", index=False)
    task = Task.from_table("data.csv", "grade", ["passed", "score"], horizon=100)
    train("greedy", "IMT/Label-v0", "run", env_kwargs={"task": task}, episodes=0)
    for _ in range(2):
        main(["export", "run"])
    code = """
import imt_agents, numpy, pandas
student = imt_agents.load_student("run/export/student.npz")
numpy.save("labels.npy", student.predict(pandas.read_csv("data.csv")))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    result = evaluate("run", episodes=1, record=True)
    expected = in_the_environment(task, result.student(0).weights)
    assert_same(np.load("labels.npy")[task.source.test_rows], expected)

    written = pd.read_csv("run/export/curriculum.csv")
    assert written.row.tolist() == result.curriculum(0).row.tolist()
    assert set(written.label) == {"'=low()", "middle", "très bien"}
    Path("run/export/curriculum.csv").write_text("mine")
    with pytest.raises(SystemExit, match="did not write it"):
        main(["export", "run"])


def test_a_module_keeps_its_buffers_and_must_be_given_again():
    x, y = data("softmax", features=12)
    x, generator = x.reshape(-1, 1, 3, 4), torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(12, 3))
    untouched, state = copy.deepcopy(module), generator.get_state()
    task = Task.from_arrays(
        x[:40], y[:40], x[40:], y[40:], student=module, batch_size=8, horizon=30
    )
    result = taught(task, whole_batch=True, knowledge="hidden_target")
    result.student(0).save("student.npz")
    for student in (result.student(0), load_student("student.npz", untouched)):
        loss = nn.functional.cross_entropy(
            student.to_torch()(torch.tensor(x[40:])), torch.tensor(y[40:])
        )
        assert loss.item() == pytest.approx(result.test_loss[0, -1], rel=1e-5)
        assert np.mean(student.predict(x[40:]) == y[40:]) == result.test_accuracy[0, -1]
    assert not module[1].running_mean.any() and torch.get_rng_state().equal(state)
    with pytest.raises(TeachingError, match="your own code"):
        load_student("student.npz")
    with pytest.raises(TeachingError, match="another module"):
        load_student("student.npz", network())
    with pytest.raises(TeachingError, match="Only a linear"):
        result.student(0).to_sklearn()


def test_two_outputs_for_two_classes_and_no_bias_convert_to_scikit_learn():
    x, y = data("logistic")
    student = taught(
        Task.from_arrays(x, y > 0, student="softmax", bias=False, horizon=20)
    ).student()
    assert student.predict(x).dtype == bool
    np.testing.assert_allclose(student.to_sklearn().predict_proba(x), student.predict_proba(x))


def test_a_version_1_task_says_what_it_lacks():
    task = Task.load(ROOT / "tests/fixtures/format_1/task.npz")
    task.save("again.npz")
    result = taught("again.npz")
    raw = task.x_test * task.scaler.x_scale + task.scaler.x_mean
    assert_same(result.student().predict(raw), in_the_environment(task, result.student().weights))
    assert len(result.curriculum()) == 30
    with pytest.raises(TeachingError, match="kept no column names"):
        result.student().predict(pd.DataFrame(raw))

    arrays = dict(np.load(ROOT / "tests/fixtures/format_1/task.npz"))
    about = str(arrays["about"]).replace("w* fitted", "45 rows for training, 15 for testing")
    np.savez("table.npz", **arrays | {"about": about})
    with pytest.raises(TeachingError, match="kept no row numbers"):
        taught("table.npz").curriculum()


def test_a_file_from_a_word_processor_gives_the_same_answers_or_names_its_line(tmp_path):
    table = pd.DataFrame({"a": np.arange(40.0), "coast": ["Côte d'Or", "Haute-Saône"] * 20})
    student = taught(Task.from_table(table.assign(y=table.a + [9.5, 0] * 20), "y")).student()
    text, file = table.to_csv(index=False), tmp_path / "new.csv"
    file.write_text(text.replace("'", "’").replace("-", "–"), encoding="utf-8")
    assert (student.predict(file) == student.predict(table)).all()
    file.write_text(text.replace("\n", "\n-,\n", 1), encoding="utf-8")
    with pytest.raises(TeachingError, match="line 2 holds no value"):
        student.predict(file)


def test_bad_rows_are_named():
    table = messy_table()
    task = Task.from_table(table, "passed", horizon=5)
    student = taught(task).student()
    assert student.predict(table).dtype == bool
    for rows, cause in (
        (table.rename(columns={"hours": "hour"}), "lack the column 'hours'. Did you mean 'hour'"),
        (table.assign(weight="3 lb"), "'weight' must hold numbers, but has '3 lb'"),
        (table.assign(hours=np.inf), "infinity"),
        (np.zeros((2, 3)), "in this order: id, hours"),
    ):
        with pytest.raises(TeachingError, match=cause):
            student.predict(rows)
    fewer = dataclasses.replace(task, x_train=task.x_test, y_train=task.y_test, held_out=[0])
    assert taught(fewer).curriculum().row.max() < len(task.x_test)
    turned = dataclasses.replace(task, x_train=task.x_train[::-1], y_train=task.y_train[::-1])
    relabelled = dataclasses.replace(task, y_train=task.y_train[::-1])
    assert turned.source.train_rows is None
    assert (relabelled.source.train_rows == task.source.train_rows).all()
    with pytest.raises(TeachingError, match="record=True"):
        evaluate("sgd", "IMT/Label-v0", 2, env_kwargs={"task": small_task()}).student(0)
    with pytest.raises(TeachingError, match="episode must be"):
        taught(small_task()).student(2)
