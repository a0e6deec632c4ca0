"""Typing each column once, from all of its cells: as numbers, or as categories."""

import re
import unicodedata
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from imt_gym.errors import TeachingError, check_choice

TEXT = pd.StringDtype("pyarrow")
MISSING = r"|[-?]|#?n/?a|nan|null|#[a-z/0]+[!?]"
"""The last form is a spreadsheet's error, such as #DIV/0!."""
NUMERIC = r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?"
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A number whose one mark could be for decimals or for thousands."""
PADDING = " \t\r\n\xa0"
STRAIGHT = str.maketrans("‘’“”–—", "''\"\"--")
Styles = dict[str, dict[str, Any]]
"""How each column was read, by its name, as fields of its `Column`."""
OPTIONS = "or pass the column to --categorical or --drop (categorical=, drop=)"


def fold(name: Any) -> str:
    """Text without its case, spacing, curly punctuation, or a last word's stop or quote."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold().translate(STRAIGHT)
    return text[:-1] if text.endswith((".", '"')) and text[-2:-1].isalpha() else text


def place_of(name: Any, frame: pd.DataFrame) -> int:
    """Where the column of this name is: as it is spelt or, failing that, in any case."""
    names = list(map(str, frame.columns))
    if fold(name) not in map(fold, names):
        check_choice("column", name, names)
    return names.index(name) if name in names else list(map(fold, names)).index(fold(name))


def as_text(column: pd.Series) -> pd.Series:
    return column.astype(TEXT).fillna("").str.strip(PADDING)


def unambiguous(cell: Any) -> Any:
    """A cell that is already a number, spelt so that its point cannot be read as a thousands'."""
    return f"{cell}0" if isinstance(cell, Number) and GROUPED.fullmatch(str(cell)) else cell


def type_columns(
    frame: pd.DataFrame,
    notes: list[str],
    styles: Styles,
    codes: Collection[int] = (),
    decimal: str | None = None,
) -> pd.DataFrame:
    """`frame` with numbers and categories. The columns at `codes` are categories as spelt."""
    typed: dict[int, Any] = {}
    readings: dict[int, dict[str, pd.Series]] = {}
    with ThreadPoolExecutor(4) as threads:  # Arrow does this work, and lets go of the GIL
        plain = list(threads.map(_plain_numbers, (column for _, column in frame.items())))
    for place, (name, column) in enumerate(frame.items()):
        style = styles.setdefault(str(name), {})
        if str(column.dtype).startswith("dictionary"):  # Arrow's categories
            column = pa.array(column).to_pandas()
        if place in codes:
            typed[place] = as_text(column).replace("", None).astype("category")
        elif column.dtype.kind in "iuf" or column.dtype == "category":
            typed[place] = column
        elif found := plain[place] or _numbers(_spelt(column), name, notes, style):
            readings[place] = found
        else:
            typed[place] = _categories(as_text(column), name, notes, style)

    # 1.005 can be read in two ways. Other columns never choose: they only confirm or cast doubt.
    usual = decimal or ("," if frame.attrs.get("separator") == ";" else ".")
    marks = {mark for found in readings.values() if len(found) == 1 for mark in found} - {""}
    for place, found in readings.items():
        if len(found) == 2 and not decimal:
            text = as_text(frame.iloc[:, place])
            commas, tens = (text.str.contains(sign).any() for sign in (",", r"^\d{2,3}$"))
            unchallenged = usual == "." and not (marks or commas or tens)
            if not unchallenged and not (marks == {usual} and (usual == "." or commas or tens)):
                cell = first_of(text, text.str.contains("[.,]"))
                raise TeachingError(
                    f"Column {text.name!r} is ambiguous: {cell} may have a decimal mark or a "
                    "thousands separator. Say which with --decimal . or --decimal , (decimal=)."
                )
        own = usual if usual in found else next(iter(found))
        typed[place] = found[own]
        styles[str(frame.columns[place])]["decimal"] = own or usual
    columns = {place: typed[place].array for place in sorted(typed)}
    return pd.DataFrame(columns, frame.index, copy=False).set_axis(frame.columns, axis=1)


