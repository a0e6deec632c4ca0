"""Which class a run folder holds. A run never imports it, so the user names it again."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imt_agents.runs.folder import RunFolder
from imt_agents.teachers.code import MARK, is_named, restored
from imt_agents.teachers.importing import import_object
from imt_agents.teachers.registry import TEACHERS, agent_name, source_file, teacher_class
from imt_gym import TeachingError
from imt_gym.errors import as_names

Classes = str | type | Sequence[str | type] | None


def class_of(run: RunFolder, agents: Classes) -> str | type:
    """The run's built-in agent, or the one of `agents` that it was trained with."""
    config = run.config()
    trained, file = (
        config["agent"],
        Path(config.get("agent_file") or config["agent"].rpartition(":")[0]),
    )
    if trained in TEACHERS:
        return str(trained)
    given = as_names(agents or ())
    if not given:
        raise TeachingError(
            f"{run.path} holds a teacher of your own, and a run folder never runs code by itself. "
            f"Name the class: agent={trained!r}, or --agent on the command line."
        )
    fitting = [a for a in given if _class_name(agent_name(a)) == _class_name(trained)]
    files = [source_file(teacher_class(agent)) for agent in fitting]
    # A file may have been moved or copied since. While the first is still there, it decides.
    for agent, source in zip(fitting, files, strict=True):
        if source == file.resolve():
            return agent
    if file.is_file():
        fitting = [
            agent
            for agent, source in zip(fitting, files, strict=True)
            if agent_name(agent) == trained or (source and source.read_bytes() == file.read_bytes())
        ]
    if len(fitting) != 1:
        raise TeachingError(
            f"{run.path} was trained with {trained}, not {' or '.join(map(agent_name, given))}. "
            "Name each run's own class: agent=[...], or --agent once for each."
        )
    return fitting[0]


def settings_of(run: RunFolder, kind: type, agents: Classes) -> dict[str, Any]:
    """A run's settings, with the classes and functions of `agents` where it has their names."""
    settings = run.settings()
    for name in getattr(kind, "schedules", ()):  # only training needs them
        if is_named(settings.get(name)):
            del settings[name]
    given = as_names(agents or ()) if MARK in repr(settings) else ()
    code = [import_object(each) if isinstance(each, str) else each for each in given]
    return restored(settings, code, "Name it: agent=[...], or --agent on the command line.")


def _class_name(agent: str) -> str:
    return agent.rpartition(":")[2].rpartition(".")[2]
