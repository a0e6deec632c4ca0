"""A file as a DataFrame. A text file's cells are all text, and its index holds the line numbers."""

import csv
import gzip
import io
import zipfile
import zlib
from codecs import lookup
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from bs4.dammit import UnicodeDammit
from pyarrow import parquet

from imt_gym.datasets.checks import check_size
from imt_gym.datasets.source import Reading
from imt_gym.datasets.tables.cells import unambiguous
from imt_gym.datasets.tables.parsing import HEAD_LINES, find_header, parse
from imt_gym.errors import TeachingError, check_choice

MAX_BYTES = 2**31
UNREADABLE = (
    ValueError,
    LookupError,
    EOFError,
    csv.Error,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
)


def read_table(
    path: Path, reading: Reading, notes: list[str], features: Sequence[str] = ()
) -> pd.DataFrame:
    """`features` are those of a trained student. A file for it need not hold the target."""
    if not path.is_file():
        raise TeachingError(f"There is no file at {path}.")
    kind, names = path.suffix.lower(), [*filter(None, [reading.target, *features])]
    try:
        if kind == ".parquet":
            check_size((about := parquet.read_metadata(path)).num_rows, about.num_columns)
            return parquet.read_table(path).to_pandas(types_mapper=_arrow_categories)
        if kind == ".xlsx":
            text = _sheet(path, reading, names, notes, required=not features)
        else:
            text = _text(path, reading.encoding, notes)
        return parse(text, find_header(text[: 2**20], names, reading.header), notes)
    except UNREADABLE as error:
        if kind not in (".csv", ".tsv", ".txt", ".dat", ".data", ".gz", ".xlsx", ".parquet", ""):
            raise TeachingError(
                f"{path}: the {kind} format is not supported. Save it as .csv, .xlsx or .parquet."
            ) from error
        raise TeachingError(" Note: ".join([f"{path}: {error}", *notes])) from error


def _arrow_categories(kind: pa.DataType) -> Any:
    """pandas cannot read back its own name for this type, so it is not left to."""
    return pd.ArrowDtype(kind) if pa.types.is_dictionary(kind) else None


def _text(path: Path, encoding: str | None, notes: list[str]) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(MAX_BYTES)
        if file.read(1):
            raise TeachingError(f"It is beyond the limits: {MAX_BYTES:,} bytes. Use a sample.")
        file.seek(0)
        data = file.read()
    encoding = encoding and lookup(encoding).name
    # Other bytes are hardly ever valid UTF-8 by chance, so it can safely go before `encoding`.
    tried = [encoding] if encoding and data.isascii() else ["utf-8", encoding or "windows-1252"]
    decoded = UnicodeDammit(data, user_encodings=tried)
    used = decoded.original_encoding or "utf-8"
    advice = "save the file as 'CSV UTF-8', or name its encoding with --encoding (encoding=)"
    certain = used.startswith("utf") or lookup(used).name == encoding
    if data and (decoded.contains_replacement_characters or (encoding and not certain)):
        raise TeachingError(f"Its text is neither UTF-8 nor {tried[-1]}: {advice}.")
    notes += [f"guessed that the text is {used}; if it looks wrong, {advice}"] * (not certain)
    return decoded.unicode_markup or ""


def _sheet(path: Path, reading: Reading, names: list[str], notes: list[str], required: bool) -> str:
    """As CSV, the sheet that was named or else the first whose header has the most of `names`."""
    try:
        import openpyxl
    except ImportError:
        raise TeachingError("Reading .xlsx needs openpyxl. Run: pip install openpyxl") from None
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if required and reading.sheet is not None:
        check_choice("sheet", reading.sheet, sheets)

    def as_csv(title: str, limit: int | None = None) -> str:
        sheets[title].reset_dimensions()  # one formatted cell far away would pad every row to it
        rows = [list(row) for row in islice(sheets[title].values, limit)]
        check_size(len(rows), width := max(map(len, rows), default=0))
        csv.writer(text := io.StringIO()).writerows(
            row and [*map(unambiguous, row)] + [""] * (width - len(row)) for row in rows
        )
        return text.getvalue()

    def named(title: str) -> int:
        try:
            return find_header(as_csv(title, HEAD_LINES), names, reading.header).matches
        except TeachingError:
            return -1

    title = str(reading.sheet if reading.sheet in sheets else max(sheets, key=named))
    if len(sheets) > 1:
        notes.append(f"read the sheet {title!r} of {list(sheets)}; --sheet (sheet=) picks another")
    return as_csv(title)
