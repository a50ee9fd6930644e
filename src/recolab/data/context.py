"""The context of an event, such as the hour or the device, in a log or in a request."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from recolab.data.parsing.columns import COLUMN_ROLES, plain, role_of
from recolab.data.parsing.times import parse_times
from recolab.errors import InputError
from recolab.types import Floats

TIME_PARTS = {
    "hour": lambda times: times.dt.hour,
    "weekday": lambda times: times.dt.day_name(),
    "month": lambda times: times.dt.month,
}
# recolab's own tables have these columns.
RESERVED = {
    *COLUMN_ROLES,
    *("position", "request", "target", "repeat", "in_cart"),
    *("prediction", "rank", "score", "fallback", "low", "high"),
}


def stored_as(name: str) -> str:
    """Return the name of this context's column in `interactions`, splits and predictions."""
    return f"context_{name}" if name in RESERVED else name


def with_time_parts(table: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """Add the wanted hour, weekday or month columns, if the table has only a time."""
    headers = {plain(column): column for column in table.columns}
    lacking = [name for name in wanted if name in TIME_PARTS and name not in headers]
    if not lacking or (times := times_of(table)) is None:
        return table
    return table.assign(**{name: TIME_PARTS[name](times) for name in lacking})


def days_of(table: pd.DataFrame) -> Floats | None:
    """Return each row's whole days since 1970, or NaN. Return None if there is no time column."""
    if (times := times_of(table)) is None:
        return None
    return np.array((times - pd.Timestamp(0)) // pd.Timedelta(days=1), float)


def times_of(table: pd.DataFrame) -> pd.Series | None:
    time = next((column for column in table.columns if role_of(column) == "time"), None)
    if time is None:
        return None
    try:
        times = parse_times(table[time], None, "The request")[0]
    except InputError as error:  # its message suggests a data option, which a request lacks
        cause = str(error).partition(". Pass")[0].rstrip(".")
        raise InputError(f"{cause}. Write times as 2024-05-31 18:00.") from None
    if len(unread := table[time][times.isna()].dropna()):
        raise InputError(f"The time is {unread.iloc[0]!r}. Write it as 2024-05-31 18:00.")
    return times
