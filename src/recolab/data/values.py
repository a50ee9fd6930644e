"""Turning a column as it was written into ids, numbers or labels. What cannot be read is null."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.api.types import (
    is_bool_dtype,
    is_float_dtype,
    is_integer_dtype,
    is_list_like,
    is_numeric_dtype,
)

from recolab.data.ids import PLAIN_INTEGER, id_keys
from recolab.errors import InputError
from recolab.vocabulary import Array

TRUTH = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
# In place of a number or a time. As an id, each is an id like any other.
NO_VALUE = r"(?i)|-|#?n/?a|nan|nat|null|none|\\N|0[0:. -]*"  # zeros are a database's "no date"
GROUPED = r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"


def by_distinct(column: pd.Series, parse: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """`parse` of each distinct value once: a log repeats its ids, ratings and dates."""
    codes, distinct = pd.factorize(column)
    parsed = parse(pd.Series(distinct))
    return pd.Series(parsed.array.take(codes, allow_fill=True), column.index)


def plain_cells(column: pd.Series) -> pd.Series:
    """A typed source's column as one of numbers, times or text, with a null for blank text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object:
        if (nested := column.map(is_list_like)).any():
            raise InputError(
                f"The column {column.name!r} holds lists, such as {column[nested].iloc[0]!s:.60}. "
                "Give each value a row of its own, as DataFrame.explode does."
            )
        blank = column.map(lambda cell: isinstance(cell, str) and not cell.strip())
        return column.mask(blank.astype(bool), None)
    return column.mask(column.str.strip() == "") if column.dtype in ("str", "string") else column


def is_missing(column: pd.Series, parsed: pd.Series) -> pd.Series:
    """Which of the values that could not be parsed say that there is none."""
    missing = parsed.isna()
    unparsed = column[missing]
    missing[missing] = (unparsed.isna() | unparsed.astype("str").str.fullmatch(NO_VALUE)).array
    return missing


def parse_ids(column: pd.Series, typed: bool) -> pd.Series:
    """Integers where that loses nothing, otherwise text. A `typed` source's text stays text."""

    def parse(distinct: pd.Series) -> pd.Series:
        distinct = distinct.infer_objects()
        if is_float_dtype(distinct):
            _refuse_rounded(distinct.to_numpy(), str(column.name))
        keys = id_keys(distinct)
        if typed and not (is_float_dtype(distinct) or is_integer_dtype(distinct)):
            return keys
        whole = keys.str.fullmatch(PLAIN_INTEGER.pattern).all()
        fits = whole and all(abs(int(key)) < 2**63 for key in keys[keys.str.len() > 18])
        return keys.astype("int64") if fits else keys

    if column.isna().any():  # as a basket may be, and a float would round a long number
        return id_keys(column)
    return column if column.dtype == "int64" else by_distinct(column, parse)


def _refuse_rounded(ids: Array, column: str) -> None:
    if (rounded := np.spacing(np.abs(ids)) > 1).any():
        raise InputError(
            f"The column {column!r} holds ids as {ids.dtype}, which rounds one as long as "
            f"{ids[rounded][0]:.0f} and so merges it with others. Load them as text or as Int64."
        )


def parse_numbers(column: pd.Series, decimal: str | None, source: str) -> pd.Series:
    def parse(distinct: pd.Series) -> pd.Series:
        text = distinct.astype("str").str.normalize("NFKC").str.replace("−", "-")
        text = text.str.replace(r"[ '](\d{3})", r"\1", regex=True)
        if (decimal or _decimal_mark(text, f"{source}, column {column.name!r}")) == ",":
            text = text.str.translate(str.maketrans(",.", ".,"))
        text = text.mask(text.str.fullmatch(GROUPED), text.str.replace(",", ""))
        return pd.Series(pd.to_numeric(text, errors="coerce"), dtype="float64")

    numbers = column.astype("float64") if is_numeric_dtype(column) else by_distinct(column, parse)
    return numbers.where(np.isfinite(numbers))


def _decimal_mark(text: pd.Series, source: str) -> str:
    """4,5 can only be a decimal, and 1,234.5 or 1,234,567 only thousands. 1,234 may be either,
    and so may 1.234.
    """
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
        if not is_bool_dtype(distinct):
            distinct = distinct.astype("str").str.lower().replace(TRUTH)
        numbers = parse_numbers(distinct.rename(str(column.name)), None, source)
        return numbers.where(numbers.isin([0, 1])).astype("Int8")

    return by_distinct(column, parse)
