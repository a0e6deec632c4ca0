"""Timing, peak memory, and the plain PyTorch loop that most rows are compared with."""

import contextlib
import io
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from imt_agents import evaluate, train
from imt_agents.cli import main as command_line
from imt_agents.experiments.tables import markdown
from imt_gym import Task, make_sb3_env
from imt_gym.students import Mlp

INTERFACES = ("make", "make_vec", "SB3", "evaluate", "train", "command")
THESIS_STATE = ("displacement", "inner_products")


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_of(repeats: int, work: Callable[[], object]) -> float:
    return min(timed(work)[0] for _ in range(repeats))


def with_peak_memory[T](work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """`work(*arguments)` in a fresh process, and how many MB it added there at its peak."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["imt_agents.training.training", "torch._dynamo", "sklearn.datasets"]
    )
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_measured, work, *arguments).result()


def _measured[T](work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    torch.set_num_threads(1)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = work(*arguments)
    return result, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def step_seconds(envs: Any, steps: int, repeats: int = 3) -> float:
    """One call of `step`, episode ends included. The actions are drawn beforehand."""
    single = isinstance(envs, gym.Env)
    sb3 = hasattr(envs, "step_async")
    space = (
        gym.vector.utils.batch_space(envs.action_space, envs.num_envs) if sb3 else envs.action_space
    )
    actions = [space.sample() for _ in range(min(steps, 50))]
    device = (
        getattr(envs.unwrapped, "episodes", None) and envs.unwrapped.episodes.lesson.data.device
    )
    if device:
        actions = [torch.as_tensor(action, device=device) for action in actions]

    def run() -> None:
        for step in range(steps):
            if envs.step(actions[step % len(actions)])[2] is True and single:
                envs.reset()
        if device == "cuda":
            torch.cuda.synchronize()

    envs.reset()
    return best_of(repeats, run) / steps


def through_each_interface(
    env_id: str, count: int, steps: int, loop: Callable[[], float], agent: str, **settings: Any
) -> list[float]:
    """The speed of each of `INTERFACES`, over that of `loop`, which gives one step's seconds."""
    options, settings = {"horizon": steps}, settings | {"students": count}
    words = f"train --agent {agent} --env {env_id} --option horizon={steps} --episodes 0".split()
    words += ["--set", *(f"{name}={value}" for name, value in settings.items())]

    def per_step(episodes: int, work: Callable[[str], object]) -> float:
        with tempfile.TemporaryDirectory() as out, contextlib.redirect_stderr(io.StringIO()):
            return timed(lambda: work(out))[0] / (episodes * count * steps)

    updates = settings["updates"]
    jobs: tuple[Callable[[], float], ...] = (
        lambda: step_seconds(gym.make(env_id), steps),
        lambda: step_seconds(gym.make_vec(env_id, count), steps, 2) / count,
        lambda: step_seconds(make_sb3_env(env_id, count), steps, 2) / count,
        lambda: per_step(1, lambda _: evaluate("random", env_id, count, env_kwargs=options)),
        lambda: per_step(
            updates, lambda out: train(agent, env_id, out, 0, options, episodes=0, **settings)
        ),
        lambda: per_step(updates, lambda out: command_line([*words, "--out", out])),
    )
    return [loop() / job() for job in jobs]  # in turns, since a machine's speed drifts


def as_ratios(ratios: list[float]) -> list[str]:
    return [f"{ratio:.{ratio < 10:d}f}×" for ratio in ratios]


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


def run_sections(*sections: Callable[[], None]) -> None:
    """Those that the command line names, or else all, on one thread."""
    torch.set_num_threads(1)
    by_name = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def show(title: str, rows: list[list[str]]) -> None:
    print(f"### {title}\n\n{markdown(rows)}", flush=True)
