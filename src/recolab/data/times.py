"""Turning a column of dates or counts into times in UTC. What cannot be read is null."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from recolab.data.ids import id_keys
from recolab.data.values import by_distinct
from recolab.errors import InputError

# Below each bound, a count in that unit falls before the year 5000.
EPOCH_UNITS: tuple[tuple[float, Any, str], ...] = (
    (1e11, "s", "seconds"),
    (1e14, "ms", "milliseconds"),
    (1e17, "us", "microseconds"),
    (np.inf, "ns", "nanoseconds"),
)
# A spreadsheet's day numbers for 1954 to 2119. As seconds, all would fall on 1 January 1970.
SPREADSHEET_DAYS = (20_000, 80_000)
DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
SHORT_YEAR = re.compile(r"^(\d\d?[-/.]\w+[-/.])(\d\d)\b")
EXAMPLES = 20


def parse_times(column: pd.Series, time_format: str | None, source: str) -> tuple[pd.Series, str]:
    """The times, and how they were read."""
    column = column.infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    examples = column.iloc[:: max(1, len(column) // 1000)].dropna()
    if is_datetime64_any_dtype(column) or column.isna().all():
        times, how = pd.to_datetime(column, utc=True), ""
    elif time_format:
        try:
            times, how = _dates(id_keys(column), time_format), f"as {time_format}"
        except ValueError as error:
            raise InputError(f"--time-format {time_format}: {error}") from None
    elif _counts(examples).notna().mean() > 0.5:
        times, how = _from_counts(_counts(column))
    else:
        times, how = _from_text(column.astype("str"), source)
    return times.dt.tz_localize(None), how


def _dates(text: pd.Series, time_format: str) -> pd.Series:
    def parse(distinct: pd.Series) -> pd.Series:
        return pd.to_datetime(distinct, format=time_format, errors="coerce", utc=True, cache=False)

    return by_distinct(text, parse)


def _counts(column: pd.Series) -> pd.Series:
    if is_numeric_dtype(column):
        return column
    text = column.astype("str")
    digits = text.str.isdecimal() & text.str.isascii() & (text.str.len() < 19)
    if (digits | text.isna()).all():  # Arrow's cast is fifty times as quick as to_numeric
        return text.astype("int64[pyarrow]").astype("Int64")
    return pd.to_numeric(
        text.str.replace(",", "."), errors="coerce", dtype_backend="numpy_nullable"
    )


def _from_counts(counts: pd.Series) -> tuple[pd.Series, str]:
    low, high = counts.min(), counts.max()
    for length, time_format in DIGIT_FORMATS.items():
        if low // 10 ** (length - 4) >= 1900 and high // 10 ** (length - 4) <= 2100:
            dates = _dates(id_keys(counts), time_format)
            if dates.count() == counts.count():
                return dates, f"as {time_format}"
    if SPREADSHEET_DAYS[0] <= low and high <= SPREADSHEET_DAYS[1]:
        days = pd.to_datetime(counts.astype("float64"), unit="D", origin="1899-12-30", utc=True)
        return days.dt.round("ms"), "as a spreadsheet's day numbers"
    typical = counts.abs().median()
    bound, unit, name = next(entry for entry in EPOCH_UNITS if typical < entry[0])
    counts = counts.where(counts.abs() < bound)
    times = pd.to_datetime(counts, unit=unit, utc=True, errors="coerce", cache=False)
    return times, f"as {name} since 1970"


def _from_text(text: pd.Series, source: str) -> tuple[pd.Series, str]:
    """One format after another, as a log that was joined from several exports may have several."""
    with suppress(pa.ArrowInvalid):  # ten times as quick, but all or nothing
        plain = pa.array(text).cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
        return pd.Series(plain, text.index).dt.tz_localize("UTC"), "as ISO 8601"
    times = _dates(text, "ISO8601")
    formats = ["ISO 8601"] if times.count() else []
    while not (rest := text[times.isna()].dropna()).empty and (found := _best_format(rest, source)):
        formats.append(found[0])
        times = times.dt.as_unit("us").fillna(found[1].dt.as_unit("us"))
    if {"dm", "md"} <= {"".join(re.findall("%([dm])", f)) for f in formats if f[:2] != "%Y"}:
        raise InputError(
            f"{source}: some dates have the day first and others the month. Write them all one "
            "way. --time-format '%d/%m/%Y' lists the rows that are not that way."
        )
    return times, f"as {' or '.join(formats)}"


def _best_format(text: pd.Series, source: str) -> tuple[str, pd.Series] | None:
    readings = {f: _dates(text, f) for f in _guesses(text.drop_duplicates().head(EXAMPLES))}
    most = max((reading.count() for reading in readings.values()), default=0)
    if not most:
        return None
    best, *rivals = (f for f, reading in readings.items() if reading.count() == most)
    for rival in rivals:
        if (differs := readings[rival].notna() & (readings[rival] != readings[best])).any() and (
            differs := differs & readings[best].notna()
        ).any():
            raise InputError(
                f"{source}: a date such as {text[differs].iloc[0]!r} may have the day or the month "
                f"first. Pass --time-format '{best}' or --time-format '{rival}'."
            )
    return best, readings[best]


def _guesses(examples: pd.Series) -> list[str]:
    formats = set()
    with warnings.catch_warnings(action="ignore"):  # pandas warns of the doubt that we settle
        for example in examples:
            # pandas guesses neither a two-digit year nor an afternoon.
            long = SHORT_YEAR.sub(r"\g<1>20\2", example)
            morning = re.sub(r"(?i)\b\d\d?(:[\d:]+ ?)[ap]m\b", r"10\1AM", long)
            for dayfirst in (False, True):
                if guess := guess_datetime_format(morning, dayfirst=dayfirst):
                    formats.add(guess if long == example else guess.replace("%Y", "%y"))
    # No one writes the year, then the day, then the month.
    return sorted(f for f in formats if not (f.startswith("%Y") and f[3:5] == "%d"))
