"""Every built-in teacher, and how a name or a user's file becomes a teacher."""

import dataclasses
import importlib
import importlib.util
import inspect
import sys
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.course import Course
from imt_agents.protocol import Teacher
from imt_agents.settings import check_type
from imt_gym.errors import TeachingError, check_choice


class Entry(NamedTuple):
    source: str
    """`module:Class` within this package; imported only when the teacher is used."""
    summary: str


TEACHERS = {
    "sgd": Entry("scripted:Sgd", "no teaching: the example drawn, unchanged"),
    "random": Entry("scripted:Random", "a uniformly random action"),
    "constant": Entry("scripted:Constant", "the same action at every step"),
    "greedy": Entry("greedy:Greedy", "the best action for this step alone"),
    "reinforce": Entry("reinforce:Reinforce", "policy gradient, with a direction or MLP policy"),
    "ppo": Entry("sb3:Sb3", "Stable-Baselines3's PPO"),
    "a2c": Entry("sb3:Sb3", "Stable-Baselines3's A2C"),
    "dqn": Entry("sb3:Sb3", "Stable-Baselines3's DQN (discrete actions)"),
    "sac": Entry("sb3:Sb3", "Stable-Baselines3's SAC (continuous actions)"),
    "td3": Entry("sb3:Sb3", "Stable-Baselines3's TD3 (continuous actions)"),
}


class Hired(NamedTuple):
    teacher: Teacher
    course: Course
    """The course with the features that the teacher reads."""
    settings: dict[str, Any]
    """Every setting, defaults included."""


def hire(agent: str | type, course: Course, settings: dict[str, Any] | None = None) -> Hired:
    """Build the teacher that `agent` names for `course`."""
    kind, name = teacher_class(agent), agent_name(agent)
    settings = preset(name, course) | (settings or {})
    course = course.reading(getattr(kind, "features", None))
    course.spec.require(name, *getattr(kind, "needs", ()))

    parameters = list(inspect.signature(kind).parameters.values())
    if not parameters:
        raise TeachingError(f"{name} needs a constructor that takes the spec: __init__(self, spec).")
    defaults = {p.name: p.default for p in parameters[1:] if p.default is not p.empty}
    if all(p.kind is not p.VAR_KEYWORD for p in parameters):
        for setting in settings:
            check_choice(f"setting for {name}:", setting, [p.name for p in parameters[1:]])
        for setting in settings.keys() & defaults.keys():
            check_type(setting, settings[setting], defaults[setting])
    teacher = kind(course.spec, **settings)
    own = getattr(teacher, "settings", None)
    if dataclasses.is_dataclass(own) and not isinstance(own, type):
        defaults = dataclasses.asdict(own)
    return Hired(teacher, course.reading(getattr(teacher, "features", None)), defaults | settings)


def agent_name(agent: str | type) -> str:
    return agent if isinstance(agent, str) else f"{agent.__module__}:{agent.__qualname__}"


def teacher_class(agent: str | type) -> Any:
    """A built-in name, `file.py:Class`, `module:Class` or the class itself, as the class."""
    kind: Any = agent
    if isinstance(agent, str):
        if agent.endswith(".py"):
            raise TeachingError(f"Name the class too, as in {agent}:MyTeacher.")
        if ":" not in agent:
            check_choice("agent", agent, TEACHERS)
            agent = f"imt_agents.{TEACHERS[agent].source}"
        source, _, name = agent.rpartition(":")
        kind = getattr(_import(source), name, None)
        if kind is None:
            raise TeachingError(f"{source} defines no {name!r}.")
    if not (isinstance(kind, type) and hasattr(kind, "act")):
        raise TeachingError(f"{agent!r} is not a teacher class with act(observations, view).")
    return kind


def preset(name: str, course: Course) -> dict[str, Any]:
    """The agent's table in presets.toml, under its table for this capability, if there is one."""
    table = _presets().get(name, {})
    general = {key: value for key, value in table.items() if not key[0].isupper()}
    return general | table.get(course.config.capability, {})


@cache
def _presets() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))


def _import(source: str) -> Any:
    if not source.endswith(".py"):
        try:
            return importlib.import_module(source)
        except ModuleNotFoundError as error:
            raise TeachingError(
                f"Cannot import {source!r} ({error}). For a file, write path/to/file.py:Class."
            ) from error
    path = Path(source).resolve()
    if not path.is_file():
        raise TeachingError(f"There is no teacher file at {source}.")
    spec = importlib.util.spec_from_file_location(f"imt_teacher_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours, as a script can
    spec.loader.exec_module(module)
    return module
