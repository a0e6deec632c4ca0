"""What recording, exporting, queries and sparse inputs cost. docs/speed.md holds the output.

python benchmarks/features.py [recording] [home] [queries] [sparse]
"""

import contextlib
import io
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from common import run_sections, show, step_seconds, timed, with_peak_memory
from scipy.sparse import csr_array
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from imt_agents import evaluate, train
from imt_agents.cli import main as command_line
from imt_gym import Task, make_sb3_env


def cpu_seconds(*works: Callable[[], object], repeats: int = 3) -> list[float]:
    """The best of each, taken in turn."""

    def once(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return np.min([[once(work) for work in works] for _ in range(repeats)], axis=0).tolist()


def recording() -> None:
    rows = [["environment", "teacher", "episodes", "evaluate", "with record=True", "ratio"]]
    for name, agent, episodes in (
        ("Label-Moons", "sgd", 200),
        ("Mixup-Moons", "greedy", 1),
        ("Select-Moons", "greedy", 200),
        ("Label-Digits", "random", 100),
        ("InputSynthesis-Mnist35Pixels", "jitter", 16),
        ("Curate-Clusters", "ready:general", 16),
    ):
        scored = partial(evaluate, agent, f"IMT/{name}-v0", episodes)
        off, on = cpu_seconds(scored, partial(scored, record=True))
        rows.append([name, agent, str(episodes), f"{off:.2f} s", f"{on:.2f} s", f"{on / off:.2f}"])
    show("Recording", rows)


def _table(rows: int) -> pd.DataFrame:
    """Ten columns of numbers with gaps, five of categories, and a label."""
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random((rows, 10)) < 0.05, np.nan, rng.normal(size=(rows, 10)))
    table = pd.DataFrame(numbers).add_prefix("number")
    words = {f"word{i}": rng.choice(["north", "south", "east", "west"], rows) for i in range(5)}
    return table.assign(**words, label=np.where(table.number0 > rng.normal(size=rows), "yes", "no"))


def home() -> None:
    rows = [["job", "rows", "ours", "baseline", "its time", "ratio"]]
    for size in (1000, 300_000):
        table = _table(size)
        options = {"task": Task.from_table(table, "label")}
        scored = partial(evaluate, "greedy", "IMT/Select-v0", 1, env_kwargs=options)
        result = scored(record=True)
        numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
        columns = (numbers, list(table)[:10]), (OneHotEncoder(), list(table)[10:15])
        theirs = make_pipeline(make_column_transformer(*columns), LogisticRegression())
        theirs.fit(table[:1000], table.label[:1000])
        with tempfile.TemporaryDirectory() as out, _quiet():
            train("greedy", "IMT/Select-v0", out, env_kwargs=options, episodes=0)
            peer, episode = ("scikit-learn", partial(theirs.predict, table)), ("an episode", scored)
            jobs: dict[str, tuple[Any, tuple[str, Any]]] = {
                "predict": (partial(result.student().predict, table), peer),
                "curriculum": (result.curriculum, episode),
                "imt-gym export": (partial(command_line, ["export", out]), episode),
                "imt-gym explain": (partial(command_line, ["explain", out]), episode),
            }
            for job, (work, (name, baseline)) in jobs.items():
                ours, other = cpu_seconds(work, baseline, repeats=2)
                cells = f"{1e3 * ours:,.1f} ms", name, f"{1e3 * other:,.1f} ms"
                rows.append([job, f"{size:,}", *cells, f"{other / ours:.2f}×"])
    show("Taking results home", rows)


def _quiet() -> contextlib.ExitStack:
    stack = contextlib.ExitStack()
    for redirect in (contextlib.redirect_stdout, contextlib.redirect_stderr):
        stack.enter_context(redirect(io.StringIO()))
    return stack


def queries() -> None:
    rows = [["task", "interface", "omniscient step", "with queries=1", "ratio"]]
    makers: dict[str, Callable[..., Any]] = {
        "make": gym.make,
        "make_vec, 256": partial(gym.make_vec, num_envs=256),
        "SB3, 256": partial(make_sb3_env, num_envs=256),
    }
    for task in ("Moons", "Digits"):
        for name, make in makers.items():
            told, asking = (
                step_seconds(make(f"IMT/Select-{task}-v0", **options), 10, 15)
                for options in ({}, {"knowledge": "hidden_student", "queries": 1})
            )
            times = (f"{1e6 * seconds:,.0f} µs" for seconds in (told, asking))
            rows.append([task, name, *times, f"{told / asking:.2f}×"])
    show("Queries", rows)


def _documents(rows: int, words: int) -> tuple[Any, np.ndarray]:
    """Rows of unit length with 0.1% filled, of which some words are far commoner than others."""
    rng, each = np.random.default_rng(0), words // 1000
    ranks = (1000 * rng.random((rows, each), np.float32) ** 4).astype(np.int32)
    places = (ranks + 1000 * np.arange(each, dtype=np.int32)).ravel()
    x = csr_array(
        (np.full(rows * each, each**-0.5), places, each * np.arange(rows + 1)), (rows, words)
    )
    scores = x @ rng.normal(size=words)
    return x, scores > np.median(scores)


def _on_sparse(rows: int, words: int) -> list[float]:
    x, y = _documents(rows, words)
    peer, _ = timed(lambda: LogisticRegression(alpha=1e-3 * rows, tol=1e-8).fit(x, y))
    making, task = timed(lambda: Task.from_arrays(x, y))
    with tempfile.TemporaryDirectory() as out, _quiet():
        call = partial(train, "reinforce", "IMT/Select-v0", out, env_kwargs={"task": task})
        training, teacher = timed(partial(call, episodes=0))
    scores = [
        evaluate(agent, "IMT/Select-v0", 4, env_kwargs={"task": task}).mean_dist
        for agent in ("sgd", "greedy", teacher)
    ]
    return [
        making,
        peer,
        training,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        *scores,
    ]


def sparse() -> None:
    times = ["seconds to a task", "scikit-learn's fit", "seconds to train", "process's peak MB"]
    rows = [["rows × columns", *times, "sgd", "greedy", "reinforce"]]
    for size in ((2000, 5000), (100_000, 50_000)):
        found, _ = with_peak_memory(_on_sparse, *size)
        cells = map(format, found, (".2f", ".2f", ".0f", ",.0f", ".2f", ".2f", ".2f"), strict=True)
        rows.append([" × ".join(f"{n:,}" for n in size), *cells])
    show("Sparse inputs", rows)


if __name__ == "__main__":
    run_sections(recording, home, queries, sparse)
