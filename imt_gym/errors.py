"""The one error type for bad input, and the checks that raise it most often."""

import difflib
import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

MAX_FLOATS = 500_000_000


class TeachingError(ValueError):
    """Bad input. The message names the cause and the fix; the command line prints it alone."""


def suggestion(name: Any, known: Collection[str]) -> str:
    lowered = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(str(name).lower(), lowered, n=1)
    return f" Did you mean {lowered[close[0]]!r}?" if close else ""


def check_choice(what: str, name: Any, known: Collection[str]) -> None:
    if isinstance(name, str) and name in known:
        return
    hint = suggestion(name, known)
    choices = f" Choose from: {', '.join(known)}." if known else " There are none to set."
    raise TeachingError(f"Unknown {what} {name!r}.{hint}{choices}")


def check_count(what: str, value: Any, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise TeachingError(f"{what} must be a whole number from {low} to {high:,}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise TeachingError(f"{name} must be True or False, not {value!r}.")


def check_number(what: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise TeachingError(f"{what} must be a number from {low:g} to {high:g}, not {value!r}.")


def check_memory(what: str, count: int, size: int, unit: str) -> None:
    """Refuse `count` things of `size` numbers each, if they would not fit in memory."""
    if count > 1 and count * size > MAX_FLOATS:
        raise TeachingError(
            f"{what} is {count:,}, with {size:,} {unit} for each. The limit is {MAX_FLOATS:,} "
            f"numbers in all, so it may be {max(MAX_FLOATS // size, 1):,} at most."
        )


def as_names(names: Any) -> tuple[Any, ...]:
    """One name, or several."""
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


def keywords(constructor: Callable[..., Any]) -> list[str]:
    """The names that `constructor` takes after its first argument."""
    return list(parameters(constructor))[1:]


def parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Its annotations are left alone, as they may use names that only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
