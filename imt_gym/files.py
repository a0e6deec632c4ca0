"""Writing files so that nothing is lost: not to a crash or a full disk, and not the user's own."""

import hashlib
import io
import os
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
    with atomic_write(final.parent / RECORDS / f"{final.name}.sha256") as record:
        record.write(" ".join([*known, hashlib.sha256(content.getvalue()).hexdigest()]).encode())
    with atomic_write(final) as file:
        file.write(content.getvalue())


def is_own(path: Path) -> bool:
    record = path.parent / RECORDS / f"{path.name}.sha256"
    return path.is_file() and record.is_file() and checksum(path) in record.read_text().split()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