def read_numbers(column: pd.Series, decimal: str, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Cells that should be numbers, with this decimal mark if they fit it; and which are not."""
    spelt = _spelt(column).str.normalize("NFKC")
    bare = _bare(spelt.str.removesuffix(unit.strip()).str.strip(PADDING + '"'))
    values = np.full(len(spelt), np.nan)
    for point in sorted(".,", key=lambda point: point == decimal):
        fits = (_fit(bare, point) & bare.str.fullmatch(NUMERIC)).to_numpy(bool)
        values[fits] = _values(bare[fits], point)
    return values, np.isnan(values) & ~spelt.str.fullmatch(MISSING, case=False).to_numpy(bool)


def _spelt(column: pd.Series) -> pd.Series:
    return as_text(column.map(unambiguous) if column.dtype == object else column)


def _plain_numbers(text: pd.Series) -> dict[str, pd.Series]:
    """`_numbers` for digits and at most a decimal mark, ten times as fast; {} for anything else."""
    if text.dtype != TEXT:
        return {}
    marked = [cell for cell in text[:1000].dropna() if not GROUPED.fullmatch(cell)]
    mark = next((mark for mark in ".," if any(mark in cell for cell in marked)), "")
    if mark != "." and text.str.contains(r"\." if mark else r"\.|^0[0-9]").any():
        return {}
    text = text.str.replace(",", ".") if mark == "," else text
    try:
        return {mark: text.mask(text.isin(["", "NA"])).astype("double[pyarrow]").astype(float)}
    except ValueError:
        return {}


def _numbers(
    text: pd.Series, name: Any, notes: list[str], style: dict[str, Any]
) -> dict[str, pd.Series]:
    """The column's values under each decimal mark that fits it, "" if it has none; {} for text."""
    codes, distinct = pd.factorize(text)
    spelt = pd.Series(distinct, dtype=TEXT).str.normalize("NFKC")
    spelt = spelt[~spelt.str.fullmatch(MISSING, case=False)]
    unit = spelt.str.extract(r"^[-+]?[\d.,]*\d( ?[A-Za-z°μ/\"]+)$")[0]
    if len(spelt) >= 10 and unit.notna().all() and unit.nunique() == 1:
        spelt, style["unit"] = spelt.str.removesuffix(unit.iloc[0]), unit.iloc[0]
        notes.append(f"read {name!r} as numbers, in {unit.iloc[0].strip()}")
    bare = _bare(spelt)
    numeric = bare.str.fullmatch(NUMERIC)

    def refuse(wrong: pd.Series, fault: str) -> TeachingError:
        cell = first_of(text, np.isin(codes, wrong[wrong].index))
        return TeachingError(f"Column {name!r} holds {fault} {cell}. Correct it, {OPTIONS}.")

    if not numeric.all():
        odd = spelt[~numeric]
        coded = odd.str.contains(r"\d") & ~odd.str.contains(r"[a-z]{2}(?: |$)|^[<>~]")
        if numeric.sum() < max(len(odd) + 1, 10) or (len(odd) > 1 and coded.mean() > 0.5):
            if numeric.sum() > len(odd):
                notes.append(f"read {name!r} as categories, since it holds {_listed(odd)}")
            return {}  # words; levels such as 1, 2, "more"; or codes such as 1601 and PC 17599
        raise refuse(~numeric, "numbers, but also")
    if bare.str.fullmatch(r"\d{1,4}\.\d\d?\.[\d.]+").any() and not bare.str.contains(",").any():
        return {}  # dates or versions
    units = spelt[bare.str.contains("[1-9]")].str.replace(r"[^$€£¥%]", "", regex=True)
    if len(set(units) - {""}) > 1 or set(units) == {"", "%"}:
        raise refuse(units != units.iloc[0], "mixed units, such as")
    if bare.str.fullmatch(r"0\d+").any():
        notes.append(f"read {name!r} as numbers, despite leading zeros; --categorical keeps codes")

    readings, fits = {}, []
    for point in ".," if bare.str.contains("[.,]").any() else [""]:
        fits.append(_fit(bare, point or "."))
        if fits[-1].all():
            readings[point] = _values(bare, point or ".").reindex(codes)
    if not readings:
        raise refuse(~max(fits, key=lambda fit: fit.sum()), "numbers in two styles, such as")
    return readings


def _bare(spelt: pd.Series) -> pd.Series:
    """Without currencies, per cent signs and spaces between thousands."""
    bare = spelt.str.replace(r"\s?[$€£¥%]\s?", "", regex=True).str.replace("−", "-")
    bare = bare.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)  # accountants' minuses
    grouped = bare.str.fullmatch(r"[-+]?\d{1,3}([ '’]\d{3})+([.,]\d*)?")
    return bare.mask(grouped, bare[grouped].str.replace("[ '’]", "", regex=True))


def _fit(bare: pd.Series, point: str) -> pd.Series:
    """Which cells are numbers with this decimal mark."""
    thousands = ".,".replace(point, "")
    whole = rf"([1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}|\d*)"
    return bare.str.fullmatch(rf"[-+]?{whole}([{point}]\d*)?([eE][-+]?\d+)?")


def _values(bare: pd.Series, point: str) -> pd.Series:
    plain = bare.str.replace(".,".replace(point, ""), "").str.replace(",", ".")
    return plain.astype("double[pyarrow]").astype(float)


def _categories(text: pd.Series, name: Any, notes: list[str], style: dict[str, Any]) -> pd.Series:
    """Each value in its first spelling throughout."""
    codes, distinct = pd.factorize(text)
    spelt = pd.Series([" ".join(value.split()) for value in distinct], dtype=object)
    keys = spelt.map(fold)
    missing = keys.str.fullmatch(MISSING)
    known = keys[~missing]
    missing &= ~((keys == "-") & known.eq("+").any())
    missing &= ~((keys == "na") & known.str.len().eq(2).all())  # beside EU and AS
    twins = spelt[~missing & (spelt.groupby(keys).transform("nunique") > 1)]
    # Case means something in symbols and short codes: a and A, mW and MW, AaBb.
    symbols = twins.str.fullmatch(r"(?=.{1,4}$|.*\d).*[a-z].*[A-Z].*")
    if len(twins) and (symbols.any() or known.str.len().max() <= 2):
        notes.append(f"kept apart values of {name!r} that differ in case: {_listed(twins)}")
        keys = spelt
    elif len(twins):
        notes.append(f"merged spellings of {name!r}: {_listed(twins)}")
    style["matching"] = "spaced" if keys is spelt else "folded"
    if (missing & (spelt != "")).any():
        notes.append(f"read as missing in {name!r}: {_listed(spelt[missing & (spelt != '')])}")
    levels = pd.Categorical(spelt.groupby(keys).transform("first").mask(missing))
    return pd.Series(levels.take(codes))


def first_of(text: pd.Series, chosen: Any) -> str:
    cell = text[chosen]
    return f"{cell.iloc[0][:40]!r} on {text.index.name or 'row'} {cell.index[0]}"


def _listed(values: pd.Series) -> str:
    return ", ".join(repr(value[:40]) for value in sorted(values, key=fold)[:6])
