"""How well each teacher teaches. docs/results.md holds this script's output.

    python benchmarks/quality.py [--task HALF_MOON.npz] [SECTION ...]

Every score is on 200 unseen episodes with default settings, unless a title says otherwise.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from common import THESIS_STATE, show, timed
from scores import both, gap, learn, pair, score, spread
from stable_baselines3 import PPO

from imt_agents import Result, evaluate, train
from imt_agents.teachers.common.samples import distance_to_data, taught_examples
from imt_agents.threads import one_torch_thread
from imt_gym.registry import PAIRS

DISCRETE = ("Label", "Smoothing", "Distill", "Mixup", "Select")
FREE: dict[str, Any] = {"constraint": "none"}
POOL: dict[str, Any] = {"candidates": "all"}


def scripted(task: str) -> None:
    rows = [["environment", *both("greedy", "planner"), "with reward='final'", "seconds to plan"]]
    cases: list[tuple[str, dict[str, Any]]] = [*((name, {}) for name in DISCRETE), ("Select", POOL)]
    cases += [(f"{name}Synthesis", o) for name in ("Label", "Input", "Joint") for o in ({}, FREE)]
    for capability, options in cases:
        count = 40 if capability in ("InputSynthesis", "JointSynthesis") and not options else 200
        seconds, _ = timed(lambda: score("planner", capability, task, 1, **options))  # noqa: B023
        found = [
            score(agent, capability, task, count, **options) for agent in ("greedy", "planner")
        ]
        final = score("planner", capability, task, count, reward="final", **options)
        name = ", ".join([capability, *map(str, options.values())])
        cells = *pair(found[0]), *pair(found[1]), f"{final.final_sq_dist:.3g}", f"{seconds:.1f}"
        rows.append([name, *cells])
    show(f"Greedy and planner; SGD scores {pair(score('sgd', 'Label', task))}", rows)


def tuned(task: str) -> None:
    rows = [["environment", "sgd_tuned", "greedy_tuned"]]
    for capability in ("Label", "Mixup", "Select"):
        rows.append([capability, *(pair(score(a, capability, task))[0] for a in rows[0][1:])])
    show("At SGD's best rate and decay", rows)


def learners(task: str) -> None:
    rows = [["agent", "environment", "mean_dist", "greedy's", "seconds"]]
    thesis, continuous = {"features": THESIS_STATE}, {"continuous": True}
    cases: list[tuple[str, str, dict[str, Any]]] = [("reinforce", name, {}) for name in DISCRETE]
    cases += [("reinforce", "Label", thesis), ("reinforce", "Mixup", thesis), ("ppo", "Label", {})]
    cases += [("ppo", "Mixup", thesis), ("a2c", "Mixup", {}), ("dqn", "Mixup", {})]
    cases += [("sac", "Mixup", continuous), ("td3", "Mixup", continuous)]
    for agent, capability, options in cases:
        runs = [learn(agent, capability, task, seed, **options) for seed in range(3)]
        name = capability + {"features": ", thesis's state", "continuous": ", continuous"}.get(
            next(iter(options), ""), ""
        )
        scores = spread([evaluate(teacher).mean_dist for _, teacher in runs])
        greedy = score("greedy", capability, task, **options).mean_dist
        rows.append([agent, name, scores, f"{greedy:.3f}", f"{max(s for s, _ in runs):.0f}"])
    show("Learned teachers, over training seeds 0 to 2", rows)


def stock_ppo(task: str) -> None:
    env_id = "IMT/Label-MoonsShort-v0"
    with one_torch_thread():
        models = [PPO("MlpPolicy", gym.make(env_id), seed=seed).learn(150_000) for seed in range(3)]
    scores = spread([evaluate(model, env_id).mean_dist for model in models])
    print(f"Stock PPO on {env_id}: {scores}; greedy {evaluate('greedy', env_id).mean_dist:.3f}.\n")


def first_seconds(task: str, limit: float = 3.0) -> None:
    def best_by_the_limit(seed: int) -> float:
        start, scores = time.perf_counter(), []

        def on_progress(done: int, total: int, latest: dict[str, float], folder: Path) -> None:
            nonlocal start
            paused = time.perf_counter()
            if paused - start < limit:
                scores.append(evaluate(folder, curve_points=1).mean_dist)
            start += time.perf_counter() - paused

        with tempfile.TemporaryDirectory() as out:
            train(
                "reinforce",
                "IMT/Label-v0",
                out,
                seed,
                {"task": task},
                episodes=0,
                on_progress=on_progress,
            )
        return scores[-1]

    scores = spread([best_by_the_limit(seed) for seed in range(3)], ".4f")
    print(f"{limit:g} s after `train` is called, reinforce's mean_dist on Label is {scores}.\n")


def variants(task: str) -> None:
    rows = [["agent", "environment", *both("teacher", "greedy"), "seconds"]]
    cases: list[tuple[str, str, dict[str, Any]]] = [
        *(
            (a, f"{name}Synthesis", {})
            for name in ("Label", "Input", "Joint")
            for a in ("reinforce", "unrolled", "ppo", "sac")
        ),
        *(("reinforce", "Label", {"optimizer": name}) for name in ("momentum", "adam")),
        *(("unrolled", "LabelSynthesis", {"optimizer": name}) for name in ("momentum", "adam")),
        ("reinforce", "Select", {"skip": (0.1, 0.7)}),
    ]
    for agent, capability, options in cases:
        seconds, teacher = learn(agent, capability, task, **options)
        ours, greedy = (
            evaluate(teacher, episodes=40),
            score("greedy", capability, task, 40, **options),
        )
        name = ", ".join([capability, *(f"{key}={value}" for key, value in options.items())])
        rows.append([agent, name, *pair(ours), *pair(greedy), f"{seconds:.0f}"])
    show("Continuous actions and other students; 40 episodes", rows)


def any_start(task: str) -> None:
    rows = [
        [
            "teacher",
            "final_sq_dist from w0",
            "mean_dist from w0",
            "less greedy's, from random starts",
            "seconds",
        ]
    ]
    for agent, capability, options in (
        ("reinforce", "Label", {}),
        ("unrolled", "InputSynthesis", {}),
        ("unrolled", "InputSynthesis", FREE),
    ):
        runs = [learn(agent, capability, task, seed, init="random", **options) for seed in range(5)]
        fixed = [evaluate(teacher, env_kwargs={"init": "fixed"}) for _, teacher in runs]
        worst = max((evaluate(teacher) for _, teacher in runs), key=lambda result: result.mean_dist)
        greedy = score("greedy", capability, task, init="random", **options)
        cells = (
            spread([r.final_sq_dist for r in fixed], ".3g"),
            spread([r.mean_dist for r in fixed]),
        )
        name = ", ".join([f"{agent} on {capability}", *options.values()])
        rows.append(
            [
                name,
                *cells,
                gap(worst.mean_dists, greedy.mean_dists),
                f"{max(s for s, _ in runs):.0f}",
            ]
        )
    show("Trained on random starts only, over seeds 0 to 4; the interval is the worst seed's", rows)


def built_in(task: str) -> None:
    rows = [["task", "teacher", *DISCRETE]]
    for name in ("Moons", "MoonsShort", "Mnist35", "Diabetes", "Digits", "MoonsFamily"):
        capabilities, options = PAIRS[name]
        tested, cells = "MoonsFamilyTest" if name == "MoonsFamily" else name, []
        for capability in DISCRETE:
            if capability not in capabilities:
                cells.append(("", ""))
                continue
            ours = evaluate(
                learn("reinforce", capability, name, **options)[1], env_kwargs={"task": tested}
            )
            greedy, planner = (
                score(a, capability, tested, n, **options)
                for a, n in (("greedy", 200), ("planner", 16 if options else 200))
            )
            percent = 100 / greedy.mean_dist
            learned = gap(ours.mean_dists * percent, greedy.mean_dists * percent, "+.1f")
            gains = planner.mean_dists - greedy.mean_dists[: len(planner.returns)]
            planned = gains.mean() * percent
            cells.append((learned, f"{planned:+.1f}"))
        for place, agent in enumerate(("reinforce", "planner")):
            rows.append([tested, agent, *(cell[place] for cell in cells)])
    show("mean_dist against greedy's, in percent", rows)


def generative(task: str) -> None:
    rows = [
        ["task", "teacher", "mean_dist", "final", "mean_dist less SGD's", "distance to the data"]
    ]
    rows[0].append("seconds")
    for name, source in (("half-moon", task), ("Mnist35Pixels", "Mnist35Pixels")):
        sgd = score("sgd", "InputSynthesis", source, 40)
        for agent in ("gan", "vae", "unrolled"):
            seconds, teacher = learn(agent, "InputSynthesis", source)
            result, lesson = evaluate(teacher, episodes=40), teacher.spec.lesson
            realism = distance_to_data(lesson.data.task, taught_examples(teacher, lesson)[0])
            cells = *pair(result), gap(result.mean_dists, sgd.mean_dists), f"{realism:.3g}"
            rows.append([name, agent, *cells, f"{seconds:.0f}"])
    show("Generative teachers; 40 episodes", rows)


def hidden_student(task: str) -> None:
    rows = [["task", "teacher", "share of the gap closed", "queries per episode"]]
    for name, source, seen in (
        ("half-moon", task, "same"),
        ("Mnist35, rotated", "Mnist35", "rotated"),
    ):
        sgd, greedy = (score(a, "Select", source, init="random", **POOL) for a in ("sgd", "greedy"))
        for agent, answers in (
            ("surrogate", "real"),
            ("imitation", "real"),
            ("active", "real"),
            ("active", "sign"),
        ):
            options: dict[str, Any] = {
                "knowledge": "hidden_student",
                "teacher_features": seen,
                **POOL,
            }
            result, whole = (
                score(agent, "Select", source, answers=answers, **options),
                sgd.mean_dist - greedy.mean_dist,
            )
            closed = gap(1 + greedy.mean_dists / whole, result.mean_dists / whole, ".1%")
            rows.append(
                [
                    name,
                    agent + ", signs only" * (answers == "sign"),
                    closed,
                    f"{result.queries.mean():,.0f}",
                ]
            )
    show("Hidden student, on Select over the whole pool: from SGD to omniscient greedy", rows)


def hidden_target(task: str) -> None:
    hidden: dict[str, Any] = {"knowledge": "hidden_target"}
    rows = [
        [
            "task",
            "SGD's final test loss",
            "teacher's, less that",
            "updates: teacher, seeds 0 to 2",
            "updates: SGD at its best lr",
            "that lr",
        ]
    ]
    for name, source in (("half-moon", task), ("Moons", "Moons"), ("Mnist35", "Mnist35")):
        sgd = score("sgd", "Select", source, **hidden).test_loss[:, -1]
        teachers = [learn("reinforce", "Select", source, seed, **hidden)[1] for seed in range(3)]
        taught = [evaluate(teacher, curve_points=100) for teacher in teachers]
        faster = {
            lr: score("sgd", "Select", source, lr=lr, **hidden)
            for lr in (0.02, 0.03, 0.05, 0.1, 0.2, 0.3)
        }
        needed = {lr: _updates_to(sgd.mean(), result) for lr, result in faster.items()}
        best = min(needed, key=needed.__getitem__)
        updates = spread([_updates_to(sgd.mean(), result) for result in taught], ".0f")
        cells = gap(taught[0].test_loss[:, -1], sgd), updates
        rows.append([name, f"{sgd.mean():.3f}", *cells, f"{needed[best]:.0f}", str(best)])
    show(
        "Hidden target, reinforce on Select: updates until the mean test loss is SGD's final one",
        rows,
    )

    clean, noisy = (
        score("sgd", "Filter", name, 100, **hidden).test_accuracy[:, -1]
        for name in ("Digits", "NoisyDigits")
    )
    rows, cost = (
        [["teacher", "test accuracy", "share of the loss recovered", "seconds"]],
        (clean - noisy).mean(),
    )
    for agent, capability, options in (
        ("reinforce", "Filter", {}),
        ("l2t", "Filter", {}),
        ("reweighter", "Reweight", {"continuous": True}),
    ):
        seconds, teacher = learn(agent, capability, "NoisyDigits", **hidden, **options)
        accuracy = evaluate(teacher, episodes=100).test_accuracy[:, -1]
        rows.append(
            [
                f"{agent} on {capability}",
                f"{accuracy.mean():.3f}",
                gap(accuracy / cost, noisy / cost, ".0%"),
                f"{seconds:.0f}",
            ]
        )
    show(
        f"NoisyDigits, 100 episodes; SGD scores {noisy.mean():.3f}, or {clean.mean():.3f} if clean",
        rows,
    )


def _updates_to(loss: float, result: Result) -> float:
    reached = result.test_loss.mean(0) <= loss
    return float(result.curve_steps[reached.argmax()]) if reached.any() else np.inf


SECTIONS: list[Callable[[str], None]] = [
    scripted,
    tuned,
    learners,
    stock_ppo,
    first_seconds,
    variants,
    any_start,
    built_in,
    generative,
    hidden_student,
    hidden_target,
]

if __name__ == "__main__":
    by_name = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="Moons", help="a task file to use for the half-moon rows")
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(by_name)}")
    arguments = parser.parse_args()
    for name in arguments.sections or by_name:
        by_name[name](arguments.task)
