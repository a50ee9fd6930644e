"""Reading dates that are written as text, in UTC.

pandas reads a date in any spelling (format="mixed"), but it takes a minute for a million of them,
chooses between day and month anew for each, and takes GMT-0700 for +0700. So the clock and its
offset are cut out and read as ISO 8601, and only the few distinct days go to that call.
"""

import re
from contextlib import suppress
from importlib.util import find_spec

import pandas as pd

from recolab.data.parsing.values import by_distinct
from recolab.errors import InputError

HAS_ARROW = bool(find_spec("pyarrow"))  # an exported server has no room for it, and reads few dates
ISO = "ISO8601"
CLOCK = (
    r"(?i)^(?P<before>.*?)(?:T|[ ,:_-]+|^)(?P<clock>\d\d?[:h]\d\d(?::\d\d(?:[.,]\d+)?)?|\d{6}\b)"
    "[\\s\u202f]*"
    r"(?:(?P<half>[AP])\.?M\b\.?)?\s*(?:UTC|GMT|Z)?"
    r"(?: ?(?P<offset>[+-]\d\d?(?::?\d\d)?) ?(?:[(\[+-].*|[A-Z]+(?: m=.*)?)?)?(?P<after>.*)$"
)
ZONE_NAME = r"\d:\d\d[\d:.]*(?: ?[AP]M)? \(?(?![AP]M\b|UTC|GMT)([A-Z]{2,5})\b"
ZONE_IN_FORMAT = r"%[MSfp] ?(GMT|UTC)? ?([+-](?!00:?00)\d\d|\(?(?!GMT|UTC)[A-Z]{2})"
FILLERS = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(at|utc)\b"
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
UNMISTAKABLE = rf"{MONTHS}|^\d\d?/\d{{4}}$"


def read_dates(text: pd.Series, time_format: str | None, source: str) -> tuple[pd.Series, str]:
    """Return the times, and how they were read. `time_format` need only describe the day."""
    # A format that would misread or ignore a time zone is applied only to the day.
    whole = None if re.search(f"^mixed$|{ZONE_IN_FORMAT}", time_format or "") else time_format
    order = "/".join(re.findall("%[dmyY]", time_format or ""))
    if HAS_ARROW and not time_format:
        import pyarrow as pa

        with suppress(pa.ArrowInvalid):  # ten times as quick as pandas, but all or nothing
            plain = pa.array(text).cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
            return pd.Series(plain, text.index), "as ISO 8601"
    try:
        times = read_as(text, whole or ISO)
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {time_format}: {error}") from None
    how = whole or "ISO 8601"
    if len(rest := text[times.isna()].dropna()) and not order.startswith("%Y/%d"):
        others, order = _by_day_and_clock(rest, order, source)
        if others.count():
            how = " or ".join([how, order] if times.count() else [order])
            times = times.dt.as_unit("us").fillna(others)
    if len(zones := text[times.isna()].head(1000).str.extract(ZONE_NAME)[0].dropna()):
        raise InputError(
            f"{source}: the time {text[zones.index[0]]!r} gives its zone only by the abbreviation "
            f"{zones.iloc[0]}, and abbreviations differ around the world. Export the times in "
            "UTC, or with their offsets, as in 2024-05-31 18:00 -0700."
        )
    return times, f"as {how}"


def read_as(text: pd.Series, time_format: str) -> pd.Series:
    """Read each distinct text in one format."""

    def parse(distinct: pd.Series) -> pd.Series:
        distinct = distinct.mask(distinct.isin(["now", "today"]))  # pandas reads these as now
        return pd.to_datetime(distinct, format=time_format, errors="coerce", utc=True, cache=False)

    return pd.Series(by_distinct(text, parse).dt.tz_localize(None))


