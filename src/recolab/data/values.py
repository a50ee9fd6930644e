"""Turning a column as it was written into ids, numbers or times. What cannot be read is null."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import (
    is_bool_dtype,
    is_datetime64_any_dtype,
    is_float_dtype,
    is_integer_dtype,
    is_numeric_dtype,
)
from pandas.tseries.api import guess_datetime_format

from recolab.data.ids import id_keys
from recolab.errors import InputError

# Below each bound, a count in that unit falls before the year 5000.
EPOCH_UNITS: tuple[tuple[float, Any], ...] = (
    (1e11, "s"),
    (1e14, "ms"),
    (1e17, "us"),
    (np.inf, "ns"),
)
# A spreadsheet's day numbers for 1954 to 2119. As seconds, all would fall on 1 January 1970.
SPREADSHEET_DAYS = (20_000, 80_000)
TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def parse_ids(column: pd.Series, typed: bool) -> pd.Series:
    """Integers where that loses nothing, otherwise text. A `typed` source's text stays text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    column = column.infer_objects()
    if is_integer_dtype(column) and column.notna().all() and column.max() < 2**63:
        return column.astype("int64")
    keys = id_keys(column)
    keys = keys.mask(keys.str.strip() == "")
    if (typed and not is_float_dtype(column)) or keys.isna().any():
        return keys
    distinct = keys.drop_duplicates()
    whole = distinct.str.fullmatch(r"0|-?[1-9][0-9]{0,18}").all()
    return keys.astype("int64") if whole and all(abs(int(k)) < 2**63 for k in distinct) else keys


def parse_numbers(column: pd.Series) -> pd.Series:
    if not is_numeric_dtype(column):
        # "4,5" is a decimal comma; "4,500" may be thousands, so it stays unread.
        text = column.astype("str").str.replace(r"^([+-]?\d+),(\d{1,2})$", r"\1.\2", regex=True)
        column = pd.to_numeric(text, errors="coerce")
    numbers = column.astype("float64")
    return numbers.where(np.isfinite(numbers))


def parse_labels(column: pd.Series) -> pd.Series:
    if not is_bool_dtype(column):
        column = column.astype("str").str.lower().replace(TRUTH)
    numbers = parse_numbers(column)
    return numbers.where(numbers.isin([0, 1])).astype("Int8")


def parse_times(column: pd.Series, time_format: str | None, source: str) -> pd.Series:
    """Times in UTC, from datetimes, counts since 1970 in any unit, or dates as text."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if is_datetime64_any_dtype(column) or column.isna().all():
        times = pd.to_datetime(column, utc=True)
    elif time_format:
        try:
            times = _dates(column.astype("str"), time_format)
        except ValueError as error:
            raise InputError(f"--time-format {time_format}: {error}") from None
    elif pd.to_numeric(column.dropna().head(100), errors="coerce").notna().mean() > 0.5:
        times = _from_counts(column)
    else:
        times = _from_text(column.astype("str"), source)
    return times.dt.tz_localize(None)


def _dates(text: pd.Series, time_format: str) -> pd.Series:
    return pd.to_datetime(text, format=time_format, errors="coerce", utc=True)


def _from_counts(column: pd.Series) -> pd.Series:
    counts = pd.to_numeric(column, errors="coerce", dtype_backend="numpy_nullable")
    if counts.dropna().between(19000101, 21001231).all():
        days = _dates(id_keys(counts), "%Y%m%d")
        if days.count() == counts.count():
            return days
    if counts.dropna().between(*SPREADSHEET_DAYS).all():
        days = pd.to_datetime(counts.astype("float64"), unit="D", origin="1899-12-30", utc=True)
        return days.dt.round("ms")
    bound, unit = next(pair for pair in EPOCH_UNITS if counts.abs().median() < pair[0])
    return pd.to_datetime(counts.where(counts.abs() < bound), unit=unit, utc=True, errors="coerce")


def _from_text(text: pd.Series, source: str) -> pd.Series:
    times = _dates(text, "ISO8601")
    if times.count() > text.count() / 2:
        return times
    with warnings.catch_warnings(action="ignore"):  # pandas warns of the doubt settled below
        formats = {
            guess_datetime_format(example, dayfirst=dayfirst)
            for example in text.dropna().head(20)
            for dayfirst in (False, True)
        }
    # No one writes the year, then the day, then the month.
    plausible = sorted(f for f in formats if f and not (f.startswith("%Y") and f[3:5] == "%d"))
    readings = {time_format: _dates(text, time_format) for time_format in plausible}
    most = max((reading.count() for reading in readings.values()), default=0)
    best = [time_format for time_format, reading in readings.items() if reading.count() == most]
    if not best:
        return times
    if rival := next((f for f in best if not readings[f].equals(readings[best[0]])), None):
        raise InputError(
            f"{source}: a date such as {text.dropna().iloc[0]!r} may have the day or the month "
            f"first. Pass --time-format '{best[0]}' or --time-format '{rival}'."
        )
    return readings[best[0]]
