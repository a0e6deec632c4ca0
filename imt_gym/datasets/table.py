"""A task from a user's table: a CSV or Parquet file, or a DataFrame."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from imt_gym.arrays import Array
from imt_gym.datasets.columns import MISSING, fold, tidy
from imt_gym.datasets.labels import as_column, encode_labels, find_classes
from imt_gym.datasets.prepare import check_size
from imt_gym.errors import TeachingError, check_choice
from imt_gym.task import Task

SEPARATORS = ",;\t|"
HEAD_LINES = 100
GROUPED = re.compile(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)")
DECIMAL_COMMA = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})|-?0,\d+")


def task_from_table(
    table: Any,
    target: str,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    **choices: Any,
) -> Task:
    frame = table if isinstance(table, pd.DataFrame) else read_table(Path(table), target)
    names = [fold(name) for name in frame.columns]
    if names.count(fold(target)) > 1:
        raise TeachingError(f"Several columns are named {target!r}. Rename all but one.")
    for name in (target, *drop, *categorical):
        if fold(name) not in names:
            check_choice("column", name, [str(column) for column in frame.columns])
    frame = frame.copy(deep=False)
    for name in categorical:
        index = names.index(fold(name))
        frame.isetitem(index, frame.iloc[:, index].map("code {}".format, na_action="ignore"))
    position, notes = names.index(fold(target)), []

    y = tidy(frame.iloc[:, position], target, as_classes=True)
    labelled = y.notna().to_numpy()
    if unlabelled := int(frame[~labelled].notna().any(axis=1).sum()):
        notes.append(f"dropped {unlabelled:,} row(s) with no {target}")
    rows = np.flatnonzero(labelled)
    if not len(rows):
        raise TeachingError(f"The table has no rows with a value for {target!r}.")
    labels = as_column(target, y.iloc[rows].to_numpy())
    is_test = _test_rows(labels, find_classes(labels, choices.get("student")), notes)
    notes.append(f"{(~is_test).sum():,} rows for training, {is_test.sum():,} for testing")

    left_out = {fold(name) for name in (target, *drop)}
    features = [index for index, name in enumerate(names) if name not in left_out]
    splits = [(frame.iloc[rows[side], features], labels[side]) for side in (~is_test, is_test)]
    del frame
    task = Task.from_arrays(*splits[0], *splits[1], **choices)
    return dataclasses.replace(task, notes=(*notes, *task.notes))


def read_table(path: Path, target: str) -> pd.DataFrame:
    if not path.is_file():
        raise TeachingError(f"There is no file at {path}.")
    try:
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path)
        return _read_csv(path, target)
    except TeachingError:
        raise
    except (ValueError, csv.Error) as error:
        raise TeachingError(f"{path} cannot be read as a table: {str(error).strip()}") from error


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        from pyarrow import parquet
    except ImportError:
        raise TeachingError("Reading Parquet needs pyarrow. Run: pip install pyarrow") from None
    about = parquet.read_metadata(path)
    check_size(about.num_rows, about.num_columns)
    return pd.read_parquet(path)


def _read_csv(path: Path, target: str) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        head = list(itertools.islice(iter(lambda: file.readline(2**20), ""), HEAD_LINES))
    line, separator, names = _find_header(head, target, path)
    body = head[line + 1 :]
    if len(head) == HEAD_LINES and body:
        check_size(path.stat().st_size * len(body) // sum(map(len, body)), len(names))
    grouped = _dots_for_thousands(body, separator, names)
    is_target = [fold(name) == fold(target) for name in names] + [False]
    frame = pd.read_csv(
        path,
        sep=separator,
        skiprows=line + 1,
        header=None,
        names=range(len(names) + 1),  # one to spare, for a separator at the end of each row
        skipinitialspace=True,
        na_values={i: [""] if own else sorted(MISSING) for i, own in enumerate(is_target)},
        dtype=dict.fromkeys(grouped, str),
        keep_default_na=False,
        encoding="utf-8-sig",
        encoding_errors="backslashreplace",
    )
    if not isinstance(frame.index, pd.RangeIndex) or frame.pop(len(names)).notna().any():
        raise TeachingError(
            f"{path} has rows with more cells than its header's {len(names)}. Quote any value "
            f"that holds {separator!r}."
        )
    for index in grouped:
        frame[index] = frame[index].str.replace(r"\.(?=\d{3}\b)", "", regex=True)
    return frame.set_axis([name.strip() for name in names], axis=1)


def _dots_for_thousands(lines: list[str], separator: str, names: list[str]) -> list[int]:
    """The columns in which 2.626 is a whole number, because the file has decimal commas."""
    if separator == ",":
        return []
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
    decimal_commas = any(DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row)
    grouped = []
    for index, name in enumerate(names):
        cells = [row[index] for row in rows if index < len(row) and row[index] not in MISSING]
        dotted = [cell for cell in cells if "." in cell]
        if not dotted or not all(map(GROUPED.fullmatch, cells)):
            continue
        if decimal_commas:
            grouped.append(index)
        elif len(dotted) < len(cells) and max(cell.count(".") for cell in dotted) == 1:
            raise TeachingError(
                f"Column {name!r} is ambiguous: in {dotted[0]!r}, is the dot a decimal mark? "
                "Save its numbers with no thousands separator, or with more decimals."
            )
    return grouped


def _find_header(head: list[str], target: str, path: Path) -> tuple[int, str, list[str]]:
    """The header is the first line that has the target as one of several cells."""
    widest: list[str] = []
    width = 0
    for line, text in enumerate(head):
        for separator in SEPARATORS:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            filled = [cell.strip() for cell in cells if cell.strip()]
            if len(filled) > 1 and fold(target) in map(fold, filled):
                return line, separator, cells
            if len(cells) > width and len(filled) > 1:  # the likeliest header, for the error
                widest, width = filled, len(cells)
    if any("\0" in text for text in head):
        raise TeachingError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', or as Parquet.")
    if len(widest) < 2:
        raise TeachingError(f"{path} has no header with columns split by a comma, ';', tab or '|'.")
    check_choice("target column", target, widest)
    raise AssertionError


def _test_rows(labels: Array, classes: tuple[Any, ...], notes: list[str]) -> Array:
    """A fixed, random fifth of each class, rounded down, so that training has every class."""
    groups = encode_labels("y", labels, classes) if classes else np.zeros(len(labels), int)
    counts = np.bincount(groups)
    if lonely := [name for name, count in zip(classes, counts, strict=False) if count == 1]:
        notes.append(
            f"only one row, kept for training, in class {', '.join(map(repr, lonely[:5]))}"
        )
    shuffled = np.random.default_rng(0).permutation(len(labels))
    rank = np.empty(len(labels), int)
    rank[shuffled] = pd.Series(groups[shuffled]).groupby(groups[shuffled]).cumcount()
    return rank < counts[groups] // 5
