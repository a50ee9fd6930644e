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

# A count of that size, in that unit, falls before the year 5200.
EPOCH_UNITS: tuple[tuple[float, float, Any, str], ...] = (
    (0, 1e11, "s", "seconds"),
    (1e11, 1e14, "ms", "milliseconds"),
    (1e14, 1e17, "us", "microseconds"),
    (1e17, np.inf, "ns", "nanoseconds"),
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
    if is_datetime64_any_dtype(column) or column.isna().all():
        times, how = pd.to_datetime(column, utc=True), ""
    elif time_format:
        try:
            times, how = _dates(id_keys(column), time_format), f"as {time_format}"
        except ValueError as error:
            raise InputError(f"--time-format {time_format}: {error}") from None
        if not time_format.startswith("%Y"):  # a workbook's real dates among its typed ones
            real = _dates(id_keys(column[times.isna()]), "ISO8601")
            times = times.dt.as_unit("us").fillna(real.dt.as_unit("us"))
    elif _counts(_sample(column)).notna().mean() > 0.5:
        times, how = _from_counts(_counts(column), source)
    else:
        times, how = _from_text(column.astype("str"), source)
    return times.dt.tz_localize(None), how


def parse_bound(text: str) -> pd.Timestamp:
    """An ISO date or time, in a form that can be compared with what `parse_times` gives."""
    return pd.to_datetime(text, format="ISO8601", utc=True).tz_localize(None)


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


def _from_counts(counts: pd.Series, source: str) -> tuple[pd.Series, str]:
    """The form is that of nearly all the values, so that one stray cannot change it."""
    sample = _sample(counts)
    for length, time_format in DIGIT_FORMATS.items():
        if (
            _nearly_all((sample // 10 ** (length - 4)).between(1900, 2100))
            and _dates(id_keys(sample), time_format).notna().mean() > 0.5
        ):
            return _dates(id_keys(counts), time_format), f"as {time_format}"
    if _nearly_all(sample.between(10**6, 32 * 10**6) & (sample % 10**4).between(1900, 2100)):
        raise InputError(
            f"{source}: a time such as {sample.iloc[0]:08.0f} may have the day or the month first. "
            "Pass --time-format '%d%m%Y' or --time-format '%m%d%Y'."
        )
    if _nearly_all(sample.between(*SPREADSHEET_DAYS)):
        days = counts.astype("float64").where(lambda day: day.between(*SPREADSHEET_DAYS))
        times = pd.to_datetime(days, unit="D", origin="1899-12-30", utc=True)
        return times.dt.round("ms"), "as a spreadsheet's day numbers"
    return _from_epoch(counts)


def _from_epoch(counts: pd.Series) -> tuple[pd.Series, str]:
    """Each value's size tells its unit, since a system may change units within one log."""
    sizes, found = counts.abs(), {}
    for low, high, unit, name in EPOCH_UNITS:
        if (own := sizes.between(low, high, "left").fillna(False)).any():
            found[name] = pd.to_datetime(
                counts if own.all() else counts[own], unit=unit, utc=True, errors="coerce"
            )
    parts = list(found.values())
    times = pd.concat([part.dt.as_unit("us") for part in parts]) if len(parts) > 1 else parts[0]
    return times.reindex(counts.index), f"as {' or '.join(found)} since 1970"


def _sample(column: pd.Series) -> pd.Series:
    return column.iloc[:: max(1, len(column) // 1000)].dropna()


def _nearly_all(holds: pd.Series) -> bool:
    return bool(holds.mean() >= 0.9)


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
    if "%y" in best:  # 24/01/28 may start with its year, if that makes the log span fewer years
        year_first = re.sub(r"^%[dm](.)%[dm](.)%y", r"%y\1%m\2%d", best)
        other = readings[year_first] = _dates(text, year_first)
        if other.count() == most and other.dt.year.nunique() < readings[best].dt.year.nunique():
            rivals.append(year_first)
    for rival in rivals:
        if (differs := readings[rival].notna() & (readings[rival] != readings[best])).any() and (
            differs := differs & readings[best].notna()
        ).any():
            raise InputError(
                f"{source}: a date such as {text[differs].iloc[0]!r} can be read in two ways. "
                f"Pass --time-format '{best}' or --time-format '{rival}'."
            )
    return best, readings[best]


def _guesses(examples: pd.Series) -> list[str]:
    formats = set()
    with warnings.catch_warnings(action="ignore"):  # pandas warns of the doubt that we settle
        for example in examples:
            # pandas guesses no two-digit year, afternoon or month in capitals.
            long = SHORT_YEAR.sub(r"\g<1>20\2", example)
            morning = re.sub(r"(?i)\b\d\d?(:[\d:]+ ?)[ap]m\b", r"10\1AM", long)
            morning = re.sub(r"(?<=\d-)[A-Z]{3}(?=-)", lambda month: month[0].title(), morning)
            for dayfirst in (False, True):
                if guess := guess_datetime_format(morning, dayfirst=dayfirst):
                    formats.add(guess if long == example else guess.replace("%Y", "%y"))
    # No one writes the year, then the day, then the month.
    return sorted(f for f in formats if not (f.startswith("%Y") and f[3:5] == "%d"))
