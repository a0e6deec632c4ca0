"""Importing users' teachers, so that each gets the modules beside its own file, as they now are."""

import importlib
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from imt_gym import TeachingError

LIBRARY_FOLDERS = tuple(map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")))

_neighbours: dict[str, tuple[Path, dict[str, ModuleType]]] = {}
"""For each teacher file's module: its folder, and what it has imported from there."""
_running: list[str] = []


def import_object(named: str) -> Any:
    """What "file.py:Name" or "module:Name" stands for."""
    source, _, name = named.rpartition(":")
    found = getattr(import_source(source), name, None)
    if found is None:
        raise TeachingError(f"{source} defines no {name!r}.")
    return found


def import_source(source: str) -> ModuleType:
    """The module with this dotted name, or this .py file, run afresh."""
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
    spec = spec_from_file_location(f"imt_teacher_{path.stem}_{len(_neighbours)}", path)
    assert spec is not None
    module = module_from_spec(spec)
    sys.modules[module.__name__], _neighbours[module.__name__] = module, (path.parent, {})
    with beside(module):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@contextmanager
def beside(teacher: Any) -> Iterator[None]:
    """Let a teacher, its class or its module import from its own folder, and leave no trace."""
    name = teacher.__name__ if isinstance(teacher, ModuleType) else teacher.__module__
    if name not in _neighbours or name in _running[-1:]:
        yield
        return
    folder, own = _neighbours[name]
    names = {found.name for found in pkgutil.iter_modules([str(folder)])}
    names |= {path.name for path in folder.iterdir() if next(path.glob("*.py"), None)}
    names = {top for top in names if not is_installed(top)}

    def withdrawn() -> dict[str, ModuleType]:
        chosen = [key for key in sys.modules if key.partition(".")[0] in names]
        return {key: sys.modules.pop(key) for key in chosen}

    others, caching = withdrawn(), sys.dont_write_bytecode
    sys.modules.update(own)
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # cached code is dated to the second, and misses a quick edit
    importlib.invalidate_caches()
    _running.append(name)
    try:
        yield
    finally:
        _running.pop()
        sys.path.remove(str(folder))
        own.update(withdrawn())
        sys.modules.update(others)
        sys.dont_write_bytecode = caching


def is_installed(name: str) -> bool:
    """Whether this top-level name belongs to Python, to imt-gym or to a library in use."""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    ours = ("__main__", "imt_gym", "imt_agents", *sys.stdlib_module_names)
    return name in ours or file.startswith(LIBRARY_FOLDERS)
