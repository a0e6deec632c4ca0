"""A user's table as typed examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from imt_gym.datasets.source import Reading
from imt_gym.datasets.tables.cells import Styles, as_text, fold, place_of, type_columns
from imt_gym.datasets.tables.reading import read_table
from imt_gym.datasets.tables.remarks import remarks, subtotals, sums
from imt_gym.errors import TeachingError


def examples(
    table: Any,
    reading: Reading,
    drop: Sequence[str],
    categorical: Sequence[str],
    decimal: str | None,
    notes: list[str],
    styles: Styles,
) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
    """The typed features, the target and the position of each row that is an example."""
    frame = table if isinstance(table, pd.DataFrame) else read_table(Path(table), reading, notes)
    target = reading.target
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

    frame = without(frame, (as_text(frame.iloc[:, y]) == "").to_numpy(bool), f"with no {target}")
    frame = without(frame, remarks(frame), "of totals, headers or remarks").iloc[:, used]
    frame = type_columns(frame, notes, styles, codes, decimal)
    pa.default_memory_pool().release_unused()  # the cells took more room than the task will
    y = used.index(y)
    frame = without(frame, frame.iloc[:, y].isna().to_numpy(), f"with no {target}")
    if not len(frame):
        raise TeachingError(f"The table has no rows with a value for {target!r}.")
    frame = without(frame, subtotals(frame), "of subtotals")
    frame = without(frame, sums(frame), "of sums")
    labels = frame.iloc[:, y]
    if labels.dtype.kind == "f" and (labels % 1 == 0).all() and labels.abs().max() < 2**53:
        labels = labels.astype(np.int64)
    features = frame.iloc[:, np.arange(len(used)) != y]
    for name, column in features.items():
        if _copies(column[:10_000], labels[:10_000]):
            notes.append(f"{name!r} seems to copy the target, which makes the task trivial")
    return features, labels == "True" if yes_or_no else labels, places


def _copies(column: pd.Series, labels: pd.Series) -> bool:
    if "category" in (column.dtype, labels.dtype):  # the same groups, under any names
        return np.array_equal(pd.factorize(column)[0], pd.factorize(labels)[0])
    return bool(
        column.nunique() > 1
        and labels.nunique() > 1
        and abs(column.astype(float).corr(labels.astype(float))) > 0.9999
    )
