"""A user's table as training and test splits."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from imt_gym.datasets.tables.cells import Styles, as_text, fold, place_of, type_columns
from imt_gym.datasets.tables.reading import read_table
from imt_gym.errors import TeachingError

SUMMARY = r"((\w+ )?(sub-?)?totals?|sum|summe|gesamt|mean|average|avg|median)\W*"
TOTAL = r"(?i)total|\bsum\b|summe|gesamt"
EDGE = 5
"""Totals and footnotes are looked for in this many rows at the top and at the bottom."""


def examples(
    table: Any,
    target: str,
    drop: Sequence[str],
    categorical: Sequence[str],
    header: bool | None,
    decimal: str | None,
    notes: list[str],
    styles: Styles,
) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
    """The typed features, the target and the position of each row that is an example."""
    frame = (
        table if isinstance(table, pd.DataFrame) else read_table(Path(table), target, header, notes)
    )
    if list(map(fold, frame.columns)).count(fold(target)) > 1:
        raise TeachingError(f"Several columns are named {target!r}. Rename all but one.")
    y = place_of(target, frame)
    used = sorted({*range(frame.shape[1])} - {place_of(name, frame) for name in drop} | {y})
    codes = [used.index(at) for name in categorical if (at := place_of(name, frame)) in used]
    places, yes_or_no = np.arange(len(frame)), frame.dtypes.iloc[y].kind == "b"

    def without(frame: pd.DataFrame, rows: np.ndarray, what: str) -> pd.DataFrame:
        nonlocal places
        if not rows.any():
            return frame
        first = f"{frame.index.name or 'row'} {frame.index[rows.argmax()]}"
        notes.append(f"dropped {rows.sum():,} row(s) {what}, the first on {first}")
        places = places[~rows]
        return frame[~rows]

    frame = _without_remarks(frame, y, without).iloc[:, used]
    frame = type_columns(frame, notes, styles, codes, decimal)
    pa.default_memory_pool().release_unused()  # the cells took more room than the task will
    y = used.index(y)
    frame = without(frame, frame.iloc[:, y].isna().to_numpy(), f"with no {target}")
    if not len(frame):
        raise TeachingError(f"The table has no rows with a value for {target!r}.")
    frame = without(frame, _subtotals(frame), "of subtotals")
    frame = without(frame, _sums(frame), "of sums")
    labels = frame.iloc[:, y]
    if labels.dtype.kind == "f" and (labels % 1 == 0).all() and labels.abs().max() < 2**53:
        labels = labels.astype(np.int64)
    features = frame.iloc[:, np.arange(len(used)) != y]
    for name, column in features.items():
        if _copies(column[:10_000], labels[:10_000]):
            notes.append(f"{name!r} seems to copy the target, which makes the task trivial")
    return features, labels == "True" if yes_or_no else labels, places


def test_rows(groups: np.ndarray) -> np.ndarray:
    """A fixed, random fifth of each group, rounded down, so that training has every class."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    rank = np.empty(len(groups), int)
    rank[shuffled] = pd.Series(groups[shuffled]).groupby(groups[shuffled]).cumcount()
    return rank < np.bincount(groups)[groups] // 5


def _without_remarks(
    frame: pd.DataFrame, target: int, without: Callable[..., pd.DataFrame]
) -> pd.DataFrame:
    """Drop the rows that would spoil the typing: unlabelled ones, headers, totals and footnotes."""
    name = frame.columns[target]
    frame = without(frame, (as_text(frame.iloc[:, target]) == "").to_numpy(bool), f"with no {name}")
    remarks = (as_text(frame.iloc[:, target]) == str(name)).to_numpy(bool, copy=True)
    remarks[remarks] = (frame[remarks].map(fold) == frame.columns.map(fold)).all(axis=1)
    for _, column in frame.select_dtypes(exclude="number").items():
        ends = as_text(pd.concat([column[:EDGE], column[-EDGE:]]))
        if ends.str.fullmatch(SUMMARY, case=False).any():
            text = as_text(column)
            apart = ~text.duplicated(keep=False) | text.str.contains("sub-?total", case=False)
            remarks |= (text.str.fullmatch(SUMMARY, case=False) & apart).to_numpy(bool)
    if frame.shape[1] > 2 and len(frame):
        remarks[-EDGE:] |= (frame[-EDGE:].apply(as_text) != "").sum(axis=1).to_numpy() == 1
    return without(frame, remarks, "of totals, headers or remarks")


def _subtotals(typed: pd.DataFrame) -> np.ndarray:
    """The rows that say "total", if most of them add up the rows above or below them."""
    named = np.zeros(len(typed), bool)
    for _, column in typed.select_dtypes("category").items():
        levels = column.cat.categories
        named |= column.isin(levels[levels.astype(str).str.contains(TOTAL)]).to_numpy()
    if not named.any():
        return named
    numbers = typed.select_dtypes("number").astype(float).fillna(0).to_numpy()
    running = np.cumsum(numbers * ~named[:, None], 0)
    between = np.diff(running[named], axis=0, prepend=0, append=running[-1:])
    stated = numbers[named]
    sums = np.array(np.broadcast_arrays(between[:-1], between[1:], running[-1:]))
    matches = (np.isclose(stated, sums, rtol=1e-3, atol=0) & (stated != 0)).sum(2).max(0)
    return named & (np.mean(matches >= np.maximum((stated != 0).sum(1) / 2, 1)) > 0.5)


def _sums(typed: pd.DataFrame) -> np.ndarray:
    """The first or last row, if most of its numbers are the sums of their columns."""
    numbers, found = typed.select_dtypes("number").astype(float), np.zeros(len(typed), bool)
    half, summed = numbers.sum() / 2, numbers.abs().gt(0).sum() > 4
    for row in (0, -1):
        matches = np.isclose(numbers.iloc[row], half, rtol=1e-3, atol=0) & summed
        found[row] = matches.sum() >= max(numbers.iloc[row].count() / 2, 1)
    return found


def _copies(column: pd.Series, labels: pd.Series) -> bool:
    if "category" in (column.dtype, labels.dtype):  # the same groups, under any names
        return np.array_equal(pd.factorize(column)[0], pd.factorize(labels)[0])
    return bool(
        column.nunique() > 1
        and labels.nunique() > 1
        and abs(column.astype(float).corr(labels.astype(float))) > 0.9999
    )
