"""`train`: from an agent's name to a run folder and the best teacher found."""

import itertools
import os
from contextlib import closing
from pathlib import Path
from typing import Any

import torch  # noqa: F401  (loaded, so that it is seeded and kept to one thread)

from imt_agents.catalog import TEACHERS, Hired, agent_name, hire, source_file
from imt_agents.comparison import against_baselines
from imt_agents.course import Course
from imt_agents.entrants import DEFAULT_ENV, enter, remember_origin
from imt_agents.importing import beside
from imt_agents.make_env import MakeEnv
from imt_agents.playing import episode_count
from imt_agents.plots import curves_figure, save_figure
from imt_agents.protocol import Learner, Saveable
from imt_agents.runs.board import Board
from imt_agents.runs.folder import RunFolder, as_json, locked, write_json
from imt_agents.runs.monitor import Monitor, OnProgress
from imt_agents.runs.resuming import resumed
from imt_agents.seeds import seeded
from imt_agents.threads import one_torch_thread
from imt_gym import TeachingError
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
    if resume:
        if out is None:
            raise TeachingError("Name the run to resume: --out DIR (out=...).")
        agent, course, settings, steps = resumed(
            RunFolder(out), agent, env_id, seed, env_kwargs or {}, settings, steps
        )
    else:
        agent, course = agent or DEFAULT_AGENT, Course(env_id or DEFAULT_ENV, env_kwargs, seed or 0)

    if episodes != 0:
        episode_count(course, episodes)
    with seeded(course.seed):
        hired = hire(agent, course, settings)
        config = _config(agent_name(agent), hired, steps)
        run = RunFolder(new_folder(config["agent"], course.title) if out is None else out)
        if not resume:
            run.create(config, hired.course)
        with locked(run.path), beside(hired.teacher):
            write_json(run.path / "config.json", run.config() | {"steps": config["steps"]})
            try:
                _run(run, hired, config, episodes, on_progress)
            except Exception as error:
                progress = run.progress()
                if not (resume or isinstance(error, OSError) or (progress and progress.last)):
                    run.discard()
                raise
    return remember_origin(hired, run)


def new_folder(agent: str, title: str) -> Path:
    """Claim runs/<environment>-<agent>-<n> for the first n that is free."""
    stem = f"{title.split()[0].rpartition('/')[2].removesuffix('-v0')}-{agent.rpartition(':')[2]}"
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
    if episodes != 0 or progress is None or progress.last < total:
        run.withdraw_result()
    with closing(Board(run.path, progress.last if progress else -1)) as board:
        board.describe(config)
        monitor = Monitor(teacher, course, run, board, total, on_progress)
        if progress is None:
            monitor.evaluate(picture=not total)
        if isinstance(teacher, Learner) and monitor.step < total:
            teacher.learn(MakeEnv(course, monitor.step), total - monitor.step, monitor)
            monitor.finish()
        if isinstance(teacher, Saveable):
            run.restore(teacher, "best")
        if episodes == 0:
            return
        name = config["agent"].rpartition(":")[2]
        entrant = enter(remember_origin(hired, run), None, None, course.seed)
        comparison = against_baselines([entrant._replace(name=name)], episodes)
    save_figure(curves_figure(comparison.results, course.title), run.path / "curves.png")
    write_json(run.path / "result.json", comparison.as_json() | {"steps_trained": monitor.step})


def _config(name: str, hired: Hired, steps: int | None) -> dict[str, Any]:
    teacher, course, settings = hired
    if not isinstance(teacher, Learner):
        steps = 0
    elif steps is None:
        steps = getattr(teacher, "default_steps", DEFAULT_STEPS)
    check_count("steps", steps, 0, 10**15)
    options = {key: value for key, value in vars(course.config).items() if value is not None}
    options |= options.pop("capability_options")
    options["features"] = course.lesson.features
    config: dict[str, Any] = {
        "agent": name,
        "settings": settings,
        "env": course.env_id,
        "options": options,
    }
    if name not in TEACHERS:
        config["agent_file"] = str(source_file(type(teacher)) or "")
    as_json(config)  # refuses what a run folder cannot hold
    return config | {"seed": course.seed, "steps": steps}
