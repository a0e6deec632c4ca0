import warnings

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

from imt_agents import distil, evaluate
from imt_agents.training.distillation import score_set
from imt_gym import Task


class Largest(torch.overrides.TorchFunctionMode):
    size = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learn", "method"),
    [("inputs", "unroll"), ("labels", "unroll"), ("both", "unroll"), ("inputs", "match")],
)
def test_a_distilled_set_teaches_better_than_real_examples_and_replays_in_an_environment(
    learn, method
):
    sets = [
        distil("Digits", None, learn, method, updates=25, student_steps=10, seed=s) for s in (0, 1)
    ]
    real = [distil("Digits", method="real", student_steps=10, seed=seed) for seed in (0, 1)]
    ours, theirs = (np.mean([score_set(t)["test_loss"] for t in tasks]) for tasks in (sets, real))
    assert ours < theirs
    made, scores = sets[0], score_set(sets[0])

    class InOrder:
        def act(self, observations, view):
            return view.step % 10

    made.save("set.npz")
    assert Task.load("set.npz").x_train.shape == (10, 64)
    replayed = evaluate(
        InOrder(), "IMT/Select-v0", 1, env_kwargs={"task": "set.npz", "candidates": "all"}
    )
    assert replayed.test_loss[0, -1] == pytest.approx(scores["test_loss"])


def test_unrolling_fits_the_validation_split_unless_told_otherwise():
    x = np.random.default_rng(0).normal(size=(200, 3))
    y, contrary = x[:, 0] > 0, x[:, 0] < 0
    task = Task.from_arrays(x, y, x, contrary, x_val=x, y_val=contrary)
    default, train = (distil(task, updates=30, **own) for own in ({}, {"loss_on": "train"}))
    assert score_set(train)["test_accuracy"] < 0.1 < 0.9 < score_set(default)["test_accuracy"]
    one_class = distil(Task.from_arrays(x, y, x, y, x_val=x[y], y_val=y[y]), updates=30)
    assert score_set(one_class)["test_accuracy"] > 0.9 and "lacks a class" in one_class.notes[-1]


@pytest.mark.slow
def test_a_fresh_set_teaches_new_convolutional_networks():
    digits = load_digits()
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 10)
    x, y = digits.images[:, None] / 16, digits.target
    task = Task.from_arrays(x[:1300], y[:1300], x[1300:], y[1300:], student=nn.Sequential(*layers))
    fresh, one_start, untrained = (
        score_set(distil(task, student_steps=20, student_lr=0.2, **own), fresh=True)["test_loss"]
        for own in ({"fresh": True, "updates": 40}, {"updates": 40}, {"updates": 0})
    )
    assert fresh < min(one_start, untrained)


def test_attention_can_be_unrolled():
    torch.manual_seed(0)
    layers = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Flatten(), nn.Linear(64, 10)
    digits = load_digits()
    task = Task.from_arrays(digits.images / 16, digits.target, student=nn.Sequential(*layers))
    start, moved = (distil(task, updates=count, student_steps=2).x_train for count in (0, 2))
    assert 0 < abs(moved - start).max() < 1


def unbalanced(features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, features))
    y = x[:, 0] + rng.normal(size=3000) > 1.8
    return Task.from_arrays(x[:2000], y[:2000], x[2000:], y[2000:]), 1 - y[2000:].mean()


@pytest.mark.parametrize("method", ["unroll", "match"])
def test_a_distilled_set_keeps_the_classes_shares(method):
    task, guessing = unbalanced(5)
    made = distil(task, method=method, updates=60)
    assert made.y_train.mean() == pytest.approx(task.y_train.mean(), abs=0.02)
    assert score_set(made)["test_accuracy"] > guessing - 0.01
    with pytest.warns(UserWarning, match="too few"), pytest.warns(UserWarning, match="guessing"):
        distil(task, 2, updates=1)


def test_a_coreset_does_not_lose_to_guessing_on_unbalanced_classes():
    task, guessing = unbalanced(30)
    options = {"task": task, "candidates": "all"}
    result = evaluate("coreset", "IMT/Select-v0", 8, env_kwargs=options, curve_points=1)
    assert result.summary()["test_accuracy"] > guessing - 0.01


@pytest.mark.slow
@pytest.mark.parametrize("student", ["least_squares", "mlp"])
@pytest.mark.parametrize("method", ["real", "unroll", "match"])
def test_no_distilled_set_diverges(student, method):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(300, 1))
    x, y = hidden + 0.4 * rng.normal(size=(300, 20)), hidden[:, 0]
    task = Task.from_arrays(x[:200], y[:200], x[200:], y[200:], student=student, lr=0.01)
    made = distil(task, method=method, updates=30)
    loss = evaluate("sgd", "IMT/Filter-v0", 20, env_kwargs={"task": made}, curve_points=1).test_loss
    assert loss[:, -1].max() < loss[0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["unroll", "match"])
def test_a_set_from_a_wide_unbalanced_table_is_no_worse_than_guessing(method):
    rng = np.random.default_rng(0)
    x = np.hstack(
        [rng.normal(size=(3000, 10)), rng.random((3000, 50)) < rng.uniform(0.01, 0.3, 50)]
    )
    y = x[:, 0] + rng.normal(size=3000) > 1.75
    small = distil(Task.from_arrays(x[:2400], y[:2400], x[2400:], y[2400:]), method=method)
    taught = evaluate("sgd", "IMT/Filter-v0", 8, env_kwargs={"task": small})
    assert taught.last("test_accuracy").mean() > 1 - y[2400:].mean() - 0.02


def test_matching_takes_memory_in_step_with_the_classes_and_their_weights():
    def largest_array(classes):
        x, y = (
            np.random.default_rng(0).normal(size=(5 * classes, 20)),
            np.arange(5 * classes) % classes,
        )
        task = Task.from_arrays(x, y, labels="classes", w_star=np.zeros(21 * classes))
        with Largest() as watch, warnings.catch_warnings(action="ignore"):
            distil(task, method="match", updates=1, student_steps=1)
        return watch.size

    assert largest_array(40) <= 4 * largest_array(20)
