"""Dates as programs and people write them: the right instant, or a refusal that names the cure."""

import re

import pandas as pd
import pytest

from recolab import InputError
from recolab.data.parsing.times import parse_times

# Every hour of the day, and days on both sides of the 12th.
TIMES = pd.Series(pd.date_range("2023-11-03 00:05", periods=48, freq="31h"))


def read(texts, time_format=None):
    return list(parse_times(pd.Series(texts, dtype="str"), time_format, "log.csv")[0])


@pytest.mark.parametrize(
    ("spelling", "hours_ahead"),
    [
        ("%Y-%m-%d %H:%M:%S +0000 UTC", 0),  # Go
        ("%Y-%m-%d %H:%M:%S.000 -0700 PDT m=+0.001", -7),
        ("%Y-%m-%d %H:%M:%S +0300 +03", 3),
        ("%a %b %d %H:%M:%S -0700 %Y", -7),  # Ruby
        ("%a %b %d %Y %H:%M:%S GMT-0700 (Pacific Daylight Time)", -7),  # JavaScript
        ("%a %b %d %Y %H:%M:%S GMT+0530 (IST)", 5.5),
        ("%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]", 1),  # Java
        ("%d/%b/%Y:%H:%M:%S -0700", -7),  # Apache
        ("%a, %d %b %Y %H:%M:%S GMT", 0),
        ("%a %b %d %H:%M:%S UTC %Y", 0),
        ("%Y-%m-%d %H:%M:%S,000", 0),
        ("%Y%m%d-%H%M%S", 0),
        ("%B %d, %Y at %I:%M\N{NARROW NO-BREAK SPACE}%p UTC+2", 2),
        ("%m/%d/%y %I:%M %p", 0),
        ("%a %d.%m.%Y, %H:%M", 0),
        ("%H:%M %d/%m/%Y", 0),
        ("%d/%m/%Y %Hh%M", 0),
    ],
)
def test_a_time_is_read_with_no_option(spelling, hours_ahead):
    local = TIMES + pd.Timedelta(hours=hours_ahead)
    assert read(local.dt.strftime(spelling)) == list(TIMES)


def test_one_column_may_hold_several_spellings():
    texts = ["2024-03-02T14:00Z", "Mar 2, 2024 2 PM", "2/3/24 14:00", "25/03/2024", "15-JAN-70"]
    expected = [*["2024-03-02 14:00"] * 3, "2024-03-25", "1970-01-15"]
    assert read(texts) == list(map(pd.Timestamp, expected))


@pytest.mark.parametrize(
    "text", ["now", "May 24", "10:30", "31/02/2024", "2024/25/03", "25/03/2024 25:00", "soon 10:00"]
)
def test_what_is_no_whole_date_is_not_made_into_one(text):
    assert read(["25/03/2024 10:00", text]) == [pd.Timestamp("2024-03-25 10:00"), pd.NaT]


@pytest.mark.parametrize(
    "spelling", ["%d.%m.%Y %H:%M", "%a %m/%d/%y %I:%M %p", "%d-%m-%Y %H:%M UTC"]
)
def test_one_of_the_formats_that_a_refusal_offers_is_right(spelling):
    early = TIMES[TIMES.dt.day <= 12]
    with pytest.raises(InputError, match="two ways") as refusal:
        read(early.dt.strftime(spelling))
    offered = re.findall("--time-format '(.*?)'", str(refusal.value))
    assert [read(early.dt.strftime(spelling), one) for one in offered].count(list(early)) == 1


def test_days_first_and_months_first_are_not_mixed():
    with pytest.raises(InputError, match="some dates have the day first"):
        read(["25/03/2024", "03/26/2024", "01/02/2024"])


@pytest.mark.parametrize(
    "time_format", [None, "mixed", "%Y-%m-%d %H:%M:%S PDT", "%Y-%m-%d %H:%M:%S %Z"]
)
def test_a_zone_that_is_only_abbreviated_is_refused(time_format):
    with pytest.raises(InputError, match="abbreviation PDT"):
        read(["2024-03-16 14:24:11 PDT"], time_format)


@pytest.mark.parametrize(
    "time_format", ["mixed", "%b %d %Y %H:%M GMT-0700 (PDT)", "%b %d %Y %H:%M GMT%z (PDT)"]
)
def test_no_format_turns_an_offset_round_or_passes_over_it(time_format):
    assert read(["Mar 16 2024 14:24 GMT-0700 (PDT)"], time_format) == [
        pd.Timestamp("2024-03-16 21:24")
    ]


def test_a_format_reads_what_nothing_else_can():
    paris = read(["2024年03月16日 14:24 Europe/Paris"], "%Y年%m月%d日 %H:%M %Z")
    assert paris == [pd.Timestamp("2024-03-16 13:24")]
    assert read(["2024-02-03", "2024-01-25"], "%Y-%d-%m") == [pd.Timestamp("2024-03-02"), pd.NaT]
    with pytest.raises(InputError, match="--time-format %Q"):
        read(["2024"], "%Q")
