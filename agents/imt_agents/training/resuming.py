"""The arguments of a run that is resumed. Any that the user repeats must agree with its own."""

from typing import Any, NamedTuple

import numpy as np

from imt_agents.env_setup import EnvSetup
from imt_agents.runs.folder import RunFolder, as_json
from imt_agents.runs.identity import class_of
from imt_agents.teachers.registry import TEACHERS, agent_name, teacher_class
from imt_gym import TeachingError
from imt_gym.datasets.task_file import task_arrays
from imt_gym.errors import check_count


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
    setup = run.setup(run.own_student(options))
    if "task" in options and not _same_tasks(setup, setup.vary(task=options["task"])):
        raise TeachingError(f"{run.path} was started on another task. Leave it out to resume.")
    again = setup.vary(**options)
    pairs = {
        "agent": (agent_name(agent) if saved["agent"] in TEACHERS else None, saved["agent"]),
        "env": (env_id, saved["env"]),
        "seed": (seed, saved["seed"]),
        **{key: (value, saved["settings"].get(key)) for key, value in settings.items()},
        **{key: (again.lesson.option(key), setup.lesson.option(key)) for key in options},
    }
    for key, (given, stored) in pairs.items():
        if given is not None and as_json(given) != as_json(stored):
            raise TeachingError(
                f"{run.path} was started with {key}={stored!r}, not {given!r}. "
                "Leave it out to resume, or train in a new folder."
            )
    kind = teacher_class(agent)
    if hasattr(kind, "learn") and not (hasattr(kind, "save") and hasattr(kind, "load")):
        raise TeachingError(f"{saved['agent']} has no save and load, so it cannot be resumed.")
    if steps is not None and progress is not None:
        check_count("For this run, steps", steps, min(progress.last, saved["steps"]), 10**15)
    return Resumed(agent, setup, run.settings(), saved["steps"] if steps is None else steps)


def _same_tasks(a: EnvSetup, b: EnvSetup) -> bool:
    """A network's w* is compared only if both have fitted it."""
    saved = ([task_arrays(vars(task)) for task in setup.tasks] for setup in (a, b))
    return len(a.tasks) == len(b.tasks) and all(
        np.array_equal(ours[name], theirs[name])
        for ours, theirs in zip(*saved, strict=True)
        for name in ours.keys() & theirs.keys()
    )
