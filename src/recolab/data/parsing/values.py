"""Parsing a column as ids, numbers or labels. What cannot be parsed is null."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.api import types

from recolab.data.ids import PLAIN_INTEGER, decoded, id_keys
from recolab.data.parsing.columns import some_of
from recolab.errors import InputError

TRUTH = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
# These mean that a number or a time is missing.
NO_VALUE = r"(?i)|-|#?n/?a|nan|nat|null|none|\\N|0[0:. -]*"  # zeros are a database's "no date"
GROUPED = r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"
SPREADSHEET_DIGITS = 15  # a spreadsheet keeps only this many digits of a number


def is_category(column: pd.Series) -> bool:
    """Return whether a column is text that is kept as a category."""
    dtype = column.dtype
    return isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype == "string"


def is_text(column: pd.Series) -> bool:
    return column.dtype == "string" or is_category(column)


def expanded(column: pd.Series) -> pd.Series:
    """Return a category of text as plain text, and any other column as it is."""
    return column.astype("str") if is_category(column) else column


def by_distinct(column: pd.Series, parse: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Call `parse` on the distinct values only, since a log repeats its ids, ratings and dates."""
    codes, distinct = pd.factorize(column)
    parsed = parse(expanded(pd.Series(distinct)))
    return pd.Series(parsed.array.take(codes, allow_fill=True), column.index, copy=False)


