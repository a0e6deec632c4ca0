"""Writing files so that nothing is lost: not to a crash or a full disk, and not the user's own."""

import hashlib
import io
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from imt_gym.errors import TeachingError

RECORDS = ".imt-gym"
"""The hidden folder that holds a checksum of each result written beside it."""


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    draft = final.with_name(f".{final.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def check_outputs(paths: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that is an input, or holds anything but what `write_output` put there."""
    read = {path.resolve() for path in inputs}
    for path in paths:
        if path.resolve() in read:
            raise TeachingError(
                f"{path} is an input, and would be overwritten. Choose another --out."
            )
        if path.exists() and not is_own(path):
            raise TeachingError(
                f"{path} exists, and imt-gym did not write it as it now is. Move it, or choose "
                "another place for the output."
            )


@contextmanager
def write_output(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Write a result that a later command may replace, unless the user has changed it."""
    check_outputs([final := Path(path)])
    yield (content := io.BytesIO())
    # The old checksum stays, so that the file is known whenever a crash comes.
    known = [checksum(final)] if final.exists() else []
    claim(final, *known, hashlib.sha256(content.getvalue()).hexdigest())
    with atomic_write(final) as file:
        file.write(content.getvalue())


def claim(path: Path, *checksums: str, home: Path | None = None) -> None:
    """Record, beside it or in `home`, that `path` is ours while it has one of these checksums."""
    with atomic_write(_record(path, home)) as record:
        record.write(" ".join(checksums).encode())


def is_own(path: Path, home: Path | None = None) -> bool:
    record = _record(path, home)
    return path.exists() and record.is_file() and checksum(path) in record.read_text().split()


def withdraw(path: Path, home: Path | None = None) -> None:
    """Clear `path`. What is ours is deleted, and anything else is kept under another name."""
    if not is_own(path, home) and path.exists():
        keep_aside(path)
    elif path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    _record(path, home).unlink(missing_ok=True)


def keep_aside(path: Path) -> None:
    names = (path.with_name(f"kept-{number}-{path.name}") for number in itertools.count(1))
    path.rename(next(name for name in names if not name.exists()))


def checksum(path: Path) -> str:
    """Of a file, or of the names and contents of a folder."""
    if path.is_dir():
        entries = sorted((entry.name, checksum(entry)) for entry in path.iterdir())
        return hashlib.sha256(repr(entries).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record(path: Path, home: Path | None) -> Path:
    return (home or path.parent) / RECORDS / f"{path.name}.sha256"
