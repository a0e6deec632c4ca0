"""Checking a teacher's settings against its defaults."""

import dataclasses
import math
from numbers import Integral, Real
from typing import Any, TypeVar

from imt_gym.errors import TeachingError, check_choice

S = TypeVar("S")


def configure(kind: type[S], chosen: dict[str, Any]) -> S:
    """The settings dataclass `kind`, with `chosen` in place of its defaults."""
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    for name, value in chosen.items():
        check_choice("setting", name, defaults)
        check_type(name, value, defaults[name])
    return kind(**chosen)


def check_type(name: str, value: Any, default: Any) -> None:
    """A setting whose default is a flag or a number must be one too."""
    if isinstance(default, bool):
        fits, wanted = isinstance(value, bool), "True or False"
    elif isinstance(default, int):
        fits, wanted = isinstance(value, Integral), "a whole number"
    elif isinstance(default, float):
        fits, wanted = isinstance(value, Real) and math.isfinite(value), "a finite number"
    else:
        return
    if not fits:
        raise TeachingError(f"The setting {name} must be {wanted}, not {value!r}.")