def plain_cells(column: pd.Series) -> pd.Series:
    """Return a typed source's column as numbers, times or text, with a null for blank text."""
    if is_category(column):
        return expanded(without_blanks(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object:
        if (nested := column.map(types.is_list_like)).any():
            raise InputError(holds_lists(column.name, column[nested].iloc[0]))
        if types.infer_dtype(column) == "bytes":
            column = by_distinct(column, lambda cells: cells.map(decoded)).rename(str(column.name))
        blank = column.map(lambda cell: isinstance(cell, str) and not cell.strip())
        return column.mask(blank.astype(bool), None)
    return column.mask(column.str.strip() == "") if column.dtype in ("str", "string") else column


def without_blanks(column: pd.Series) -> pd.Series:
    """Return the same as `plain_cells`, but leave a category of text as a category."""
    if not is_category(column):
        return plain_cells(column)
    texts = column.cat.categories
    return column.cat.remove_categories(b) if len(b := texts[texts.str.strip() == ""]) else column


def holds_lists(header: object, example: object) -> str:
    return (
        f"The column {header!r} holds lists, such as {example!s:.60}. "
        "Give each value a row of its own, as DataFrame.explode does."
    )


def is_missing(column: pd.Series, parsed: pd.Series) -> pd.Series:
    """Mark the cells that were not parsed because they are empty or hold a word such as "N/A"."""
    if not (missing := parsed.isna()).any():
        return missing
    unparsed = column[missing]
    missing[missing] = (unparsed.isna() | unparsed.astype("str").str.fullmatch(NO_VALUE)).array
    return missing


def parse_ids(column: pd.Series, typed: bool) -> pd.Series:
    """Return ids as integers if that loses nothing, or else as text. `typed` text stays text."""

    def parse(distinct: pd.Series) -> pd.Series:
        distinct = distinct.infer_objects()
        _refuse_rounded(distinct, str(column.name))
        keys = id_keys(distinct)
        if typed and not (types.is_float_dtype(distinct) or types.is_integer_dtype(distinct)):
            return keys
        whole = keys.str.fullmatch(PLAIN_INTEGER.pattern).all()
        fits = whole and all(abs(int(key)) < 2**63 for key in keys[keys.str.len() > 18])
        return keys.astype("int64") if fits else keys

    if column.dtype.kind == "i" and len(column) and not column.hasnans:
        column = column.astype("int64")
        if column.max() >= 10**SPREADSHEET_DIGITS:
            _refuse_rounded(column.drop_duplicates(), str(column.name))
        return column
    return by_distinct(column, parse)


def _refuse_rounded(ids: pd.Series, header: str) -> None:
    """Refuse ids that have lost their last digits, because different ids may now be one."""
    if types.is_float_dtype(ids):
        numbers = np.abs(ids.to_numpy())
        digits = np.finfo(numbers.dtype).precision
        too_long = (float(f"{n:.{digits}g}") != float(str(n)) for n in numbers[numbers % 1 > 0])
        if (np.spacing(numbers) > 1).any() or any(too_long):
            raise InputError(
                f"The column {header!r} holds ids as {numbers.dtype}, which rounds a long id and "
                "so merges it with others. Load them as text or as Int64, or pass the file's path."
            )
        return
    text = ids.astype("str")
    if (text := text[text.str.contains(r"[eE]\+|^\d{16}")]).empty:
        return
    powers = text[text.str.fullmatch(r"(?i)\d([.,]\d+e\+\d\d?|e\+[1-9]\d)")]
    parts = powers.str.extract(r"(?i)(\d*)e\+(\d+)$")
    rounded = list(powers[parts[0].str.len() < parts[1].astype(int)])
    rounded += [n for n in text[text.str.fullmatch(r"\d{16,19}\.0+")] if float(n) > 2**53]
    long = text[text.str.fullmatch(rf"[1-9]\d{{{SPREADSHEET_DIGITS},}}")]
    cut = long.str[SPREADSHEET_DIGITS:].str.fullmatch("0+").all()
    if cut and long.str[SPREADSHEET_DIGITS - 1].nunique() > 5:  # so they are not just round numbers
        rounded += list(long)
    if rounded:
        raise InputError(
            f"The column {header!r} holds ids that a spreadsheet or a float has rounded, which "
            f"merges different ids: {some_of(rounded, 5)}. Export them again as text, or remove "
            "their rows."
        )


def parse_numbers(column: pd.Series, decimal: str | None, source: str) -> pd.Series:
    def parse(distinct: pd.Series) -> pd.Series:
        text = distinct.astype("str").str.normalize("NFKC").str.replace("−", "-")
        text = text.str.replace(r"[ '](\d{3})", r"\1", regex=True)
        if (decimal or _decimal_mark(text, f"{source}, column {column.name!r}")) == ",":
            text = text.str.translate(str.maketrans(",.", ".,"))
        text = text.mask(text.str.fullmatch(GROUPED), text.str.replace(",", ""))
        return pd.Series(pd.to_numeric(text, errors="coerce"), dtype="float64")

    is_numeric = types.is_numeric_dtype(column)
    numbers = column.astype("float64") if is_numeric else by_distinct(column, parse)
    return numbers.mask(infinite) if (infinite := np.isinf(numbers)).any() else numbers


def _decimal_mark(text: pd.Series, source: str) -> str:
    """Infer the decimal mark from values such as 4,5 or 1,234.5. Raise if all are like 1,234."""
    with_comma = text[text.str.fullmatch(r"[+-]?[\d.]*,[\d,.]+")]
    if not with_comma.str.fullmatch(GROUPED).all():
        points = text.str.fullmatch(r"[+-]?\d*\.(\d{1,2}|\d{4,})")
        return "." if points.sum() > len(with_comma) else ","
    if with_comma.empty:
        # Written with three decimals, every number would have its point.
        with_point = text[text.str.contains(".", regex=False)]
        grouped = with_point.str.replace(".", ",").str.fullmatch(GROUPED)
        if with_point.empty or not grouped.all() or not text.str.isdecimal().any():
            return "."
        doubtful, mark, other = with_point.iloc[0], ".", ","
    elif text.str.contains(r"\.|,\d+,").any():
        return "."
    else:
        doubtful, mark, other = with_comma.iloc[0], ",", "."
    raise InputError(
        f"{source}: the {mark!r} of {doubtful!r} may mark decimals or thousands. "
        f"Pass --decimal {mark} for decimals, or --decimal {other} for thousands."
    )


def parse_labels(column: pd.Series, source: str) -> pd.Series:
    def parse(distinct: pd.Series) -> pd.Series:
        if not types.is_bool_dtype(distinct):
            distinct = distinct.astype("str").str.lower().replace(TRUTH)
        numbers = parse_numbers(distinct.rename(str(column.name)), None, source)
        return numbers.where(numbers.isin([0, 1])).astype("Int8")

    return by_distinct(column, parse)
