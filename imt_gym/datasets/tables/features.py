"""Typed columns as features. Every choice is learned on the training split alone."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from imt_gym.datasets.checks import check_size
from imt_gym.datasets.source import Column
from imt_gym.datasets.tables.cells import Styles, fold, place_of, type_columns
from imt_gym.datasets.tables.encoding import as_dates, features_of, joined, numbers_of
from imt_gym.errors import TeachingError

MAX_LEVELS, RAREST_SHARE = 100, 0.002
"""A category rarer than this gets no column of its own: standardised, it would be an outlier."""
THING = (
    "obs|record|case|sample|subject|patient|person|participant|passenger|respondent|customer|user"
    "|account|order|invoice|ticket|item|product|employee|student|member|client|row|serial"
)
NUMBER = "id|index|idx|key|no|nr|num|number|code"
ID_NAME = re.compile(rf"(^|[\W_])(uu)?id($|[\W_])|^(unnamed: \d+|#|({THING})[\W_]?({NUMBER})|)$")
COUNTER_NAME = re.compile(f"{THING}|{NUMBER}")
"""An invoice or an index may also be an amount, so a column of this name must count up too."""
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = rf"(?i)(\d{{1,4}}([-/.])\d\d?\2\d{{2,4}}|(\d\d?\W)?{MONTH}\W+(\d\d?\W+)?\d{{2,4}})([ T].*)?"


def encode_frames(
    frames: list[Any], keep: Sequence[str], as_is: bool, notes: list[str], styles: Styles
) -> tuple[list[np.ndarray | None], tuple[Column, ...]]:
    """Each split's DataFrame as a matrix, encoded like the first, and how. `notes` says it too.

    With `as_is`, columns are only put in the same order: given weights count on every one.
    """
    train, given = frames[0], [frame for frame in frames if frame is not None]
    check_size(*train.shape)
    if len({tuple(sorted(map(str, getattr(frame, "columns", ())))) for frame in given}) > 1:
        raise TeachingError("Every split must be a DataFrame with the same columns as x_train.")
    whole = pd.concat([f if f.columns.equals(train.columns) else f[train.columns] for f in given])
    kept = {place_of(name, train) for name in keep}
    if as_is:
        matrix, columns = whole.to_numpy(), [Column(str(name), "numbers") for name in whole]
    else:
        matrix, columns = _encode(type_columns(whole, notes, styles), len(train), kept, notes)
    matrices = iter(np.split(matrix, np.cumsum([len(frame) for frame in given])))
    styled = tuple(column._replace(**styles.get(column.name, {})) for column in columns)
    return [None if frame is None else next(matrices) for frame in frames], styled


def _encode(
    frame: pd.DataFrame, training_rows: int, keep: set[int], notes: list[str]
) -> tuple[np.ndarray, list[Column]]:
    blocks, columns, width = [], [], 0
    for place, (name, cells) in enumerate(frame.items()):
        if place not in keep and (reason := _reason_to_drop(cells, training_rows, notes)):
            notes.append(f"dropped {name if name != '' else 'the unnamed column'!r}: {reason}")
            columns.append(Column(str(name), "dropped"))
            continue
        column = Column(str(name), "categories" if cells.dtype == "category" else "numbers")
        if column.kind == "categories" and _holds_dates(cells):  # as days, if unambiguous
            dates = as_dates(cells)
            if dates.count() == cells.count():
                column = column._replace(kind="days", first_day=dates.min().isoformat())
        if column.kind == "categories":
            rarest = 0 if place in keep else RAREST_SHARE
            column = column._replace(levels=_levels(cells, training_rows, rarest, notes))
        else:
            column = column._replace(median=_median(column, cells, training_rows, notes))
        check_size(len(cells), width := width + len(column.features), "Encoded, the table")
        columns.append(column)
        blocks.append(features_of(column, cells))
    if not blocks:
        raise TeachingError(f"No column is left to learn from: {'; '.join(notes)}. See --keep.")
    return joined(blocks), columns


def _reason_to_drop(column: pd.Series, training_rows: int, notes: list[str]) -> str | None:
    train = column.iloc[:training_rows]
    if not train.count():
        return "it is empty"
    if column.dtype == "category":
        counts = train.value_counts()
        if _holds_dates(column):
            return "it holds dates"
        if counts.gt(0).sum() > max(counts.sum() / 2, 10) or counts.max() <= RAREST_SHARE * len(
            train
        ):
            wordy = np.median([str(value).count(" ") for value in counts.index[:100]]) > 2
            return "it is free text" if wordy else "its values rarely repeat, like an identifier"
        return "it is constant" if train.nunique(dropna=False) < 2 else None
    if train.min() == train.max():
        return "it is constant"
    values, name = column.dropna(), fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name)))
    if len(values) < 5 or (values != values.round()).any() or values.nunique() <= len(values) / 2:
        return None
    # A year or a dose can count up as a row number does. Only its name or its size tells.
    distinct = values.nunique() >= 0.95 * len(values) - 1
    counts_up = distinct and values.max() - values.min() < 1.5 * len(values)
    if ID_NAME.search(name) or (
        counts_up and (values.min() >= 1e4 or COUNTER_NAME.fullmatch(name))
    ):
        return "its whole numbers look like an identifier"
    if counts_up:
        notes.append(f"kept {column.name!r}, which counts up; drop it if it is an identifier")
    return None


def _holds_dates(column: pd.Series) -> bool:
    return bool(np.mean([bool(re.fullmatch(DATE, str(v))) for v in column.dropna()[:100]]) > 0.8)


def _median(column: Column, cells: pd.Series, training_rows: int, notes: list[str]) -> float:
    values = numbers_of(column, cells)
    if gaps := np.isnan(values).sum():
        notes.append(f"filled {gaps:,} missing value(s) of {cells.name!r} with its median")
    known = values[:training_rows][np.isfinite(values[:training_rows])]
    return float(np.median(known)) if len(known) else 0.0


def _levels(
    column: pd.Series, training_rows: int, rarest: float, notes: list[str]
) -> tuple[str | None, ...]:
    codes, levels = pd.factorize(column, use_na_sentinel=False)  # in order of first appearance
    counts = np.bincount(codes[:training_rows], minlength=len(levels))
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    kept = np.sort(common[counts[common] > rarest * training_rows])
    rare = f", merging {left} rare one(s)" if (left := (counts > 0).sum() - len(kept)) else ""
    missing = ", one of them for missing values" if pd.isna(levels[kept]).any() else ""
    notes.append(f"encoded {column.name!r} as {len(kept)} categories{missing}{rare}")
    return tuple(None if pd.isna(level) else str(level) for level in levels[kept])
