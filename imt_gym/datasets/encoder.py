"""From a user's raw rows to what a student reads."""

import math
import warnings
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from imt_gym.arrays import is_sparse, to_numpy
from imt_gym.datasets import sparse
from imt_gym.datasets.checks import as_finite, flat
from imt_gym.datasets.source import Source
from imt_gym.datasets.splits import Scaler, as_inputs
from imt_gym.datasets.tables.cells import MISSING, as_text, fold, read_numbers
from imt_gym.datasets.tables.encoding import encode, features_of, matched
from imt_gym.datasets.tables.reading import read_table
from imt_gym.datasets.tables.remarks import remarks, repeated_headers
from imt_gym.errors import TeachingError


class Encoder(NamedTuple):
    source: Source
    scaler: Scaler
    shape: tuple[int, ...]
    """Of one input."""

    def __call__(self, rows: Any) -> np.ndarray:
        """(rows, features), scaled as the training split was."""
        x, (mean, scale, *_) = self.features(rows), self.scaler
        if not is_sparse(x):
            return (x - mean) / scale
        rows = sparse.scaled(x, mean, scale)
        return rows.toarray() if np.count_nonzero(mean) > len(mean) / 2 else rows

    def features(self, rows: Any) -> np.ndarray:
        """(rows, features), unscaled."""
        columns = self.source.columns
        names = [column.name for column in columns]
        if isinstance(rows, str | PathLike):
            rows = self._read(Path(rows))
        elif isinstance(rows, dict) and any(np.ndim(cells) for cells in rows.values()):
            rows = pd.DataFrame(rows)
        elif isinstance(rows, dict) or (isinstance(rows, pd.Series) and names):
            rows = pd.DataFrame([rows])
        elif isinstance(rows, list) and rows and isinstance(rows[0], dict):
            rows = pd.DataFrame(rows)
        elif names and not isinstance(rows, pd.DataFrame):
            cells = np.array(rows, object) if isinstance(rows, list) else to_numpy(rows)
            if cells.shape[1:] != (len(names),):
                raise TeachingError(
                    f"These rows have shape {cells.shape}. Give a DataFrame, or a value for each "
                    f"of the {len(names)} columns, in this order: {', '.join(names[:50])}."
                )
            rows = pd.DataFrame(cells, columns=names).infer_objects()
        if isinstance(rows, pd.DataFrame):
            self.source.require("column names")
            if names:
                return encode(columns, rows)
        x = as_inputs("rows", rows) if is_sparse(rows) else as_finite("rows", rows, 1e150)
        if x.shape[1:] not in (self.shape, (math.prod(self.shape),)):
            raise TeachingError(
                f"These rows have shape {x.shape}, and the student takes "
                f"(rows, {', '.join(map(str, self.shape))})."
            )
        return flat(x)

    def feature_names(self, *_: Any) -> list[str]:
        names = [name for column in self.source.columns for name in column.features]
        return names or [f"x{place}" for place in range(math.prod(self.shape))]

    def _read(self, path: Path) -> pd.DataFrame:
        self.source.require("column names")
        columns, reading = self.source.columns, self.source.reading
        used = [column.name for column in columns if column.features]
        if not used:
            raise TeachingError("This student's task was made from an array. Give it an array.")
        if reading.header is None and not all(column.name.isdigit() for column in columns):
            reading = reading._replace(header=True)
        table = read_table(path, reading, [], used)
        skipped = self._no_examples(table)
        if skipped.any():
            lines = ", ".join(map(str, table.index[skipped][:20]))
            warnings.warn(
                f"{path}: no answer for line(s) {lines}, which hold no example.", stacklevel=1
            )
        blank = table = table[~skipped]  # one such line would put every later answer a line out
        for place in range(table.shape[1]):
            blank = blank[as_text(blank.iloc[:, place]).str.fullmatch(MISSING, case=False)]
        if len(blank) and table.shape[1] > 1:
            raise TeachingError(f"{path}: line {blank.index[0]} holds no value at all. Remove it.")
        return table

    def _no_examples(self, table: pd.DataFrame) -> np.ndarray:
        """The rows that training would leave out, and that the student cannot read either."""
        unreadable, unknown, empty = np.zeros((3, len(table)), bool)
        empty = ~empty
        for column, cells in matched(self.source.columns, table):
            gaps = as_text(cells).str.fullmatch(MISSING, case=False).to_numpy(bool)
            empty &= gaps
            if column.kind == "categories":
                unknown |= ~gaps & ~features_of(column, cells).any(1)
            elif column.kind == "numbers":
                unreadable |= read_numbers(cells, column.decimal, column.unit)[1]
        labels = table.loc[:, table.columns.map(fold) == fold(self.source.reading.target)]
        unlabelled = np.zeros(len(table), bool)
        for _, cells in labels.items():
            unlabelled = as_text(cells).str.fullmatch(MISSING, case=False).to_numpy(bool)
        left_out = unlabelled & (unreadable | empty) & (not unlabelled.all())
        return left_out | repeated_headers(table) | remarks(table) & (unreadable | unknown | empty)
