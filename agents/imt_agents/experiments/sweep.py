"""Sweeps: every combination of the agents, environments, settings and seeds in a TOML file."""

import itertools
import math
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from imt_agents.experiments.executors import OnJob, run_jobs
from imt_agents.experiments.jobs import Job, source_of
from imt_agents.experiments.tables import write_csv
from imt_agents.seeds import MAX_RUN_SEED
from imt_agents.teachers.registry import TEACHERS
from imt_gym import Task, TeachingError
from imt_gym.datasets import TABLE_OPTIONS, load_tasks
from imt_gym.datasets.builtin import TASKS
from imt_gym.errors import check_choice, check_count
from imt_gym.files import check_outputs
from imt_gym.registry import options_of

KEYS = (
    "agents",
    "envs",
    "seeds",
    "steps",
    "episodes",
    "task",
    "options",
    "settings",
    *TABLE_OPTIONS,
)
MAX_JOBS = 100_000


def sweep(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    workers: int | None = None,
    ray: str | None = None,
    on_job: OnJob | None = None,
    on_table: Callable[[str, Task], None] | None = None,
) -> list[dict[str, Any]]:
    """Run what is unfinished, write results.csv and summary.csv, and return each job's row."""
    jobs = read_sweep(Path(file), on_table)
    inputs = {Path(file), *(Path(file).parent / job.task_name for job in jobs)}
    check_outputs([Path(out) / "results.csv", Path(out) / "summary.csv"], inputs)
    rows, cases = [], dict[str, tuple[dict[str, Any], list[dict[str, float]]]]()
    for job, outcome in zip(jobs, run_jobs(jobs, Path(out), workers, ray, on_job), strict=True):
        case: dict[str, Any] = {"agent": job.agent, "env": job.env}
        case |= {"task": job.task_name} if job.task_name else {}
        case |= job.settings | {f"env.{name}": value for name, value in job.options.items()}
        row = {"job": job.name, "agent": job.agent, "env": job.env, "seed": job.seed} | case
        scores = cases.setdefault(repr(case), (case, []))[1]
        if isinstance(outcome, str):
            rows.append(row | {"error": outcome})
        else:
            scores.append(outcome.summary())
            rows.append(row | scores[-1])
    write_csv(Path(out) / "results.csv", rows)
    write_csv(
        Path(out) / "summary.csv", [case | _over_seeds(runs) for case, runs in cases.values()]
    )
    return rows


def _over_seeds(runs: list[dict[str, float]]) -> dict[str, float]:
    """How many finished, and each score's mean and standard deviation."""
    row: dict[str, float] = {"seeds": len(runs)}
    for name in dict.fromkeys(name for run in runs for name in run):
        values = np.array([run.get(name, np.nan) for run in runs])
        row[name] = float(values.mean())
        if len(runs) > 1:
            row[f"{name}_std"] = float(values.std(ddof=1))
    return row


def read_sweep(file: Path, on_table: Callable[[str, Task], None] | None = None) -> list[Job]:
    """Paths in the file are relative to it."""
    try:
        plan = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise TeachingError(f"{file} is not valid TOML in UTF-8: {error}") from error
    for key in plan:
        check_choice(f"key in {file}:", key, KEYS)
    agents, envs, seeds = (
        _listed(plan.get(key, default)) for key, default in zip(KEYS, ([], [], 0), strict=False)
    )
    if not (agents and envs and seeds) or not all(isinstance(name, str) for name in agents + envs):
        raise TeachingError(
            f'{file} needs agents = ["reinforce"] and envs = ["IMT/Label-Moons-v0"].'
        )
    settings = _table(plan, "settings")
    for name in settings:
        check_choice(f"agent in the [settings] of {file}:", name, agents)
    for env in envs:
        options_of(env)
    for seed in seeds:
        check_count("seed", seed, 0, MAX_RUN_SEED)

    options = _table(plan, "options")
    if "task" in options:
        raise TeachingError(f"In {file}, put task = ... at the top, not under [options].")
    table = {key: plan[key] for key in TABLE_OPTIONS if key in plan}
    if table and not {"task", "target"} <= plan.keys():
        raise TeachingError(f"To use a table, {file} needs both task = ... and target = ...")
    tasks = [_task(file, str(name), table) for name in _listed(plan.get("task", []))]
    for task in tasks:
        if on_table and table and "task" in task:
            on_table(task["task_name"], task["task"])
    budget: dict[str, Any] = {"steps": plan.get("steps"), "episodes": plan.get("episodes")}

    jobs: list[Job] = []
    for agent in agents:
        found = _beside(file, agent)
        source = source_of(found)
        axes = envs, tasks or [{}], _grid(options), _grid(_table(settings, agent)), seeds
        _check_count(len(jobs) + math.prod(map(len, axes)))
        swept = [
            name
            for table in (options, _table(settings, agent))
            for name, values in table.items()
            if len(_listed(values)) > 1
        ]
        for env, task, chosen, own, seed in itertools.product(*axes):
            values = [f"{name}={(chosen | own)[name]}" for name in swept]
            label = ",".join([Path(task.get("task_name", "")).stem] * (len(tasks) > 1) + values)
            if agent in TEACHERS:
                own = {name: _beside(file, value) for name, value in own.items()}
            jobs.append(
                Job(
                    agent,
                    env,
                    seed,
                    chosen,
                    own,
                    found_at=found,
                    source=source,
                    label=label,
                    **budget,
                    **task,
                )
            )
    return jobs


def _beside(file: Path, value: Any) -> Any:
    return str(file.parent / value) if isinstance(value, str) and ".py:" in value else value


def _task(file: Path, name: str, table: dict[str, Any]) -> dict[str, Any]:
    """A job's task fields. A file's task travels with the job; a built-in needs only its name."""
    if name in TASKS:
        return {"task_name": name}
    path = file.parent / name
    task = Task.from_table(path, **table) if table else load_tasks(path)[0]
    return {"task_name": name, "task": task}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise TeachingError(
            f"In a sweep file, {key!r} must be a table, as in [settings.reinforce]."
        )
    return table


def _grid(table: dict[str, Any]) -> list[dict[str, Any]]:
    """Every combination: a list is an axis, so a value that is itself a list needs two brackets."""
    axes = [_listed(value) for value in table.values()]
    _check_count(math.prod(map(len, axes)))
    return [dict(zip(table, values, strict=True)) for values in itertools.product(*axes)]


def _check_count(jobs: int) -> None:
    if not 0 < jobs <= MAX_JOBS:
        raise TeachingError(f"A sweep must have from 1 to {MAX_JOBS:,} jobs; this has {jobs:,}.")
