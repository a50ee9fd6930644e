"""Lengths of time as users write them, such as 14d or 12h."""

import re

import pandas as pd

DAY = pd.Timedelta(days=1)
UNITS = {
    "d": DAY,
    "h": pd.Timedelta(hours=1),
    "min": pd.Timedelta(minutes=1),
    "s": pd.Timedelta(seconds=1),
}
LONGEST = 36_500 * DAY
_SPELLINGS = {
    "w|weeks?": 7 * DAY,
    "|d|days?": DAY,
    "h|hours?": UNITS["h"],
    "mins?|minutes?": UNITS["min"],  # a bare m may mean months
    "s|seconds?": UNITS["s"],
}


def parse_duration(given: object, name: str) -> pd.Timedelta:
    """Read a length of time. A bare number counts days."""
    for spelling, unit in _SPELLINGS.items():
        match = re.fullmatch(rf"(\d*\.?\d+) *(?:{spelling})", str(given).strip().lower())
        if match and UNITS["s"] / unit <= float(match[1]) <= LONGEST / unit:
            return (float(match[1]) * unit).round("s")
    raise ValueError(f"{name} is {given}. Write a length of time such as 14d, 2w, 12h or 30min.")


def unit_of(length: pd.Timedelta) -> str:
    """Return the largest unit of which this length is a whole number."""
    return next(name for name, unit in UNITS.items() if not length % unit)


def spelled(length: pd.Timedelta) -> str:
    return f"{length // UNITS[name := unit_of(length)]}{name}"
