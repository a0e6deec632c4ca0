"""The arguments of a run that is resumed. Any that the user repeats must agree with its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_agents.runs.folder import RunFolder, as_json
from imt_agents.runs.identity import class_of
from imt_agents.teachers.code import code_in, described, imported, restored
from imt_agents.teachers.registry import TEACHERS, agent_name, teacher_class
from imt_gym import Task, TeachingError
from imt_gym.datasets import load_tasks
from imt_gym.datasets.task_file import task_arrays
from imt_gym.errors import check_count

DRAWN_AFRESH = ("w0", "w_star", "target_buffers", "fixed_state", "init_std", "about")
"""What may differ when a module is built again. The run's own values are used."""


class Resumed(NamedTuple):
    agent: str | type
    setup: EnvSetup
    settings: dict[str, Any]
    steps: int


def resumed(
    run: RunFolder,
    agent: str | type | None,
    env_id: str | None,
    seed: int | None,
    options: dict[str, Any],
    settings: dict[str, Any],
    steps: int | None,
) -> Resumed:
    saved, progress = run.config(), run.progress()
    if agent is None or saved["agent"] not in TEACHERS:
        agent = class_of(run, agent)
    setup = _saved_setup(run, options)
    options = {key: value for key, value in options.items() if key != "task"}
    again = setup.vary(**options)
    kind, own = teacher_class(agent), run.settings()
    settings = imported(settings, getattr(kind, "takes_code", ()))
    for key in own:
        how = f"Give {key} again, as it was given at first."
        own[key] = restored(own[key], list(code_in(settings.get(key))), how)
    pairs = {
        "agent": (agent_name(agent) if saved["agent"] in TEACHERS else None, saved["agent"]),
        "env": (env_id, saved["env"]),
        "seed": (seed, saved["seed"]),
        **{key: (described(value), described(own.get(key))) for key, value in settings.items()},
        **{key: (again.lesson.option(key), setup.lesson.option(key)) for key in options},
    }
    for key, (given, stored) in pairs.items():
        if given is not None and as_json(given) != as_json(stored):
            raise TeachingError(
                f"{run.path} was started with {key}={stored!r}, not {given!r}. "
                "Leave it out to resume, or train in a new folder."
            )
    if hasattr(kind, "learn") and not (hasattr(kind, "save") and hasattr(kind, "load")):
        raise TeachingError(f"{saved['agent']} has no save and load, so it cannot be resumed.")
    if steps is not None and progress is not None:
        check_count("For this run, steps", steps, min(progress.last, saved["steps"]), 10**15)
    return Resumed(agent, setup, own, saved["steps"] if steps is None else steps)


def _saved_setup(run: RunFolder, options: dict[str, Any]) -> EnvSetup:
    """If the student is the user's code, the `task` given supplies that code and nothing else."""
    if "task" not in options:
        return run.setup({})
    given, own = load_tasks(options["task"]), run.own_student(options)
    files = run.task_files()
    if own and len(files) == len(given):
        code = (t.student.model.module if t.student.kind == "module" else t.student for t in given)  # type: ignore[attr-defined]
        setup = run.setup({"task": tuple(map(Task.load, files, code, strict=True))})
    else:
        setup = run.setup({})
    if not _same_tasks(setup.tasks, given, DRAWN_AFRESH if own else ()):
        raise TeachingError(f"{run.path} was started on another task. Resume it on its own.")
    return setup


def _same_tasks(a: Sequence[Task], b: Sequence[Task], ignored: Sequence[str]) -> bool:
    """A network's w* is compared only if both have fitted it."""
    saved = ([task_arrays(vars(task)) for task in tasks] for tasks in (a, b))
    return len(a) == len(b) and all(
        np.array_equal(ours[name], theirs[name])
        for ours, theirs in zip(*saved, strict=True)
        for name in (ours.keys() & theirs.keys()) - set(ignored)
    )
