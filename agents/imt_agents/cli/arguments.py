"""The arguments that several commands share."""

import ast
from dataclasses import dataclass, field
from typing import Annotated, Any

import tyro

from imt_gym import TeachingError

Pairs = Annotated[
    list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="NAME=VALUE ...")
]


@dataclass
class Where:
    """Which environment."""

    env: Annotated[str | None, tyro.conf.arg(metavar="ID")] = None
    """An id from `imt-gym list`. By default a run's own, or else IMT/Label-Moons-v0."""
    task: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """A task file (.npz) or a built-in task's name, in place of the id's own task."""
    option: Pairs = field(default_factory=list)
    """Options of the environment, as in --option init=random horizon=200."""

    def env_kwargs(self) -> dict[str, Any]:
        return parse(self.option) | ({} if self.task is None else {"task": self.task})


Environment = Annotated[Where, tyro.conf.arg(name="")]


def parse(groups: list[list[str]]) -> dict[str, Any]:
    parsed = {}
    for pair in (pair for group in groups for pair in group):
        name, equals, text = pair.partition("=")
        if not equals:
            raise TeachingError(f"Write {pair!r} as NAME=VALUE.")
        parsed[name.replace("-", "_")] = _value(text)
    return parsed


def _value(text: str) -> Any:
    """A Python literal, true or false, or plain text; a,b is a tuple."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        if "," in text:
            return tuple(_value(part.strip()) for part in text.split(","))
        return True if text == "true" else False if text == "false" else text
