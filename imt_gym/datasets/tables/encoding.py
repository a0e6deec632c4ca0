"""Rows as features, by choices already made. A row's features never depend on the other rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from imt_gym.datasets.source import Column
from imt_gym.datasets.tables.cells import MISSING, PADDING, as_text, first_of, fold, read_numbers
from imt_gym.errors import TeachingError, suggestion


def encode(columns: Sequence[Column], frame: pd.DataFrame) -> np.ndarray:
    return joined([features_of(column, cells) for column, cells in matched(columns, frame)])


def matched(columns: Sequence[Column], frame: pd.DataFrame) -> Iterator[tuple[Column, pd.Series]]:
    """Each column that is used, with its cells. They are found by name, in any order and case."""
    places: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for place, name in enumerate(map(str, frame.columns)):
        places.setdefault(name, []).append(place)
        folded.setdefault(fold(name), []).append(place)
    namesakes, seen = Counter(column.name for column in columns), Counter[str]()
    for column in columns:
        seen[column.name] += 1
        if column.kind == "dropped":
            continue
        found = places.get(column.name) or folded.get(fold(column.name))
        if not found:
            hint = suggestion(column.name, places.keys() - namesakes.keys())
            raise TeachingError(f"These rows lack the column {column.name!r}.{hint}")
        if len(found) != namesakes[column.name]:
            raise TeachingError(f"Several columns are named {column.name!r}. Rename all but one.")
        yield column, frame.iloc[:, found[seen[column.name] - 1]]


def joined(blocks: list[np.ndarray]) -> np.ndarray:
    return np.vstack([block.T for block in blocks], dtype=np.float64).T


def features_of(column: Column, cells: pd.Series) -> np.ndarray:
    """(rows, features)"""
    if column.kind == "categories":
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        return _places(column, distinct)[codes, None] == np.arange(len(column.levels))
    values = numbers_of(column, cells)
    gaps = np.isnan(values)
    if (wrong := np.isinf(values) | (gaps & (column.median is None))).any():
        where = f"{cells.index.name or 'row'} {cells.index[wrong.argmax()]}"
        what = "a gap" if gaps[wrong.argmax()] else "infinity"
        raise TeachingError(f"Column {column.name!r} holds {what} on {where}. Correct it.")
    return np.where(gaps, column.median or 0.0, values)[:, None]


def numbers_of(column: Column, cells: pd.Series) -> np.ndarray:
    if column.kind == "days":
        cells = (as_dates(cells) - pd.Timestamp(column.first_day)).dt.days
    elif cells.dtype.kind not in "iufb":
        values, wrong = read_numbers(cells, column.decimal, column.unit)
        if wrong.any():
            cell = first_of(as_text(cells), wrong)
            raise TeachingError(
                f"Column {cells.name!r} must hold numbers, but has {cell}. Correct it."
            )
        return values
    return cells.to_numpy(np.float64, na_value=np.nan)


def as_dates(cells: pd.Series) -> pd.Series:
    return pd.to_datetime(cells.astype(object), format="ISO8601", errors="coerce", utc=True)


def _places(column: Column, values: Any) -> np.ndarray:
    """Each value's place among the levels, or −1."""

    def key(text: str) -> str:
        text = text.strip(PADDING + '"')
        if column.matching == "exact":
            return text
        return fold(text) if column.matching == "folded" else " ".join(text.split())

    spelt = {level: place for place, level in enumerate(column.levels)}
    keyed = {key(level): place for level, place in spelt.items() if level is not None}
    # pandas reads the code 007 as 7, and as 7.0 if the column has a gap.
    numbers = pd.to_numeric(pd.Series(column.levels, dtype=object), errors="coerce").dropna()
    numbered = dict(zip(numbers, numbers.index, strict=True))
    gap = "" if column.matching == "exact" else MISSING

    def place(value: Any) -> int:
        if pd.isna(value):
            return spelt.get(None, -1)
        text = str(value)
        found = spelt.get(text, keyed.get(key(text), numbered.get(value)))
        if found is None and re.fullmatch(gap, fold(key(text))):
            found = spelt.get(None)
        return -1 if found is None else found

    return np.array([place(value) for value in values], int)
