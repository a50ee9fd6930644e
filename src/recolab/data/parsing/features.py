"""Parsing a column as one type of feature: numbers, dates, vectors or text."""

from collections.abc import Callable
from contextlib import suppress

import pandas as pd
from pandas.api.types import is_numeric_dtype

from recolab.data.encoding import Field
from recolab.data.ids import id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing import values
from recolab.data.parsing.times import parse_times
from recolab.data.parsing.vectors import holds_vectors, parse_vectors
from recolab.errors import InputError
from recolab.types import Kind

UNIT = r"^[$€£¥] ?|(?<=\d) ?([$€£¥%]|[A-Za-z]{1,3})$"


def flat(column: pd.Series) -> pd.Series:
    """Give a column one type. Lists become text such as Action|Comedy, unless they are vectors."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    column = column.infer_objects()
    is_vectors = column.dtype == object and holds_vectors(column)
    return parse_vectors(column) if is_vectors else as_text(column)


def as_text(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column
    is_list = pd.api.types.is_list_like
    return id_keys(column.map(lambda v: "|".join(map(str, v)) if is_list(v) else v).astype("str"))


def parsed(column: pd.Series, kind: Kind, options: DataOptions, source: str) -> pd.Series:
    """Return numbers, times, vectors or text, with a null for what is missing or cannot be read."""
    if kind == "vector":
        return parse_vectors(column)
    column = values.plain_cells(as_text(column))
    if kind == "number":
        if not is_numeric_dtype(column):
            text = column.astype("str").str.strip().str.normalize("NFKC")
            column = text.str.replace(UNIT, "", regex=True)
        return _fuller(lambda mark: values.parse_numbers(column, mark, source), options.decimal)
    if kind == "date":
        return _fuller(lambda form: parse_times(column, form, source)[0], options.time_format)
    return id_keys(column)


def parse_amounts(column: pd.Series, options: DataOptions, source: str) -> pd.Series:
    """Parse sums of money, such as 4,50 € or -$1.20. A percentage is not one, and gives a null."""

    def parse(distinct: pd.Series) -> pd.Series:
        text = distinct.astype("str").str.strip().rename(str(column.name))
        text = text.str.replace(r"^([-−])([$€£¥]) ?", r"\2\1", regex=True)
        return parsed(text.mask(text.str.endswith("%")), "number", options, source)

    if is_numeric_dtype(column):
        return values.parse_numbers(column, None, source)
    return values.by_distinct(column, parse)


def parsed_later(column: pd.Series, known: Field, source: str) -> pd.Series:
    """Parse a column for a trained model. Training's options apply only if it is ambiguous."""
    try:
        return parsed(column, known.kind, DataOptions(), source)
    except InputError:
        return parsed(column, known.kind, DataOptions.check(known.written_as, source), source)


def _fuller(parse: Callable[[str | None], pd.Series], option: str | None) -> pd.Series:
    """Parse with the log's option, or without it if that reads more of this table's values."""
    told = parse(option)
    if option and told.isna().any():
        with suppress(InputError):
            return max(told, parse(None), key=pd.Series.count)
    return told
