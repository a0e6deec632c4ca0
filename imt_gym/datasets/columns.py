"""Turning a table's columns into features. Every choice is learned on the training split alone."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from imt_gym.arrays import Array
from imt_gym.datasets.prepare import check_size
from imt_gym.errors import TeachingError

MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "NA", "N/A", "#N/A", "NaN", "NULL"}
MAX_LEVELS, RAREST_SHARE = 100, 0.002
"""A category rarer than this gets no column of its own: standardised, it would be an outlier."""
IDENTIFIER = re.compile(r"(^|[\W_])(id|index|key|no|number)$|^unnamed: \d+$|^$")


def fold(name: Any) -> str:
    """Text without the differences that people do not mean: case, spacing, a final full stop."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def encode_frames(frames: list[Any], notes: list[str], as_is: bool) -> list[Array | None]:
    """Each DataFrame as a matrix, encoded like the first. `notes` gains what was done.

    With `as_is`, columns are only put in the same order: given weights count on every one.
    """
    train = frames[0]
    check_size(*train.shape)
    for frame in frames[1:]:
        if frame is not None and sorted(map(str, getattr(frame, "columns", ()))) != sorted(
            map(str, train.columns)
        ):
            raise TeachingError("Every split must be a DataFrame with the same columns as x_train.")
    given = [
        f if f is train or f.columns.equals(train.columns) else f[train.columns]
        for f in frames
        if f is not None
    ]
    if as_is:
        return [None if frame is None else given.pop(0).to_numpy() for frame in frames]
    ends = np.cumsum([len(frame) for frame in given])

    blocks: list[Array] = []
    for index, name in enumerate(train.columns):
        # Spelling is settled over all splits at once, so that it cannot be read in two ways.
        column = tidy(pd.concat([frame.iloc[:, index] for frame in given], ignore_index=True), name)
        if column.isna().all() and not fold(name):
            continue
        if reason := _reason_to_drop(column, len(train), name):
            notes.append(f"dropped {name or 'the unnamed column'!r}: {reason}")
            continue
        encode = _numbers if pd.api.types.is_numeric_dtype(column) else _categories
        blocks.append(encode(column, len(train), name, notes))
        check_size(len(column), sum(block.shape[1] for block in blocks))
    if not blocks:
        raise TeachingError(f"No column is left to learn from: {'; '.join(notes)}.")
    matrices = iter(np.split(np.hstack(blocks, dtype=np.float64), ends[:-1]))
    return [None if frame is None else next(matrices) for frame in frames]


def tidy(column: pd.Series, name: Any, as_classes: bool = False) -> pd.Series:
    """A column as numbers, or as text in which each value has its first spelling throughout."""
    if pd.api.types.is_bool_dtype(column):
        column = column.astype(object)
    elif pd.api.types.is_numeric_dtype(column):
        return column
    codes, values = pd.factorize(column)
    text = pd.Series([fold(value) for value in values], dtype=object)
    missing = text.isin(MISSING)
    numbers = _as_numbers(text[~missing], name)
    if numbers is not None:
        return numbers.reindex(codes).reset_index(drop=True)
    if as_classes:  # "-" beside "+", and "NA" beside "EU", are classes like their neighbours
        others = text[~missing]
        missing &= ~((text == "-") & others.eq("+").any())
        missing &= ~((text == "na") & others.str.len().eq(2).all())
    spelled = pd.Series([" ".join(str(value).split()) for value in values], dtype=object)
    tidied = spelled.groupby(text).transform("first").mask(missing)
    return tidied.reindex(codes).reset_index(drop=True)


def _as_numbers(text: pd.Series, name: Any) -> pd.Series | None:
    """The numbers that these distinct values spell, or None if they are words."""
    bare = text.replace({"−": "-", r"(?<=\d)[ '’](?=\d{3}\b)": ""}, regex=True).astype(str)
    # Accountants' minus signs: (3) and 3-.
    bare = bare.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
    bare = bare.str.replace(r"\s?[$€£¥%]\s?", "", regex=True)
    numeric = bare.str.fullmatch(r"[-+]?[\d.,]*\d[.,]?(e[-+]?\d+)?")
    if not numeric.any() or numeric.mean() <= 0.5:
        return None
    if not numeric.all():
        if numeric.sum() < 10:  # levels such as 1, 2, 3, "more"
            return None
        raise TeachingError(
            f"Column {name!r} holds numbers, but also {text[~numeric].iloc[0]!r}. "
            "Correct that value, or leave its cell empty."
        )
    readings = []
    for point, thousands in (".,", ",."):
        whole = rf"([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d*)"
        if bare.str.fullmatch(rf"[-+]?{whole}([{point}]\d*)?(e[-+]?\d+)?").all():
            readings.append(bare.str.replace(thousands, "").str.replace(point, ".").astype(float))
    if not readings and bare.str.fullmatch(r"\d+(\.\d+){2,}").all():  # dates or versions
        return None
    if not readings or (len(readings) == 2 and bare.str.contains(",").any()):
        example = text[bare.str.contains(",") | (not readings)].iloc[0]
        raise TeachingError(
            f"Column {name!r} is ambiguous: in {example!r}, is the comma a decimal mark? "
            "Save its numbers with a decimal point and no thousands separator."
        )
    return readings[0]


def _reason_to_drop(column: pd.Series, training_rows: int, name: Any) -> str | None:
    train = column.iloc[:training_rows]
    if not pd.api.types.is_numeric_dtype(column):
        distinct = train.nunique()
        if distinct > max(train.count() / 2, 10):
            return "nearly every row has its own value, like an identifier or a date"
        return "it is constant" if distinct + train.hasnans < 2 or not distinct else None
    if not train.min() < train.max():
        return "it is constant" if train.count() else "it is empty"
    values = column.dropna().to_numpy(float)
    if len(values) >= 10 and (values == values.round()).all() and column.dropna().is_unique:
        counts_rows = values.max() - values.min() < 1.1 * len(values)
        if IDENTIFIER.search(fold(re.sub(r"(?<=[a-z])I[dD]$", " id", str(name)))) or counts_rows:
            return "its whole numbers all differ, like an identifier"
    return None


def _numbers(column: pd.Series, training_rows: int, name: Any, notes: list[str]) -> Array:
    values = column.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(values).any():
        raise TeachingError(f"Column {name!r} holds infinity. Correct it, or leave the cell empty.")
    if (missing := np.isnan(values)).any():
        values = np.where(missing, np.nanmedian(values[:training_rows]), values)
        notes.append(f"filled {missing.sum():,} missing value(s) of {name!r} with its median")
    return values[:, None]


def _categories(column: pd.Series, training_rows: int, name: Any, notes: list[str]) -> Array:
    codes, levels = pd.factorize(column, use_na_sentinel=False)  # in order of first appearance
    counts = np.bincount(codes[:training_rows], minlength=len(levels))
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    kept = np.sort(common[counts[common] > RAREST_SHARE * training_rows])
    rare = f", leaving out {left} rare one(s)" if (left := (counts > 0).sum() - len(kept)) else ""
    missing = ", one of them for missing values" if pd.isna(levels[kept]).any() else ""
    notes.append(f"encoded {name!r} as {len(kept)} categories{missing}{rare}")
    check_size(len(codes), len(kept))
    return codes[:, None] == kept
