"""A teacher that sees other features than the student does: z = lens · x (Liu et al. 2018)."""

import dataclasses

import numpy as np

from imt_gym.datasets.checks import flat
from imt_gym.datasets.splits import Scaler
from imt_gym.datasets.task import Task
from imt_gym.students import Linear


def make_lens(kind: str, features: int) -> np.ndarray:
    """A fixed random rotation or, if `kind` is "projected", three quarters of its rows."""
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((features, features)))[0]
    return rotation if kind == "rotated" else rotation[: max(features * 3 // 4, 1)]


def seen_through(task: Task, lens: np.ndarray) -> Task:
    """`task` in the teacher's features. Its optimum v* best reproduces the outputs of w*."""
    assert isinstance(task.student, Linear)
    features, bias = len(lens), task.student.bias
    z = flat(task.x_train) @ lens.T
    outputs = task.student.outputs(task.w_star[:, None], flat(task.x_train).T[:, :, None])[:, :, 0]
    fit = np.linalg.lstsq(np.column_stack([z, np.ones((len(z), int(bias)))]), outputs.T)[0]
    v_star = np.concatenate([fit[:features].T.ravel(), fit[features:].ravel()])
    return dataclasses.replace(
        task,
        x_train=z,
        x_test=flat(task.x_test) @ lens.T,
        x_val=flat(task.x_val) @ lens.T,
        student=Linear(features, task.student.loss, bias),
        w0=np.zeros_like(v_star),
        w_star=v_star,
        scaler=Scaler(np.zeros(features), np.ones(features), *task.scaler[2:]),
    )
