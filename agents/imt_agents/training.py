"""`train`: from an agent's name to a run folder and the best teacher found."""

import itertools
import os
import random
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from imt_agents.catalog import TEACHERS, Hired, agent_name, hire
from imt_agents.comparison import against_baselines
from imt_agents.course import Course
from imt_agents.evaluation import DEFAULT_ENV, Entrant, remember_origin
from imt_agents.plots import curves_figure, save_figure
from imt_agents.protocol import Learner, Saveable
from imt_agents.runs.board import Board
from imt_agents.runs.folder import RunFolder, as_json, locked, write_json
from imt_agents.runs.monitor import Monitor, OnProgress
from imt_agents.threads import one_torch_thread
from imt_gym import TeachingError
from imt_gym.datasets.task_file import task_arrays
from imt_gym.errors import check_count

DEFAULT_AGENT, DEFAULT_STEPS = "reinforce", 1_000_000


@one_torch_thread()
def train(
    agent: str | type | None = None,
    env_id: str | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    env_kwargs: dict[str, Any] | None = None,
    *,
    steps: int | None = None,
    resume: bool = False,
    episodes: int | None = None,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> Any:
    """Train a teacher for `steps` environment steps, and return its best checkpoint.

    `agent` is a built-in name, "file.py:Class" or a class; other keywords are its settings. At the
    end it is scored beside the baselines on `episodes` unseen episodes (0 skips that). With
    `resume`, whatever is left out is taken from the folder `out`.
    """
    if episodes is not None:
        check_count("episodes", episodes, 0, 1_000_000)
    if resume:
        if out is None:
            raise TeachingError("Name the run to resume: --out DIR (out=...).")
        agent, course, settings, steps = _resumed(
            RunFolder(out), agent, env_id, seed, env_kwargs or {}, settings, steps
        )
    else:
        agent, course = agent or DEFAULT_AGENT, Course(env_id or DEFAULT_ENV, env_kwargs, seed or 0)

    seed_everything(course.seed)
    hired = hire(agent, course, settings)
    config = _config(agent_name(agent), hired, steps)
    run = RunFolder(new_folder(config["agent"], course.title) if out is None else out)
    if not resume:
        run.create(config, hired.course)
    with locked(run.path):
        write_json(run.path / "config.json", run.config() | {"steps": config["steps"]})
        _run(run, hired, config, episodes, on_progress)
    return remember_origin(hired.teacher, hired.course, run)


def new_folder(agent: str, title: str) -> Path:
    """Claim runs/<environment>-<agent>-<n> for the first n that is free."""
    stem = f"{title.partition('/')[2].partition('-v0')[0]}-{agent.rpartition(':')[2]}"
    for number in itertools.count(1):
        folder = Path("runs") / f"{stem}-{number}"
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def _run(
    run: RunFolder,
    hired: Hired,
    config: dict[str, Any],
    episodes: int | None,
    on_progress: OnProgress | None,
) -> None:
    teacher, course, total = hired.teacher, hired.course, config["steps"]
    progress = run.progress()
    if progress is not None and isinstance(teacher, Saveable):
        run.restore(teacher, "last")
    with closing(Board(run.path, progress.last if progress else None)) as board:
        board.describe(config)
        monitor = Monitor(teacher, course, run, board, total, on_progress)
        if progress is None:
            monitor.evaluate(picture=not total)
        if isinstance(teacher, Learner) and monitor.step < total:
            teacher.learn(course, total - monitor.step, monitor)
            monitor.finish()
        if isinstance(teacher, Saveable):
            run.restore(teacher, "best")
        if episodes == 0:
            return
        name = config["agent"].rpartition(":")[2]
        comparison = against_baselines([Entrant(name, teacher, course)], episodes)
        board.teaching_curve(monitor.step, comparison.results)
    save_figure(curves_figure(comparison.results, course.title), run.path / "curves.png")
    write_json(run.path / "result.json", comparison.as_json())


def _config(name: str, hired: Hired, steps: int | None) -> dict[str, Any]:
    teacher, course, settings = hired
    if not isinstance(teacher, Learner):
        steps = 0
    elif steps is None:
        steps = getattr(teacher, "default_steps", DEFAULT_STEPS)
    check_count("steps", steps, 0, 10**15)
    options = {key: value for key, value in vars(course.config).items() if value is not None}
    options |= options.pop("capability_options")
    return dict(
        as_json(
            {
                "agent": name,
                "settings": settings,
                "env": course.env_id,
                "options": options | {"features": course.lesson.features},
                "seed": course.seed,
                "steps": steps,
            }
        )
    )


def _resumed(
    run: RunFolder,
    agent: str | type | None,
    env_id: str | None,
    seed: int | None,
    options: dict[str, Any],
    settings: dict[str, Any],
    steps: int | None,
) -> tuple[str | type, Course, dict[str, Any], int]:
    """The run's own arguments. Any that the user repeats must agree; only `steps` may change."""
    saved = run.config()
    if agent is None and saved["agent"] not in TEACHERS:
        raise TeachingError(f"Name your teacher to resume it: --agent {saved['agent']}")
    course = run.course({"task": options["task"]} if run.lacks_student(options) else {})
    name = agent and agent_name(agent).rpartition(":")[2]
    pairs = {
        "agent": (name, saved["agent"].rpartition(":")[2]),
        "env": (env_id, saved["env"]),
        "seed": (seed, saved["seed"]),
        **{key: (value, saved["settings"].get(key)) for key, value in settings.items()},
        **{key: (v, saved["options"].get(key)) for key, v in options.items() if key != "task"},
    }
    for key, (given, stored) in pairs.items():
        if given is not None and as_json(given) != stored:
            raise TeachingError(
                f"{run.path} was started with {key}={stored!r}, not {given!r}. "
                "Leave it out to resume, or train in a new folder."
            )
    if "task" in options and not _same_tasks(course, course.vary(task=options["task"])):
        raise TeachingError(f"{run.path} was started on another task. Leave it out to resume.")
    return (
        agent or saved["agent"],
        course,
        saved["settings"],
        saved["steps"] if steps is None else steps,
    )


def _same_tasks(a: Course, b: Course) -> bool:
    return len(a.tasks) == len(b.tasks) and all(
        np.array_equal(ours, theirs)
        for pair in zip(a.tasks, b.tasks, strict=True)
        for ours, theirs in zip(*(task_arrays(task).values() for task in pair), strict=True)
    )


def seed_everything(seed: int) -> None:
    """Seed the global generators, on which users' learners may draw."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)
