"""Timing, peak memory, and the plain PyTorch loop that most rows are compared with."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch

from imt_agents.experiments.tables import markdown
from imt_gym import Task
from imt_gym.students import Mlp

T = TypeVar("T")
THESIS_STATE = ("displacement", "inner_products")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_of(repeats: int, work: Callable[[], object]) -> float:
    return min(timed(work)[0] for _ in range(repeats))


def with_peak_memory(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """`work(*arguments)` in a fresh process, and how many MB it added there at its peak."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["imt_agents.training.training", "torch._dynamo", "sklearn.datasets"]
    )
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_measured, work, *arguments).result()


def _measured(work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    torch.set_num_threads(1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = work(*arguments)
    return result, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def synthetic_task(rows: int, features: int, **choices: Any) -> Task:
    """Gaussian inputs with noisy logistic labels."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, features))
    y = x @ rng.standard_normal(features) * (2.5 / features**0.5) + rng.logistic(size=rows) > 0
    return Task.from_arrays(x, y, **choices)


def plain_loop_seconds(task: Task, steps: int = 300) -> float:
    """One step of one student by autograd and torch.optim, with its distance to w*.

    It computes no observation, so it does less than an environment does.
    """
    features, outputs = task.x_train.shape[1], task.student.loss.outputs
    model: torch.nn.Module = torch.nn.Linear(features, outputs)
    if isinstance(task.student, Mlp):
        layers = torch.nn.Linear(features, 64), torch.nn.ReLU(), torch.nn.Linear(64, outputs)
        model = torch.nn.Sequential(*layers)
    loss = {
        "logistic": torch.nn.functional.binary_cross_entropy_with_logits,
        "softmax": torch.nn.functional.cross_entropy,
        "least_squares": torch.nn.functional.mse_loss,
    }[task.student.loss.name]
    x, y = (torch.tensor(a[:steps]).float() for a in (task.x_train, task.labels(task.y_train)))
    target = torch.tensor(task.w_star).float()
    optimizer = torch.optim.SGD(model.parameters(), lr=task.lr, weight_decay=task.l2)

    def run() -> None:
        for row in range(len(x)):
            optimizer.zero_grad()
            loss(model(x[row : row + 1]), y[row : row + 1]).backward()  # type: ignore[operator]
            optimizer.step()
            with torch.no_grad():
                torch.dist(torch.nn.utils.parameters_to_vector(model.parameters()), target).item()

    return best_of(3, run) / len(x)


def show(title: str, rows: list[list[str]]) -> None:
    print(f"### {title}\n\n{markdown(rows)}", flush=True)
