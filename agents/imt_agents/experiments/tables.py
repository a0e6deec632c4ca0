"""Tables as CSV, Markdown and LaTeX. A user's text stays text in each."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from imt_gym.files import write_output

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def write_text(path: Path, text: str) -> None:
    with write_output(path) as file:
        file.write(text.encode())


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> Any:  # a spreadsheet would run such text as a formula
        return f"'{value}" if isinstance(value, str) and re.match(r"[=+\-@\t\r]", value) else value

    text, names = io.StringIO(), list(dict.fromkeys(key for row in rows for key in row))
    table = [names, *([row.get(name, "") for name in names] for row in rows)]
    csv.writer(text).writerows(map(cell, row) for row in table)
    write_text(path, text.getvalue())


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
