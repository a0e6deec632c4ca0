"""Small tasks, and PyTorch's own training loop as the oracle."""

import dataclasses
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from imt_gym import Task
from imt_gym.datasets import fashion, load_tasks

ROOT = Path(__file__).parent.parent
LINEAR = ("logistic", "softmax", "least_squares")
SHORT = "IMT/Label-MoonsShort-v0"
THESIS_STATE = ("displacement", "inner_products")
ACTIONS = [
    ("Label", {}),
    ("Smoothing", {}),
    ("Smoothing", {"continuous": True}),
    ("Distill", {"levels": 4}),
    ("Distill", {"continuous": True}),
    ("Mixup", {}),
    ("Mixup", {"continuous": True}),
    ("Select", {"candidates": 5}),
    ("Select", {"candidates": "all"}),
    ("Filter", {}),
    ("Reweight", {"continuous": True}),
    ("LabelSynthesis", {}),
    ("LabelSynthesis", {"constraint": "onehot"}),
    ("LabelSynthesis", {"constraint": "label_ball", "radius": 0.7}),
    ("LabelSynthesis", {"constraint": "prediction_ball", "radius": 0.7}),
    ("LabelSynthesis", {"constraint": "none"}),
    ("InputSynthesis", {}),
    ("InputSynthesis", {"constraint": "ball", "radius": 1.5}),
    ("InputSynthesis", {"constraint": "none"}),
    ("JointSynthesis", {}),
    ("JointSynthesis", {"constraint": "ball", "radius": 1.5, "label_radius": 0.8}),
    ("JointSynthesis", {"constraint": "none"}),
]


def cases(students):
    """Every (student, capability, options) that makes sense."""
    return [
        (student, capability, options)
        for student in students
        for capability, options in ACTIONS
        if student != "least_squares"
        or (capability != "Smoothing" and options.get("constraint") != "onehot")
    ]


def ids(env_ids):
    needs_data = pytest.mark.skipif(not fashion.folder().is_dir(), reason="needs Fashion-MNIST")
    return [pytest.param(name, marks=[needs_data] * ("Fashion" in name)) for name in env_ids]


def quickly(env_id):
    """Options that spare a convolutional task the fitting of w*, or a long run of its target."""
    name = env_id.split("-")[1]
    return {"task": _cut_down(name)} if name.endswith("Cnn") else {}


@cache
def _cut_down(name):
    (task,) = load_tasks(name)
    splits = {f"{a}_{b}": getattr(task, f"{a}_{b}")[:200] for a in "xy" for b in ("train", "val")}
    known = {} if task.target.in_outputs else {"w_star": 1.1 * task.w0}
    return dataclasses.replace(task, **splits, **known, held_out=np.zeros(0))


def data(kind, rows=60, features=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    scores = x @ rng.normal(size=(features, 3)) + rng.normal(size=(rows, 3))
    if kind == "least_squares":
        return x, scores[:, 0]
    return x, (scores[:, 0] > 0).astype(int) if kind == "logistic" else scores.argmax(1)


def messy_table(rows=150):
    """With gaps, units, spellings and an identifier, and three targets that have gaps too."""
    rng = np.random.default_rng(0)
    hours, mass = rng.normal(5, 2, rows).round(2), rng.uniform(50, 90, rows).round(1)
    city, score = rng.integers(3, size=rows), rng.normal(size=rows)
    score += hours + 2 * city - mass / 10

    def gappy(cells, gap):
        return np.where(rng.random(rows) < 0.1, gap, np.array(cells, object))

    cities = np.array([["Oslo", "OSLO"], ["New York", " new  york"], ["Lima", "lima"]])
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 1000,
            "hours": gappy(hours, np.nan).astype(float),
            "weight": gappy([f"{kg} kg" for kg in mass], "?"),
            "income": gappy([f"${value:,.2f}" for value in rng.uniform(10, 9000, rows)], "n/a"),
            "rate": [f"{value:.2f}".replace(".", ",") for value in rng.uniform(0, 9, rows)],
            "city": gappy(cities[city, rng.integers(2, size=rows)], "-"),
            "allele": rng.choice(["a", "A", "b"], rows),
            "postcode": gappy(rng.choice(["007", "120", "995"], rows), None),
            "joined": [f"2020-0{month}-1{month}" for month in rng.integers(1, 10, rows)],
            "member": rng.random(rows) < 0.5,
            "grade": gappy(np.array(["low", "middle", "high"])[np.digitize(score, [-1, 1])], None),
            "passed": score > 0,
            "score": gappy(1000 + 30 * score, np.nan).astype(float),
        }
    )


def network():
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 3)
    return torch.nn.Sequential(*layers).double()


@cache
def small_task(kind="logistic", bias=True, l2=0.05):
    x, y = data(kind)
    choices = {"student": kind, "bias": bias, "l2": l2, "lr": 0.05, "horizon": 12}
    if kind == "module":
        start = torch.nn.utils.parameters_to_vector(network().parameters()).detach().numpy()
        choices |= {"student": network(), "w_star": start + np.sin(np.arange(len(start)))}
    return Task.from_arrays(x[:45], y[:45], x[45:], y[45:], **choices)


def make(capability="Label", kind="logistic", **options):
    options.setdefault("task", small_task(kind))
    return gym.make(f"IMT/{capability}-v0", disable_env_checker=True, **options).unwrapped


def make_vec(capability="Label", students=4, kind="logistic", **options):
    options.setdefault("task", small_task(kind))
    return gym.make_vec(f"IMT/{capability}-v0", num_envs=students, **options)


def torch_twin(task, weights):
    """The task's student as an ordinary PyTorch module with these weights."""
    features, outputs, student = task.x_train.shape[1], task.student.loss.outputs, task.student
    if student.kind == "module":
        model = network()
    elif student.kind == "mlp":
        first = torch.nn.Linear(features, student.hidden)
        model = torch.nn.Sequential(
            first, torch.nn.ReLU(), torch.nn.Linear(student.hidden, outputs)
        )
    else:
        model = torch.nn.Linear(features, outputs, bias=student.bias)
    model.double()
    torch.nn.utils.vector_to_parameters(torch.tensor(np.array(weights, float)), model.parameters())
    return model


def torch_loss(task, model, x, y, weight=1.0):
    x, y, weight = (torch.tensor(np.array(part, float)) for part in (x, y, weight))
    z, name = model(x), task.student.loss.name
    if name == "logistic":
        losses = F.binary_cross_entropy_with_logits(z[:, 0], y, reduction="none")
    elif name == "softmax":  # cross-entropy, in the form that also holds off the simplex
        losses = z.logsumexp(1) - (y * z).sum(1)
    else:
        losses = 0.5 * F.mse_loss(z[:, 0], y, reduction="none")
    return (weight * losses).mean()


def flat(tensors):
    return torch.cat([tensor.detach().ravel() for tensor in tensors]).numpy()


def torch_gradient(task, weights, x, y, weight=1.0):
    model = torch_twin(task, weights)
    torch_loss(task, model, x, y, weight).backward()
    return flat(p.grad for p in model.parameters()) + task.l2 * weights
