"""Writes support.md by trying every combination. A test checks that the page is up to date.

python docs/make_support_table.py
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from imt_agents.env_setup import EnvSetup
from imt_agents.evaluation.rollouts import run_episodes
from imt_agents.experiments.tables import markdown
from imt_agents.make_env import MakeEnv
from imt_agents.teachers.building import make_teacher
from imt_agents.teachers.greedy.teacher import is_exact
from imt_agents.teachers.registry import TEACHERS, teacher_class
from imt_gym import Task, TeachingError
from imt_gym.capabilities import CAPABILITIES

PAGE = """# What works with what

Written by `docs/make_support_table.py`, which tries each combination. A blank is refused with the
reason. Optimisers, mini-batches, schedules and strategic students work in every environment.

## Capabilities and students

A cell says how `greedy` solves it: exactly, by projected gradient descent, or by a rule in output
space. With Adam, made-up inputs always take descent. `Augment` was tried on dense images.

{capabilities}
## Teachers

A tick means that the teacher runs with that student or option, on at least one capability. The
options were tried on a logistic student, or for `performative` on the network. `steering`'s
students have an `own_goal`.

{teachers}
## Default features

The [groups](environments.md#observations) in the observation when `features` is unset.
Each line is for `Label` and a logistic student, but for the change that it names.

{features}"""
SITUATIONS: dict[str, dict[str, Any]] = {
    "no change": {},
    "Select": {"capability": "Select"},
    "Curate": {"capability": "Curate"},
    "Replay": {"capability": "Replay"},
    "momentum or Adam": {"optimizer": "adam"},
    "a strategic student": {"skip": (0.1, 0.7)},
    "a student with its own goal": {"own_goal": 0.1},
    "sparse inputs": {"task": "sparse"},
    "a network": {"task": "mlp"},
    "a network, on whole batches": {"task": "mlp", "whole_batch": True},
    "a hidden target": {"knowledge": "hidden_target"},
    "a hidden student": {"knowledge": "hidden_student"},
    "a hidden student, with queries": {"knowledge": "hidden_student", "queries": 1},
    "both hidden": {"knowledge": "hidden_both"},
}
OPTIONS: dict[str, dict[str, Any]] = {
    "momentum": {"optimizer": "momentum"},
    "Adam": {"optimizer": "adam"},
    "batches": {"batch_size": 2},
    "hidden student": {"knowledge": "hidden_student"},
    "hidden target": {"knowledge": "hidden_target"},
    "hidden both": {"knowledge": "hidden_both"},
    "whole batch": {"whole_batch": True, "batch_size": 2},
    "device": {"device": "cpu"},
}
ENVIRONMENTS: list[tuple[str, dict[str, Any]]] = [
    *((name, {}) for name in CAPABILITIES),
    ("Select", {"candidates": "all"}),
    ("LabelSynthesis", {"constraint": "none"}),
    ("JointSynthesis", {"constraint": "ball", "label_radius": 1.0}),
]
NEEDED = {"steering": {"own_goal": 0.1}}
BRIEF = {
    "updates": 1,
    "students": 8,
    "pretraining": 1,
    "rounds": 1,
    "n_steps": 2,
    "batch_size": 16,
    "size": 4,
}


def small_tasks(features: int = 2) -> dict[str, Task]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, features))
    y = x[:, 0] + rng.normal(size=40)
    classes, module = np.digitize(y, [-0.5, 0.5]), torch.nn.Linear(features, 3)
    make = partial(Task.from_arrays, horizon=3, standardize=False)
    return {
        "logistic": make(x, y > 0),
        "softmax": make(x, classes),
        "least squares": make(x, y, bias=False, l2=0.0),
        "sparse": make(csr_array(x.clip(0)), y > 0),
        "mlp": make(x, classes, student="mlp"),
        "your module": make(x, classes, student=module, w_star=np.ones(3 * features + 3)),
    }


def solver(capability: str, task: Task) -> str:
    try:
        lesson = EnvSetup(f"IMT/{capability}-v0", {"task": task}).lesson
    except TeachingError:
        return ""
    if "whole_batch" in lesson.provides and not is_exact(lesson):
        return "learners only"
    return "rule" if capability == "Curate" else "exact" if is_exact(lesson) else "descent"


def runs(agent: str, capability: str, options: dict[str, Any]) -> bool:
    """Whether it really trains and teaches. Anything but a refusal is a fault, and is raised."""
    if capability not in (getattr(teacher_class(agent), "capabilities", None) or [capability]):
        return False
    try:
        setup = EnvSetup(f"IMT/{capability}-v0", options | NEEDED.get(agent, {}))
        brief = {"size": 4} if agent == "coreset" else {}
        known = make_teacher(agent, setup, brief).settings
        teacher, setup, _ = make_teacher(
            agent, setup, {k: v for k, v in BRIEF.items() if k in known}
        )
    except TeachingError:
        return False
    if hasattr(teacher, "learn"):
        teacher.learn(MakeEnv(setup), 1, lambda steps, **scalars: None)
    return bool(np.isfinite(run_episodes(teacher, setup, 2, curve_points=1).sq_dist).all())


def page() -> str:
    tasks, images = small_tasks(), small_tasks(64)
    capabilities = [
        [name, *(solver(name, task) for task in (images if name == "Augment" else tasks).values())]
        for name in CAPABILITIES
    ]
    teachers = []
    for agent in TEACHERS:
        usual = tasks["mlp" if agent == "performative" else "logistic"]
        columns = [{"task": task} for task in tasks.values()]
        columns += [{"task": usual} | options for options in OPTIONS.values()]
        works = (
            any(runs(agent, name, own | column) for name, own in ENVIRONMENTS) for column in columns
        )
        teachers.append([agent, *("✓" * cell for cell in works)])
    features = []
    for name, own in SITUATIONS.items():
        setup = EnvSetup("IMT/Label-v0", own | {"task": tasks[own.get("task", "logistic")]})
        features.append([name, ", ".join(setup.lesson.features)])
    return PAGE.format(
        features=markdown([["with", "groups"], *features]),
        capabilities=markdown([["capability", *tasks], *capabilities]),
        teachers=markdown([["teacher", *tasks, *OPTIONS], *teachers]),
    )


if __name__ == "__main__":
    Path(__file__).with_name("support.md").write_text(page(), encoding="utf-8")
