"""Modules that override train(), have large weights or meet a caller's modes, against PyTorch."""

import contextlib
import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import data, flat, make, make_vec
from torch import nn

from imt_agents import evaluate
from imt_gym import AS_DRAWN, Task, TeachingError

X, Y = data("softmax", rows=200)


class Lora(nn.Linear):
    """eval() merges the update into the frozen weight, and train() takes it out again."""

    def __init__(self):
        super().__init__(3, 3)
        self.requires_grad_(False)
        self.a, self.b = nn.Parameter(torch.randn(2, 3)), nn.Parameter(torch.zeros(3, 2))
        self.merged = False

    def train(self, mode=True):
        if mode == self.merged:
            self.weight.data += (self.b @ self.a).data * (-1 if mode else 1)
            self.merged = not mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.merged else x @ self.a.T @ self.b.T)


class Noisy(nn.Linear):
    """It keeps its own switch, which only train() sets."""

    def __init__(self):
        super().__init__(3, 3)
        self.shift = 1.0

    def train(self, mode=True):
        self.shift = float(mode)
        return super().train(mode)

    def forward(self, x):
        return super().forward(x + self.shift)


class Caching(Noisy):
    kept = None

    def train(self, mode=True):
        self.kept = None
        return super().train(mode)

    def forward(self, x):
        if self.training or self.kept is None:
            self.kept = 2 * self.weight
        return x @ self.kept


def task_of(module, x=X, y=Y, **choices):
    choices = {"lr": 0.1, "horizon": 30, "batch_size": 8, "standardize": False} | choices
    return Task.from_arrays(x[:150], y[:150], x[150:], y[150:], student=module, **choices)


def taught_twice(module, x, y, loss, **choices):
    """The result in an environment, and a copy of the module that PyTorch trained on its rows."""
    task, twin = task_of(module, x, y, **choices), copy.deepcopy(module)
    options = {"task": task, "whole_batch": True, "knowledge": "hidden_target"}
    result = evaluate("sgd", "IMT/Select-v0", 1, env_kwargs=options, record=True)
    optimizer = torch.optim.SGD(twin.parameters(), task.lr)
    for _, lines in result.curriculum(0).groupby("update"):
        rows = lines.row.tolist()
        optimizer.zero_grad()
        loss(twin(torch.tensor(x[rows]).float()), torch.tensor(y[rows])).backward()
        optimizer.step()
    return result, twin


@pytest.mark.parametrize("kind", [Lora, Noisy])
def test_a_module_with_its_own_train_learns_is_scored_and_predicts_as_in_pytorch(kind):
    torch.manual_seed(0)
    result, twin = taught_twice(nn.Sequential(kind()), X, Y, F.cross_entropy)
    learned = flat(p for p in twin.parameters() if p.requires_grad)
    np.testing.assert_allclose(result.student(0).weights, learned, atol=1e-5)
    outputs = twin.eval()(torch.tensor(X[150:]).float()).detach()
    assert result.last("test_loss") == pytest.approx(
        F.cross_entropy(outputs, torch.tensor(Y[150:])).item(), abs=1e-5
    )
    np.testing.assert_allclose(
        result.student(0).predict_proba(X[150:]), outputs.softmax(1), atol=1e-5
    )


def test_a_module_whose_outputs_would_not_follow_its_weights_is_refused():
    with pytest.raises(TeachingError, match=r"call \.train\(\)"):
        task_of(Lora().eval())
    with pytest.raises(TeachingError, match="derived from its weights"):
        task_of(Caching())


def test_weights_far_above_1000_are_not_clipped():
    y = 50_000 + 5000 * X.sum(1)
    result, twin = taught_twice(
        nn.Linear(3, 1), X, y, lambda z, y: F.mse_loss(z[:, 0], y.float()) / 2
    )
    np.testing.assert_allclose(result.student(0).weights, flat(twin.parameters()), rtol=1e-4)
    assert twin.bias > 40_000
    np.testing.assert_allclose(
        task_of(nn.Linear(3, 1), X, y).w_star, [5000] * 3 + [50_000], rtol=1e-3
    )


def test_the_built_in_network_keeps_large_weights_too():
    task = Task.from_arrays(X, Y, student="mlp")
    env = make(
        task=Task.from_arrays(X, Y, student="mlp", w0=task.w0 + 2000, w_star=task.w0, lr=1e-9)
    )
    env.reset(seed=0)
    env.step(0)
    assert env.weights.min() > 1990


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_module_that_diverges_stays_finite(optimizer):
    deep = nn.Sequential(*(nn.Linear(3, 3) for _ in range(5)), nn.Linear(3, 1))
    task = task_of(deep, X, X[:, 0], lr=1e6, batch_size=1)
    env = make("Select", task=task, knowledge="hidden_target", optimizer=optimizer)
    env.reset(seed=0)
    for _ in range(30):
        observation, reward, *_ = env.step(0)
        assert observation in env.observation_space and np.isfinite(reward)
    assert np.isfinite(env.weights).all()


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("student", ["mlp", "module"])
def test_a_callers_mode_changes_nothing(mode, device, student):
    torch.manual_seed(0)
    frozen = nn.Linear(4, 3).requires_grad_(False)
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), frozen)

    def run(modes):
        with modes():
            task = task_of(module if student == "module" else student)
            envs = make_vec(
                "Mixup", task=task, device=device, whole_batch=True, knowledge="hidden_target"
            )
            envs.reset(seed=0)
            envs.step(AS_DRAWN)
        for each in (contextlib.nullcontext, modes):
            with each():
                observations = envs.step(np.ones(envs.action_space.shape, int))[0]
        return np.asarray(observations), envs.weights

    np.testing.assert_equal(run(mode), run(contextlib.nullcontext))


@pytest.mark.parametrize("option", [{"class_weight": (1, 1, 10)}, {"screen": 0.9}])
def test_temperature_refuses_options_that_would_misread_its_label(option):
    with pytest.raises(TeachingError, match=f"combined with {next(iter(option))}"):
        make("Temperature", "softmax", **option)


def test_a_perturbed_student_is_asked_about_the_plain_input():
    task = Task.from_arrays(X, Y, student="mlp")
    env = make("Perturb", task=task, knowledge="hidden_both", queries=1)
    env.reset(seed=0)
    env.step(np.ones(64, np.float32))
    np.testing.assert_equal(env.episodes.moment.answers.x[:, 0, 0], env.last_batch.x[0, :3])
