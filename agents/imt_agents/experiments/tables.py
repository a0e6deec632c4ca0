"""Tables as CSV, Markdown and LaTeX. A user's text stays text in each."""

import csv
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imt_gym.files import write_output

if TYPE_CHECKING:
    from pandas import DataFrame

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def write_text(path: Path, text: str) -> None:
    with write_output(path) as file:
        file.write(text.encode())


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    text, names = io.StringIO(), list(dict.fromkeys(key for row in rows for key in row))
    table = [names, *([row.get(name, "") for name in names] for row in rows)]
    csv.writer(text).writerows(map(_as_text, row) for row in table)
    write_text(path, text.getvalue())


def write_frame(path: Path, frame: DataFrame) -> None:
    """With the mark by which a spreadsheet knows UTF-8."""
    words = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{name: cells.map(_as_text) for name, cells in words.items()})
    with write_output(path) as file:
        safe.rename(columns=_as_text).to_csv(file, index=False, encoding="utf-8-sig")


def _as_text(value: Any) -> Any:
    """A spreadsheet would run some text as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"[=+\-@\t\r]", value) else value


def markdown(rows: list[list[str]]) -> str:
    """The first row is the header."""

    def cell(text: str) -> str:
        return re.sub(
            r"[\\`*|<&]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split())
        )

    lines = [f"| {' | '.join(map(cell, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]]) + "\n"


def latex(rows: list[list[str]]) -> str:
    """A tabular for the booktabs package."""
    head, *body = (
        " & ".join(c.translate(str.maketrans(LATEX)) for c in row) + r" \\" for row in rows
    )
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join(
        [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )
