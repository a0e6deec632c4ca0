"""Where a trained teacher came from, so that `evaluate` can go back there or check a new place."""

import contextlib
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from imt_agents.env_setup import EnvSetup


class Origin(NamedTuple):
    setup: EnvSetup
    settings: dict[str, Any]
    folder: Path


class BuiltinTeacher:
    """Ours carry their origin, so it survives a copy. Users' teachers are never written to."""

    origin: Origin | None = None

    @property
    def run_folder(self) -> Path | None:
        return self.origin.folder if self.origin else None


_origins: dict[int, tuple[Origin, object]] = {}


def remember(teacher: object, origin: Origin) -> None:
    if isinstance(teacher, BuiltinTeacher):
        teacher.origin = origin
        return
    # The teacher is held, so that its id is not reused, unless it can say when it is gone.
    _origins[id(teacher)] = origin, teacher
    with contextlib.suppress(TypeError):
        _origins[id(teacher)] = origin, weakref.finalize(teacher, _origins.pop, id(teacher), None)


def origin_of(teacher: object) -> Origin | None:
    if isinstance(teacher, BuiltinTeacher):
        return teacher.origin
    return _origins.get(id(teacher), (None,))[0]
