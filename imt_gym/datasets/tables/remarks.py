"""The rows of a table that are no examples: further headers, totals and footnotes."""

import numpy as np
import pandas as pd

from imt_gym.datasets.tables.cells import MISSING, as_text, fold

SUMMARY = r"((\w+ )?(sub-?)?totals?|sum|summe|gesamt|mean|average|avg|median)\W*"
TOTAL = r"(?i)total|\bsum\b|summe|gesamt"
EDGE = 5
"""Headers, totals and footnotes are looked for in this many rows at the top and at the bottom."""


def remarks(frame: pd.DataFrame) -> np.ndarray:
    """The rows that are told by their words, and that would spoil the typing of the columns."""
    found = repeated_headers(frame)
    for _, column in frame.select_dtypes(exclude="number").items():
        ends = as_text(pd.concat([column[:EDGE], column[-EDGE:]]))
        if ends.str.fullmatch(SUMMARY, case=False).any():
            text = as_text(column)
            apart = ~text.duplicated(keep=False) | text.str.contains("sub-?total", case=False)
            found |= (text.str.fullmatch(SUMMARY, case=False) & apart).to_numpy(bool)
    if frame.shape[1] > 2 and len(frame):
        found[-EDGE:] |= (frame[-EDGE:].apply(as_text) != "").sum(axis=1).to_numpy() == 1
    for row in range(EDGE if len(frame) > 2 * EDGE else 0):
        if not _is_heading(frame, row):
            break
        found[row] = True
    return found


def repeated_headers(frame: pd.DataFrame) -> np.ndarray:
    found = (as_text(frame.iloc[:, -1]) == str(frame.columns[-1])).to_numpy(bool, copy=True)
    found[found] = (frame[found].map(fold) == frame.columns.map(fold)).all(axis=1)
    return found


def _is_heading(frame: pd.DataFrame, row: int) -> bool:
    """Whether it holds only words that its columns never hold again, as units or questions do."""
    cells = as_text(frame.iloc[row]).reset_index(drop=True)
    cells = cells[~cells.str.fullmatch(MISSING, case=False)]
    if len(cells) < min(2, frame.shape[1] - 1) or cells.str.match(r"\W*\d").any():
        return False
    return all((as_text(frame.iloc[:, at]) == cell).sum() == 1 for at, cell in cells.items())


def subtotals(typed: pd.DataFrame) -> np.ndarray:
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
    totals = np.array(np.broadcast_arrays(between[:-1], between[1:], running[-1:]))
    matches = (
        (np.isclose(stated, totals, rtol=1e-3, atol=0) & (stated != 0) & np.isfinite(stated))
        .sum(2)
        .max(0)
    )
    return named & (np.mean(matches >= np.maximum((stated != 0).sum(1) / 2, 1)) > 0.5)


def sums(typed: pd.DataFrame) -> np.ndarray:
    """The first or last row, if most of its numbers are the sums of their columns."""
    numbers, found = typed.select_dtypes("number").astype(float), np.zeros(len(typed), bool)
    half = numbers.sum() / 2
    summed = (numbers.abs().gt(0).sum() > 4) & np.isfinite(half)
    for row in (0, -1):
        matches = np.isclose(numbers.iloc[row], half, rtol=1e-3, atol=0) & summed
        found[row] = matches.sum() >= max(numbers.iloc[row].count() / 2, 1)
    return found
