"""Parsing a column of dates or numbers as times in UTC. What cannot be parsed is null."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from recolab.data.ids import id_keys
from recolab.data.parsing.dates import HAS_ARROW, read_as, read_dates
from recolab.data.parsing.values import expanded
from recolab.errors import InputError

# The range of Unix times that is read in each unit. Each range ends before the year 5200.
EPOCH_UNITS: tuple[tuple[float, float, Any, str], ...] = (
    (0, 1e11, "s", "seconds"),
    (1e11, 1e14, "ms", "milliseconds"),
    (1e14, 1e17, "us", "microseconds"),
    (1e17, float("inf"), "ns", "nanoseconds"),
)
# A spreadsheet's day numbers for 1954 to 2119. As seconds, all would fall on 1 January 1970.
SPREADSHEET_DAYS = (20_000, 80_000)
DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def parse_times(column: pd.Series, time_format: str | None, source: str) -> tuple[pd.Series, str]:
    """Return the times, and a phrase that says how they were read."""
    column = expanded(column).infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if is_datetime64_any_dtype(column) or column.isna().all():
        return pd.to_datetime(column, utc=True).dt.tz_localize(None), ""
    if not time_format and _counts(_sample(column)).notna().mean() > 0.5:
        return _from_counts(_counts(column), source)
    return read_dates(column if column.dtype == "str" else id_keys(column), time_format, source)


def parse_bound(text: str) -> pd.Timestamp:
    """Read an ISO date or time, so that it can be compared with what `parse_times` gives."""
    return pd.to_datetime(text, format="ISO8601", utc=True).tz_localize(None)


def _counts(column: pd.Series) -> pd.Series:
    if is_numeric_dtype(column):
        return column
    text = column.astype("str")
    digits = text.str.isdecimal() & text.str.isascii() & (text.str.len() < 19)
    if HAS_ARROW and (digits | text.isna()).all():  # fifty times as quick as to_numeric
        return text.astype("int64[pyarrow]").astype("Int64")
    text = text.str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce", dtype_backend="numpy_nullable")


def _from_counts(counts: pd.Series, source: str) -> tuple[pd.Series, str]:
    """Parse numbers as times, in the form that nearly all have, so that one stray cannot decide."""
    sample = _sample(counts)
    sample = (
        sample.astype("Int64") if sample.dtype.kind == "i" else sample
    )  # 32 bits would overflow
    for length, time_format in DIGIT_FORMATS.items():
        if (
            _nearly_all((sample // 10 ** (length - 4)).between(1900, 2100))
            and read_as(id_keys(sample), time_format).notna().mean() > 0.5
        ):
            return read_as(id_keys(counts), time_format), f"as {time_format}"
    if _nearly_all(sample.between(10**6, 32 * 10**6) & (sample % 10**4).between(1900, 2100)):
        raise InputError(
            f"{source}: a time such as {sample.iloc[0]:08.0f} may have the day or the month first. "
            "Pass --time-format '%d%m%Y' or --time-format '%m%d%Y'."
        )
    if _nearly_all(sample.between(*SPREADSHEET_DAYS)):
        days = counts.astype("float64").where(lambda day: day.between(*SPREADSHEET_DAYS))
        times = pd.to_datetime(days, unit="D", origin="1899-12-30")
        return times.dt.round("ms"), "as a spreadsheet's day numbers"
    return _from_epoch(counts)


def _from_epoch(counts: pd.Series) -> tuple[pd.Series, str]:
    """Parse Unix times. Each value's size gives its unit, as a log may change units midway."""
    if counts.dtype.kind == "i" and not counts.hasnans:  # NumPy then needs only one pass
        least, most = counts.min(), counts.max()
        for low, high, unit, name in EPOCH_UNITS:
            if low <= least and most < high:
                stamps = counts.to_numpy(np.int64).view(f"datetime64[{unit}]")
                stamps = stamps if unit == "ns" else stamps.astype("datetime64[us]")
                return pd.Series(stamps, counts.index, copy=False), f"as {name} since 1970"
    sizes, found = counts.abs(), {}
    for low, high, unit, name in EPOCH_UNITS:
        if (own := sizes.between(low, high, "left").fillna(False)).any():
            in_unit = counts if own.all() else counts[own]
            found[name] = pd.to_datetime(in_unit, unit=unit, errors="coerce")
    parts = list(found.values())
    times = pd.concat([part.dt.as_unit("us") for part in parts]) if len(parts) > 1 else parts[0]
    return times.reindex(counts.index), f"as {' or '.join(found)} since 1970"


def _sample(column: pd.Series) -> pd.Series:
    return column.iloc[:: max(1, len(column) // 1000)].dropna()


def _nearly_all(holds: pd.Series) -> bool:
    return bool(holds.mean() >= 0.9)
