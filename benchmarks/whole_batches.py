"""Real networks on whole batches. docs/networks.md holds this script's output.

python benchmarks/whole_batches.py [speed] [interfaces] [baselines] [dials]
"""

import tempfile
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from common import INTERFACES, as_ratios, best_of, run_sections, show, through_each_interface, timed
from scores import with_noise
from torch import nn
from torch.nn.functional import cross_entropy

from imt_agents import Result, evaluate, train
from imt_agents.evaluation.comparison import interval
from imt_gym import Task
from imt_gym.datasets import load_tasks
from imt_gym.datasets.images import small_cnn
from imt_gym.students import Mlp

UPDATES = 100


def network(task: Task) -> nn.Module:
    if not isinstance(student := task.student, Mlp):
        return small_cnn()
    first = nn.Linear(student.features, student.hidden)
    return nn.Sequential(first, nn.ReLU(), nn.Linear(student.hidden, student.loss.outputs))


def hand_written(task: Task, scored: int) -> Callable[[], None]:
    """Plain PyTorch, which first scores `scored` examples in evaluation mode, and keeps the top."""
    model, x, y = network(task), torch.tensor(task.x_train), torch.tensor(task.y_train)
    optimizer = torch.optim.Adam(model.parameters(), task.lr)

    def run() -> None:
        for _ in range(UPDATES):
            rows = torch.randint(len(x), (scored or task.batch_size,))
            if scored:
                with torch.no_grad():
                    losses = cross_entropy(model.eval()(x[rows]), y[rows], reduction="none")
                rows = rows[losses.topk(task.batch_size).indices]
                model.train()
            optimizer.zero_grad()
            torch.autograd.backward(cross_entropy(model(x[rows]), y[rows]))
            optimizer.step()

    return run


def stepping(envs: Any, steps: int) -> Callable[[], None]:
    actions = [envs.action_space.sample() for _ in range(10)]

    def run() -> None:
        envs.reset(seed=0)
        for step in range(steps):
            envs.step(actions[step % 10])

    return run


def speed() -> None:
    rows = [["capability", "scored first", "ours", "by hand", "ours over by hand"]]
    for capability, scored in (("Smoothing", 0), ("Mixup", 64), ("Select", 128), ("Curate", 128)):
        env = gym.make(f"IMT/{capability}-FashionCnn-v0")
        loops = stepping(env, UPDATES), hand_written(load_tasks("FashionCnn")[0], scored)
        # In turns, so that both meet the same load on the machine.
        ours, theirs = np.min([[timed(loop)[0] for loop in loops] for _ in range(5)], 0) / UPDATES
        rows.append(
            [
                capability,
                str(scored),
                f"{ours * 1e3:.1f} ms",
                f"{theirs * 1e3:.1f} ms",
                f"{ours / theirs:.2f}",
            ]
        )
    show("An update of FashionCnn's student, with the default features and reward", rows)

    class Constant:
        def act(self, observations: Any, view: Any) -> Any:
            return np.full((len(observations), 32), 2)

    env_id = "IMT/Smoothing-FashionCnn-v0"
    bare = stepping(gym.make(env_id), 2000)
    times = [(timed(bare)[0], timed(lambda: evaluate(Constant(), env_id, 1))[0]) for _ in range(2)]
    alone, scoring = np.min(times, 0)
    print(
        f"An episode takes {alone:.1f} s, and {scoring:.1f} s in evaluate: {scoring / alone:.2f}×."
    )
    population = best_of(4, stepping(gym.make_vec("IMT/Curate-Clusters-v0", 48), 150))
    print(f"48 students take 150 Curate updates on Clusters in {population:.2f} s.\n")


def _ratios(capability: str, name: str, count: int, steps: int) -> list[str]:
    env_id, task = f"IMT/{capability}-{name}-v0", load_tasks(name)[0]
    gym.make(env_id).reset()  # it finds the target, which a loop would have to be given
    by_hand = hand_written(task, task.batch_size * {"Curate": 4, "Augment": 1}.get(capability, 0))

    def loop() -> float:
        return best_of(2, by_hand) / UPDATES

    return as_ratios(through_each_interface(env_id, count, steps, loop, "es", updates=4))


def interfaces() -> None:
    rows = [["environment", "students", *INTERFACES]]
    cases = [(capability, "Clusters", 48, 150) for capability in ("Smoothing", "Curate")]
    cases += [(c, "FashionCnn", 8, 40) for c in ("Smoothing", "Curate", "Temperature", "Augment")]
    for capability, name, count, steps in cases:
        rows.append([f"{capability}-{name}", str(count), *_ratios(capability, name, count, steps)])
    show("Each interface, as ratios to a PyTorch loop with the same forward passes", rows)


def accuracy(result: Result) -> np.ndarray:
    return 100 * result.test_accuracy[:, -1]


def gap(ours: Result, theirs: Result) -> str:
    low, high = interval(gaps := accuracy(ours) - accuracy(theirs))
    return f"{gaps.mean():+.1f} [{low:+.1f}, {high:+.1f}]"


def baselines() -> None:
    rows = [["task", "teacher", "test accuracy", "seconds"]]
    for task in ("FashionCnn", "NoisyFashionCnn"):
        for agent in ("sgd", "rho_loss"):
            result = evaluate(agent, f"IMT/Select-{task}-v0", 3, curve_points=1)
            rows.append(
                [
                    task,
                    agent,
                    f"{accuracy(result).mean():.1f}",
                    f"{result.seconds[:, -1].mean():.0f}",
                ]
            )
    show("2,000 updates, the mean of 3 episodes", rows)


def dials() -> None:
    task = with_noise("MnistCnn")
    options = {"task": task, "knowledge": "hidden_target", "shared_action": True, "levels": 5}
    env_id, rows = "IMT/Smoothing-MnistCnn-v0", [["λ", "test accuracy", "less plain training's"]]
    with tempfile.TemporaryDirectory() as out:
        teacher = train("reinforce", env_id, out, env_kwargs=options, episodes=0, updates=6)
    # The best constant is chosen as the teacher was: by its return, on other episodes.
    returns = [evaluate("constant", env_id, 1, 1, options, action=a).returns[0] for a in range(5)]
    best = int(np.argmax(returns))
    found = {
        "1, which is plain training": evaluate("sgd", env_id, env_kwargs=options),
        f"the best constant, {best / 4:g}": evaluate(
            "constant", env_id, env_kwargs=options, action=best
        ),
        "learned by reinforce": evaluate(teacher),
    }
    plain = next(iter(found.values()))
    rows += [[name, f"{accuracy(r).mean():.1f}", gap(r, plain)] for name, r in found.items()]
    show("Smoothing on MnistCnn with 30% of wrong labels, 4 episodes", rows)


if __name__ == "__main__":
    run_sections(speed, interfaces, baselines, dials)
