"""Sweeps: every combination of the agents, environments, settings and seeds in a TOML file."""

import itertools
import math
import os
import tomllib
from pathlib import Path
from typing import Any

from imt_agents.catalog import teacher_class
from imt_agents.workbench.executors import OnJob, run_jobs
from imt_agents.workbench.jobs import Job
from imt_agents.workbench.tables import write_csv
from imt_gym import Task, TeachingError
from imt_gym.datasets import load_tasks
from imt_gym.datasets.builtin import TASKS
from imt_gym.errors import check_choice, check_count
from imt_gym.registry import options_of

KEYS = ("agents", "envs", "seeds", "steps", "episodes", "task", "target", "options", "settings")
MAX_JOBS = 100_000


def sweep(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    workers: int | None = None,
    ray: str | None = None,
    on_job: OnJob | None = None,
) -> list[dict[str, Any]]:
    """Run what is not finished yet, write `out`/results.csv, and return its rows."""
    jobs = read_sweep(Path(file))
    rows = []
    for job, outcome in zip(jobs, run_jobs(jobs, Path(out), workers, ray, on_job), strict=True):
        row = {"job": job.name, "agent": job.agent, "env": job.env, "seed": job.seed}
        row |= job.settings | {f"env.{name}": value for name, value in job.options.items()}
        rows.append(row | ({"error": outcome} if isinstance(outcome, str) else outcome.summary()))
    write_csv(Path(out) / "results.csv", rows)
    return rows


def read_sweep(file: Path) -> list[Job]:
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
        check_count("seed", seed, 0, 2**32 - 1)

    task, options = None, _grid(_table(plan, "options"))
    if plan.get("task") in tuple(TASKS):
        options = [choice | {"task": plan["task"]} for choice in options]
    elif "task" in plan:
        path = file.parent / str(plan["task"])
        task = Task.from_table(path, plan["target"]) if "target" in plan else load_tasks(path)[0]

    jobs: list[Job] = []
    for agent in agents:
        located = str(file.parent / agent) if ".py:" in agent else agent
        teacher_class(located)
        source = Path(located.rpartition(":")[0]).read_bytes() if ".py:" in agent else None
        axes = envs, options, _grid(_table(settings, agent)), seeds
        _check_count(len(jobs) + math.prod(map(len, axes)))
        jobs += [
            Job(
                agent,
                env,
                seed,
                chosen,
                own,
                plan.get("steps"),
                plan.get("episodes"),
                task=task,
                source=source,
            )
            for env, chosen, own, seed in itertools.product(*axes)
        ]
    return jobs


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
