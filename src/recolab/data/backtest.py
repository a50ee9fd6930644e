"""The windows of a backtest: one for the test, and before it some for validation.

A basket or session belongs to the window in which it ends. So none is parted, and no row that
comes after a cut is trained on before it.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.durations import DAY, UNITS, parse_duration, spelled, unit_of
from recolab.data.present import real_end
from recolab.data.selection import parted, selected
from recolab.data.splits import HELD_OUT_FRACTION, basket_ends
from recolab.types import Bools, Task

# A horizon is the roundest length that holds the wanted share of the rows, within this error.
SHARE_TOLERANCE = 0.2
TRAINING_HORIZONS = 3  # the first training period is at least this many horizons long
# No shop leaves a model untouched for longer, so a month is enough where it has this many users.
MONTH, USERS_IN_A_MONTH = 28 * DAY, 1000
# Validation windows are added until they have this many users, and so give a steady choice.
STEADY_USERS, MOST_DEFAULT_WINDOWS = 300, 3


@dataclass(frozen=True)
class Backtest:
    cutoff: pd.Timestamp  # the first instant of the test window
    horizon: pd.Timedelta  # the length of every window
    windows: int = 1  # for validation

    @classmethod
    def of(cls, facts: dict[str, Any]) -> Self:
        horizon = parse_duration(facts["horizon"], "horizon")
        return cls(pd.Timestamp(facts["cutoff"]), horizon, facts["windows"])

    @property
    def facts(self) -> dict[str, Any]:
        cutoff, horizon = self.cutoff.isoformat(), spelled(self.horizon)
        return {"cutoff": cutoff, "horizon": horizon, "windows": self.windows}

    @property
    def end(self) -> pd.Timestamp:
        return self.cutoff + self.horizon

    def last_window(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the rows before the latest window that has any, and the rows in that window."""
        held = basket_ends(rows) >= self.last_start(rows["time"])
        return parted(rows, held)

    def last_start(self, times: pd.Series) -> pd.Timestamp:
        """Return the first instant of the latest validation window that has one of these times."""
        last: pd.Timestamp = times.max()
        last = last if last < self.cutoff else times[times < self.cutoff].max()
        return self.cutoff + (last - self.cutoff) // self.horizon * self.horizon

    def cut(self, dataset: Dataset, task: Task, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a task's rows before the cutoff, and those in the test window.

        Each part is read as the log stood when it ended. So a later return or a later rating
        changes nothing in it.
        """
        test = _task_rows(self._test_window(dataset), task, seed)
        past = dataset.before(self.cutoff)
        is_closed = ~_open_at(self.cutoff, past.interactions, dataset)
        known = _task_rows(_with_only(past, is_closed), task, seed)
        return known, test.set_axis(test.index + len(known))

    def _test_window(self, dataset: Dataset) -> Dataset:
        rows = (whole := dataset.before(self.end)).interactions
        later = (rows["time"] >= self.cutoff).to_numpy() | _open_at(self.cutoff, rows, dataset)
        return _with_only(whole, later & ~_open_at(self.end, rows, dataset))


def _with_only(dataset: Dataset, kept: Bools) -> Dataset:
    return replace(dataset, interactions=selected(dataset.interactions, kept))


def _open_at(time: pd.Timestamp, rows: pd.DataFrame, dataset: Dataset) -> Bools:
    """Mark the rows whose basket goes on at `time` or later."""
    if "basket" not in rows:
        return np.zeros(len(rows), bool)
    log, keys = dataset.interactions, ["user", "basket"]
    later = log.loc[log["time"] >= time, keys].dropna().drop_duplicates()
    return np.asarray(pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(later)))


def _task_rows(dataset: Dataset, task: Task, seed: int) -> pd.DataFrame:
    rows = dataset.interactions
    if rows.empty or (task != "rating" and "label" in rows and not rows["label"].any()):
        return rows[:0].reset_index(drop=True)
    return dataset.rows_for(task, seed)


def planned(
    rows: pd.DataFrame,
    fraction: float = HELD_OUT_FRACTION,
    cutoff: pd.Timestamp | None = None,
    horizon: pd.Timedelta | None = None,
    windows: int | None = None,
) -> Backtest:
    """Complete a backtest from the log. With a `cutoff`, only the rows before it have a say."""
    times, rows = rows["time"], rows.filter(["user", "time", "basket"])
    rows = selected(rows, times <= real_end(times.to_numpy()) if cutoff is None else times < cutoff)
    ends = pd.DataFrame({"user": rows["user"], "time": basket_ends(rows)}, copy=False)
    horizon = horizon or _horizon(ends, fraction, cutoff, windows or 1)
    if cutoff is None:
        cutoff = end_of(ends["time"], UNITS[unit_of(horizon)]) - horizon
    return Backtest(cutoff, horizon, windows or _windows(ends, cutoff, horizon))


def after(
    rows: pd.DataFrame,
    fraction: float = HELD_OUT_FRACTION,
    horizon: pd.Timedelta | None = None,
    windows: int | None = None,
) -> Backtest:
    """Return a backtest with no test window, whose last validation window ends with these rows."""
    tested = planned(rows, fraction, None, horizon, windows or 1)
    return planned(rows, fraction, tested.end, tested.horizon, windows)


def end_of(times: pd.Series, unit: pd.Timedelta) -> pd.Timestamp:
    """Return the end of the day, hour, minute or second that holds the last of these times."""
    last: pd.Timestamp = times.max()
    return last.floor(unit) + unit


def _horizon(
    ends: pd.DataFrame, fraction: float, cutoff: pd.Timestamp | None, windows: int
) -> pd.Timedelta:
    times = ends["time"]
    first, last, cut = times.min(), times.max(), times.quantile(1 - fraction, "higher")
    for step in (7 * DAY, *UNITS.values()):
        end = cutoff or end_of(times, min(step, DAY))
        longest = (end - first) / (TRAINING_HORIZONS + windows + 1)
        n_steps = min(round((end - cut) / step), longest // step)
        horizon: pd.Timedelta = max(n_steps, 1) * step
        is_near = abs((times >= end - horizon).mean() / fraction - 1) <= SHARE_TOLERANCE
        is_finest = step <= DAY and (times == times.dt.floor(step)).all()
        if is_finest or (n_steps and (is_near or end - cut > longest)):
            break
    is_long = horizon > MONTH and fraction == HELD_OUT_FRACTION
    if is_long and ends["user"][times >= end - MONTH].nunique() >= USERS_IN_A_MONTH:
        horizon = MONTH
    # In a log that is stamped by the week or the month, each window must reach a stamp.
    previous = times.where(times < min(end - horizon, last)).max()
    if previous < end - 2 * horizon:
        gap = (last - previous).ceil(UNITS[unit_of(horizon)])
        return max(horizon, gap) if first < end - 2 * gap else horizon
    return horizon


def _windows(ends: pd.DataFrame, cutoff: pd.Timestamp, horizon: pd.Timedelta) -> int:
    """Add validation windows while they have few users, and half of the rows are left to train."""
    users, times, n_users = ends["user"], ends["time"], 0
    n_known = (times < cutoff).sum()
    for windows in range(1, MOST_DEFAULT_WINDOWS):
        start = cutoff - windows * horizon
        n_users += users[times.between(start, start + horizon, "left")].nunique()
        if n_users >= STEADY_USERS or 2 * (times < start - horizon).sum() < max(n_known, 1):
            return windows
    return MOST_DEFAULT_WINDOWS