def _by_day_and_clock(text: pd.Series, order: str, source: str) -> tuple[pd.Series, str]:
    codes, distinct = pd.factorize(text)
    whole_hours = distinct.str.replace(r"(?i)( \d\d?) ?([AP]M)\b", r"\1:00\2", regex=True)
    cut = _cut_at_clock(whole_hours)
    written = (cut["before"] + " " + cut["after"]).fillna(pd.Series(distinct))
    day_codes, spellings = pd.factorize(written)
    days, how = _days(pd.Series(spellings), order, source)
    clocks = "1970-01-01 " + cut["clock"].fillna("0:00").str.replace(",", ".").str.replace("h", ":")
    hours = read_as(clocks, ISO).dt.hour
    half = cut["half"].str.upper()
    noons = ((half == "P") & (hours < 12)).astype(int) - ((half == "A") & (hours == 12))
    elapsed = read_as(clocks + cut["offset"].fillna(""), ISO) - pd.Timestamp(0)
    times = days.to_numpy()[day_codes] + (elapsed + noons * pd.Timedelta(hours=12)).dt.as_unit("us")
    return times.take(codes).set_axis(text.index), how


def _cut_at_clock(text: pd.Index) -> pd.DataFrame:
    """Return a column for each group of `CLOCK`, with nulls in the rows that have no clock."""
    if not HAS_ARROW:
        cut = pd.Series(text).str.extract(CLOCK)
        return cut.fillna("").where(cut["clock"].notna(), axis=0)
    import pyarrow as pa
    import pyarrow.compute as pc

    found = pc.extract_regex(pa.array(text), CLOCK)
    return pd.DataFrame(pa.Table.from_struct_array(found).to_pandas())


def _days(written: pd.Series, order: str, source: str) -> tuple[pd.Series, str]:
    text = written.str.lower().str.replace(FILLERS, "", regex=True)
    text = text.str.replace(r"[-/.,\s]+", "/", regex=True).str.strip("/")
    # pandas' own rule for two-digit years moves with the current year.
    named = text.where(text.str.contains(UNMISTAKABLE)).str.replace(
        r"/(69|[7-9]\d)$", r"/19\1", regex=True
    )
    days = read_as(text, ISO).dt.as_unit("us").fillna(read_as(named, "mixed"))
    days = days.where((days.dt.year > 1) & (days == days.dt.normalize()))  # 1 is "no year given"
    if len(digits := text[days.isna() & text.str.fullmatch(r"[\d/]+")]):
        order = order or _order_of(digits, written, source)
        days = days.fillna(_in_order(digits, order))
    return days, order or "written"


def _order_of(digits: pd.Series, written: pd.Series, source: str) -> str:
    """Return the one order of day, month and year that fits all these dates, or raise."""
    year = "%Y" if digits.str.contains(r"\d{4}").any() else "%y"
    orders = [f"%d/%m/{year}", f"%m/%d/{year}"]
    readings = pd.DataFrame({order: _in_order(digits, order) for order in orders})
    # 24/01/28 may start with its year, if the log then spans fewer years.
    year_first = read_as(digits, "%y/%m/%d")
    spans = [days.dt.year.nunique() for _, days in readings.items() if days.notna().all()]
    if year_first.notna().all() and all(year_first.dt.year.nunique() < span for span in spans):
        readings["%y/%m/%d"] = year_first
    fitting = readings.dropna(how="all").dropna(axis="columns")
    if fitting.columns.empty:
        raise InputError(
            f"{source}: some dates have the day first and others the month. Write them all one "
            "way. --time-format '%d/%m/%Y' lists the rows that are not that way."
        )
    if (differs := fitting.nunique(axis="columns") > 1).any():
        example = written[differs.index[differs]].iloc[0].strip()
        mark = re.findall(r"(?<=\d)\D", example)[0]
        cures = " or ".join(f"--time-format '{order}'".replace("/", mark) for order in fitting)
        raise InputError(
            f"{source}: a date such as {example!r} can be read in two ways. Pass {cures}."
        )
    return str(fitting.columns[0])


def _in_order(digits: pd.Series, order: str) -> pd.Series:
    long, short = (read_as(digits, re.sub("%[yY]", year, order)) for year in ("%Y", "%y"))
    return pd.Series(long.dt.as_unit("us").fillna(short))
