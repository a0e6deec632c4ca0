"""The one check of a teacher's settings: against the signatures that will take them."""

import inspect
import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

from imt_gym.errors import TeachingError, check_choice, parameters

KINDS = {
    bool: (bool, "True or False"),
    int: (Integral, "a whole number"),
    float: (Real, "a finite number"),
}


def check_settings(
    who: str, settings: dict[str, Any], *takers: Callable[..., Any], reserved: Collection[str] = ()
) -> dict[str, Any]:
    """The defaults of `takers`, once `settings` is known to fit them.

    A setting whose default is a flag or a number must be one too. `reserved` ones cannot be set.
    """
    signatures = [list(parameters(taker).values()) for taker in takers]
    if not signatures[0]:
        raise TeachingError(f"{who} needs a constructor that takes the spec: __init__(self, spec).")
    if signatures[0][0].default is inspect.Parameter.empty:  # the spec
        del signatures[0][0]
    variable = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    named = {
        p.name: p.default
        for s in signatures
        for p in s
        if p.kind not in variable and p.name not in reserved
    }
    for name, value in settings.items():
        if all(p.kind is not p.VAR_KEYWORD for p in signatures[-1]):
            check_choice(f"setting for {who}:", name, named)
        kind, wanted = KINDS.get(type(named.get(name)), (object, ""))
        fits: bool = isinstance(value, kind)
        if not fits or (kind is Real and not math.isfinite(value)):
            raise TeachingError(f"The setting {name} must be {wanted}, not {value!r}.")
    for name, default in named.items():
        if default is inspect.Parameter.empty and name not in settings:
            raise TeachingError(f"{who} needs a value for its setting {name!r}.")
    return {name: default for name, default in named.items() if name not in settings}
