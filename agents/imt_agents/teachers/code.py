"""Settings that are classes or functions. A run folder keeps their names, and never imports one."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from imt_agents.teachers.importing import import_object
from imt_gym import TeachingError

MARK = "$code"
LIBRARIES = ("torch.nn.modules.activation", "torch.optim", "imt_agents.teachers.sb3.policies")
"""Their classes need not be named again: they are loaded already, and are not the user's code."""


def imported(settings: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """What a user has just typed, with "file.py:Name" or "module:Name" under `keys` imported."""

    def value_of(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return imported(value, keys)
        named = key in keys and isinstance(value, str) and ":" in value
        return import_object(value) if named else value

    return {key: value_of(key, value) for key, value in settings.items()}


def described(value: Any) -> Any:
    """With a name in the place of each class or function."""
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    return {MARK: _name(value)} if callable(value) else value


def code_in(value: Any) -> Iterator[Callable[..., Any]]:
    if isinstance(value, dict):
        for item in value.values():
            yield from code_in(item)
    elif callable(value):
        yield value


def is_named(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == [MARK]


def restored(value: Any, given: Iterable[Callable[..., Any]], how: str) -> Any:
    """`described` undone, from the code that is `given`. `how` says how to give it."""
    if not isinstance(value, dict):
        return value
    if not is_named(value):
        return {key: restored(item, given, how) for key, item in value.items()}
    name = str(value[MARK])
    for library in LIBRARIES:
        found = getattr(sys.modules.get(library), _last_word(name), None)
        if isinstance(found, type) and _name(found) == name:
            return found
    fitting = [code for code in given if _last_word(_name(code)) == _last_word(name)]
    fitting = [code for code in fitting if _name(code) == name] or fitting
    if len(set(map(id, fitting))) != 1:
        raise TeachingError(
            f"This run uses {name}, and a run folder never runs code by itself. {how}"
        )
    return fitting[0]


def _name(code: Any) -> str:
    named = code if hasattr(code, "__qualname__") else type(code)
    module = str(named.__module__)
    if module.startswith("imt_teacher_"):
        module = Path(sys.modules[module].__file__ or "").name
    return f"{module}:{named.__qualname__}"


def _last_word(name: str) -> str:
    return name.rpartition(":")[2].rpartition(".")[2]
