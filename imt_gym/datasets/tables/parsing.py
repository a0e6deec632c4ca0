"""Text as a table of cells: finding the header, and splitting the rows below it."""

import csv
import io
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from imt_gym.datasets.checks import check_size
from imt_gym.datasets.tables.cells import TEXT, as_text, fold
from imt_gym.errors import TeachingError, suggestion

HEAD_LINES = 200
"""The header is looked for in this many lines."""


class Header(NamedTuple):
    separator: str
    names: list[str]
    """One for each of the header's cells. Those after the last name are the margin."""
    skipped: int
    """The lines before the data."""
    titles: int
    width: int
    """The cells in a row."""
    matches: int = 0
    """How many of the names that were looked for it has."""


def find_header(head: str, wanted: list[str], header: bool | None) -> Header:
    """The first full row that has the most of the `wanted` names. Rows above it are titles."""
    if "\0" in head:
        raise TeachingError("It holds NUL bytes, so it is not text. Save it again as 'CSV UTF-8'.")
    widest: list[str] = []
    found, folded = [], set(map(fold, wanted))
    csv.field_size_limit(max(csv.field_size_limit(), len(head)))
    for separator in "\t;|,":
        lines = io.StringIO(head, newline="").readlines()[:HEAD_LINES]
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [" ".join(c.split()) for c in row]) for row in reader]
        filled = [sum(map(bool, row)) for _, row in rows]
        usual = np.median([count for count in filled if count] or [0])
        full = [i for i, count in enumerate(filled) if count > max(usual / 2, 1)]
        for i in full:
            end, row = rows[i]
            if header is False and usual > 1:
                names, above = list(map(str, range(len(row)))), rows[i - 1][0] if i else 0
                return Header(separator, names, above, above, len(row))
            named = folded.intersection(map(fold, row))
            if named and (header or _is_header(row, named, i == full[0])):
                below = [len(rows[j][1]) for j in full if j > i] or [0]
                width = max(len(_named(row)), int(np.median(below)))
                found.append(Header(separator, row, end, end - 1, width, len(named)))
                if named == folded:
                    return found[-1]
        widest = max([widest, *(rows[i][1] for i in full[:5] if filled[i] >= usual - 1)], key=len)
    if found:
        return max(found, key=lambda each: each.matches)
    seen = f"{suggestion(wanted[0], widest)} It seems to have: {', '.join(filter(None, widest))}."
    raise TeachingError(
        f"Found no header that names {wanted[0]!r} among cells split by a comma, ';', tab or '|'."
        f"{seen[:1000] if widest else ''} If the file has none, pass header=False (--header "
        "False): the columns are then 0, 1, 2 and so on. If its names are numbers, header=True."
    )


def parse(text: str, header: Header, notes: list[str]) -> pd.DataFrame:
    separator, names, skipped, remarks, width, _ = header
    line_count = (text.count("\n") or text.count("\r")) + (ending := text[-1] not in "\r\n")
    check_size(line_count - skipped, len(names := _named(names)))
    data = (re.sub(f'[{separator}] +"', f'{separator}"', text) + "\n" * ending).encode()
    try:
        cells, ragged = _split(data, separator, skipped, width, 2**22)
    except pa.ArrowInvalid:  # a quote runs on past a whole block
        cells, ragged = _split(data, separator, skipped, width, len(data) + 1)
    records = np.arange(len(cells) + len(ragged)) + skipped + 1
    cells.index = np.delete(records, [row.number - skipped - 1 for row in ragged])
    cells, ragged = _with_short_rows(cells, ragged, separator)

    faults, wraps = {}, pd.Series(0, records)
    for _, column in cells.items() if len(records) + skipped != line_count else ():
        wrapped = column[column.str.contains("[\r\n]")]
        wraps[wrapped.index] += wrapped.str.count("\r\n?|\n").astype(int)
        # Each line that a stray quote swallows brings a whole row's separators with it.
        rows = wrapped.str.strip().str.count("[\r\n]+") * (width - 1)
        if len(wrapped) and ((wrapped.str.count(f"[{separator}]") >= rows) & (rows > 0)).all():
            faults[wrapped.index[0]] = "has a stray quote, which swallows the rows after it"
    for row in ragged:
        if row.actual_columns == 1 and not re.search("[\r\n]", row.text.strip()):
            remarks += bool(row.text.strip())
        elif row.text.strip(f"{separator} \r\n"):
            faults[row.number] = f"has {row.actual_columns} cells, not {width}"
    spare = (cells.iloc[:, len(names) :].apply(as_text) != "").any(axis=1)
    if len(header.names) < width or spare.mean() > 0.5:
        faults |= dict.fromkeys(spare[spare].index[:1], f"has more cells than {len(names)} names")
    lines = (records + wraps.cumsum() - wraps).rename("line")
    if faults:
        raise TeachingError(
            f"Line {lines[min(faults)]} {faults[min(faults)]}. Give each row one cell for each "
            f"named column, even an empty one, and put any that holds {separator!r} in quotes, "
            'with each " in it doubled.'
        )
    notes += [f"skipped {remarks:,} line(s) of titles or remarks"] * bool(remarks)
    notes += [f"ignored {spare.sum():,} note(s) in the margin"] * bool(spare.any())
    cells = cells.iloc[:, : len(names)].set_axis(names, axis=1).set_axis(lines[cells.index])
    cells.attrs["separator"] = separator
    empty = (cells[cells.iloc[:, 0] == ""] == "").all(axis=1)
    return cells.drop(empty.index[empty]) if empty.any() else cells


def _split(
    data: bytes, separator: str, skipped: int, width: int, block: int
) -> tuple[pd.DataFrame, list[Any]]:
    """The rows that have `width` cells, and the others."""
    ragged, labels = [], list(map(str, range(width)))

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    table = arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(
            use_threads=False, block_size=block, skip_rows=skipped, column_names=labels
        ),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.large_string())),
    )
    return table.to_pandas(types_mapper=lambda _: TEXT), ragged


def _with_short_rows(
    cells: pd.DataFrame, ragged: list[Any], separator: str
) -> tuple[pd.DataFrame, list[Any]]:
    """Rows may stop before last columns that are often empty. Any other has lost a cell."""
    width, counts = cells.shape[1], np.array([row.actual_columns for row in ragged], int)
    if not len(counts := counts[(counts > 1) & (counts < width)]):
        return cells, ragged
    gaps = (cells == "").sum().to_numpy() + np.bincount(counts, minlength=width).cumsum()
    needed = np.flatnonzero(gaps < max(0.1 * (len(cells) + len(counts)), 2)).max(initial=1) + 1
    short = {row.number: row.text for row in ragged if needed <= row.actual_columns < width}
    rows = csv.reader(short.values(), delimiter=separator)
    padded = [row + [""] * (width - len(row)) for row in rows]
    whole = pd.concat([cells, pd.DataFrame(padded, list(short), cells.columns, TEXT)])
    return whole.sort_index(), [row for row in ragged if row.number not in short]


def _named(row: list[str]) -> list[str]:
    return row[: max(place for place, name in enumerate(row) if name) + 1]


def _is_header(row: list[str], named: set[str], first: bool) -> bool:
    """A number may be a value. As a name, it counts up with its neighbours: 0, 1, 2 or years."""
    found, numbers = (pd.to_numeric(pd.Series([*part]), errors="coerce") for part in (named, row))
    return bool(found.isna().any() or (first and set(numbers.dropna().diff()[1:]) == {1}))
