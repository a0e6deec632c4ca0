"""Where a task's data came from: enough to encode a new row, and to trace an old one."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from imt_gym.errors import TeachingError


class Column(NamedTuple):
    """How one of the user's columns becomes features."""

    name: str
    kind: str
    """One of "numbers", "days", "categories" and "dropped"."""
    median: float | None = None
    """What a gap is filled with. None if gaps are refused."""
    levels: tuple[str | None, ...] = ()
    """The categories that have a feature each. None stands for a gap."""
    matching: str = "exact"
    """"spaced" ignores a category's spacing and knows words for a gap; "folded" its case too."""
    decimal: str = "."
    unit: str = ""
    first_day: str = ""

    @property
    def features(self) -> list[str]:
        if self.kind == "categories":
            return [f"{self.name}={level or ''}" for level in self.levels]
        return [] if self.kind == "dropped" else [self.name]


class Reading(NamedTuple):
    """How the user's file was read, so that a taught student reads it in the same way."""

    target: str = ""
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None


class Source(NamedTuple):
    columns: tuple[Column, ...] = ()
    """Empty if the inputs were an array."""
    train_rows: np.ndarray | None = None
    """Each training row's position in the user's table. None if that is its own number."""
    test_rows: np.ndarray | None = None
    lost: tuple[str, ...] = ()
    """What a task file of format 1 did not keep: "column names" and "row numbers"."""
    checksums: tuple[int, int] | None = None
    """Of the inputs and the labels that `train_rows` describes."""
    reading: Reading = Reading()

    def of(self, x: np.ndarray, y: np.ndarray) -> Source:
        """For a task with these training rows. New inputs with new labels are other rows."""
        if self.train_rows is None:
            return self
        now = zlib.crc32(x[:: len(x) // 256 + 1].tobytes()), zlib.crc32(y.tobytes())
        before = self.checksums or now
        same = self.train_rows.shape == y.shape[:1] and (now[0] == before[0] or now[1] == before[1])
        return self._replace(checksums=now) if same else self._replace(train_rows=None)

    def require(self, what: str) -> None:
        if what in self.lost:
            raise TeachingError(
                f"This task was saved by imt-gym 0.1.0, which kept no {what}. Make it again from "
                "your data, with Task.from_table or --task TABLE --target COLUMN."
            )

    def described(self) -> dict[str, Any]:
        """All but the rows, for JSON."""
        columns = [column._asdict() for column in self.columns]
        return {"columns": columns, "lost": self.lost, "reading": self.reading._asdict()}

    @staticmethod
    def read(described: dict[str, Any], arrays: dict[str, np.ndarray]) -> Source:
        columns = (Column(**c | {"levels": tuple(c["levels"])}) for c in described["columns"])
        rows = arrays.get("train_rows"), arrays.get("test_rows")
        reading = Reading(**described.get("reading", {}))
        return Source(tuple(columns), *rows, tuple(described["lost"]), reading=reading)
