"""A file as a DataFrame. A text file's cells are all text, and its index holds the line numbers."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4.dammit import UnicodeDammit
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from imt_gym.datasets.checks import check_size
from imt_gym.datasets.tables.cells import TEXT, as_text, fold, unambiguous
from imt_gym.errors import TeachingError, suggestion

MAX_BYTES = 2**31
UNREADABLE = (
    ValueError,
    KeyError,
    EOFError,
    csv.Error,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
)


def read_table(path: Path, target: str, header: bool | None, notes: list[str]) -> pd.DataFrame:
    if not path.is_file():
        raise TeachingError(f"There is no file at {path}.")
    kind = path.suffix.lower()
    try:
        if kind == ".parquet":
            check_size((about := parquet.read_metadata(path)).num_rows, about.num_columns)
            return pd.read_parquet(path)
        return _cells(
            _sheet(path, notes) if kind == ".xlsx" else _text(path), target, header, notes
        )
    except UNREADABLE as error:
        if kind not in (".csv", ".tsv", ".txt", ".dat", ".data", ".gz", ".xlsx", ".parquet", ""):
            raise TeachingError(
                f"{path}: the {kind} format is not supported. Save it as .csv, .xlsx or .parquet."
            ) from error
        raise TeachingError(f"{path}: {error}") from error


def _text(path: Path) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(MAX_BYTES)
        if file.read(1):
            raise TeachingError(f"It is beyond the limits: {MAX_BYTES:,} bytes. Use a sample.")
        file.seek(0)
        decoded = UnicodeDammit(file.read(), user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or ""


def _sheet(path: Path, notes: list[str]) -> str:
    """A workbook's first sheet, as CSV."""
    try:
        import openpyxl
    except ImportError:
        raise TeachingError("Reading .xlsx needs openpyxl. Run: pip install openpyxl") from None
    sheet, *others = openpyxl.load_workbook(
        io.BytesIO(path.read_bytes()), read_only=True, data_only=True
    ).worksheets
    notes += [f"read only the first sheet, {sheet.title!r}"] if others else []
    sheet.reset_dimensions()  # one formatted cell far away would pad every row out to it
    rows = [list(row) for row in sheet.values]
    check_size(len(rows), width := max(map(len, rows), default=0))
    csv.writer(text := io.StringIO()).writerows(
        row and [*map(unambiguous, row)] + [""] * (width - len(row)) for row in rows
    )
    return text.getvalue()


def _cells(text: str, target: str, header: bool | None, notes: list[str]) -> pd.DataFrame:
    separator, names, skipped, width = _find_header(text[: 2**20], target, header)
    line_count = (text.count("\n") or text.count("\r")) + (ending := text[-1] not in "\r\n")
    check_size(line_count - skipped, len(names))
    text = text.replace(f'{separator} "', f'{separator}"') + "\n" * ending
    data = text.encode()
    del text
    try:
        cells, ragged = _split(data, separator, skipped, width, 2**22)
    except pa.ArrowInvalid:  # a quote runs on past a whole block
        cells, ragged = _split(data, separator, skipped, width, len(data) + 1)
    records = np.arange(len(cells) + len(ragged)) + skipped + 1
    cells.index = np.delete(records, [row.number - skipped - 1 for row in ragged])

    faults, wraps, remarks = {}, pd.Series(0, records), skipped - (header is not False)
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
    faults |= dict.fromkeys(spare[spare].index[:1], f"has more cells than {len(names)} names")
    lines = (records + wraps.cumsum() - wraps).rename("line")
    if faults:
        raise TeachingError(
            f"Line {lines[min(faults)]} {faults[min(faults)]}. Give each row one cell for each "
            f'column, and put any that holds {separator!r} in quotes, with each " in it doubled.'
        )
    notes += [f"skipped {remarks:,} line(s) of titles or remarks"] * bool(remarks)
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


def _find_header(head: str, target: str, header: bool | None) -> tuple[str, list[str], int, int]:
    """The separator, the column names, the lines before the data, and the cells in a row.

    The header is the first full row that names the target. Shorter rows above it are titles.
    """
    if "\0" in head:
        raise TeachingError("It holds NUL bytes, so it is not text. Save it again as 'CSV UTF-8'.")
    widest: list[str] = []
    csv.field_size_limit(max(csv.field_size_limit(), len(head)))
    for separator in "\t;|,":
        lines = io.StringIO(head, newline="").readlines()[:200]
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [" ".join(c.split()) for c in row]) for row in reader]
        filled = [sum(map(bool, row)) for _, row in rows]
        usual = np.median([count for count in filled if count] or [0])
        full = [i for i, count in enumerate(filled) if count > max(usual / 2, 1)]
        for i in full:
            end, row = rows[i]
            if header is False and usual > 1:
                names = list(map(str, range(len(row))))
                return separator, names, rows[i - 1][0] if i else 0, len(row)
            names = row[: max(place for place, name in enumerate(row) if name) + 1]
            if fold(target) in map(fold, row) and (
                header or _is_header(names, target, i == full[0])
            ):
                below = [len(rows[j][1]) for j in full if j > i] or [0]
                return separator, names, end, max(len(names), int(np.median(below)))
        widest = max([widest, *(rows[i][1] for i in full[:5] if filled[i] >= usual - 1)], key=len)
    found = f"{suggestion(target, widest)} It seems to have: {', '.join(filter(None, widest))}."
    raise TeachingError(
        f"Found no header that names {target!r} among cells split by a comma, ';', tab or '|'."
        f"{found[:1000] if widest else ''} If the file has none, pass header=False (--header "
        "False): the columns are then 0, 1, 2 and so on. If its names are numbers, header=True."
    )


def _is_header(names: list[str], target: str, first: bool) -> bool:
    """A number may be a value. As a name, it counts up with its neighbours: 0, 1, 2 or years."""
    numbers = pd.to_numeric(pd.Series([target, *names]), errors="coerce")
    return bool(pd.isna(numbers[0]) or (first and set(numbers[1:].dropna().diff()[1:]) == {1}))
