"""From a teacher's name or class to the teacher, with its tuned settings."""

import copy
import dataclasses
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.env_setup import EnvSetup
from imt_agents.protocol import Teacher
from imt_agents.teachers.code import imported
from imt_agents.teachers.importing import beside
from imt_agents.teachers.registry import agent_name, teacher_class
from imt_agents.teachers.settings import check_settings
from imt_gym import TeachingError
from imt_gym.errors import parameters
from imt_gym.observations import default_features


class BuiltTeacher(NamedTuple):
    teacher: Teacher
    setup: EnvSetup
    """The setup with the features that the teacher reads."""
    settings: dict[str, Any]
    """Every setting, defaults included."""


def make_teacher(
    agent: str | type, setup: EnvSetup, settings: dict[str, Any] | None = None, stored: bool = False
) -> BuiltTeacher:
    """Build the teacher that `agent` names for `setup`.

    `stored` settings are a run's. Today's presets do not apply to them, and nothing is imported.
    """
    kind, name, settings = teacher_class(agent), agent_name(agent), settings or {}
    if not stored:
        settings = preset(name, setup) | imported(settings, getattr(kind, "takes_code", ()))
    setup = setup.reading(getattr(kind, "features", None))
    if getattr(kind, "reads_estimate", False) and "estimate" in setup.lesson.provides:
        setup = setup.reading(default_features(setup.lesson, estimated=True))
    check_fit(name, kind, setup)
    defaults = check_settings(name, settings, kind)
    with beside(kind):
        teacher = kind(setup.spec, **copy.deepcopy(settings))  # a constructor may change them
    own = getattr(teacher, "settings", None)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters(kind).values())
    if takes_any and dataclasses.is_dataclass(own) and not isinstance(own, type):
        defaults = dataclasses.asdict(own)
    return BuiltTeacher(
        teacher, setup.reading(getattr(teacher, "features", None)), defaults | settings
    )


def check_fit(name: str, teacher: Any, setup: EnvSetup) -> None:
    """Refuse an environment that lacks what the teacher says it needs."""
    suited = getattr(teacher, "capabilities", None)
    if suited and setup.config.capability not in suited:
        raise TeachingError(
            f"{name} needs a {' or '.join(suited)} environment, not {setup.config.capability}."
        )
    setup.spec.require(name, *getattr(teacher, "needs", ()))


def preset(name: str, setup: EnvSetup) -> dict[str, Any]:
    """The agent's table in presets.toml, with each of its `when` tables that applies here."""
    table, lesson = dict(_presets().get(name, {})), setup.lesson
    heavy = lesson.student.kind == "module" or lesson.student.size > 20_000
    sizes = {
        "large": lesson.student.size > 100,
        "long": lesson.steps > 300,
        "random_starts": setup.config.init == "random",
        "hidden_student": "weights" not in lesson.provides,
        "network": "linear" not in lesson.provides,
        "sparse": lesson.data.sparse,
        "costly": heavy and "whole_batch" in lesson.provides,
    }
    facts = lesson.provides | {setup.config.capability, *filter(sizes.get, sizes)}
    for fact, settings in table.pop("when", {}).items():
        table |= settings if fact in facts else {}
    return table


@cache
def _presets() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))
