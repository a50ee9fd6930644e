"""The ranker's features that need no model: the habits of a user, of an item, and of the pair.

Time is measured in steps, which are a user's orders or single events, and, where the log has dates,
also in horizons, so that one set of half-lives suits a log of hours and one of years.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recolab.data.durations import DAY
from recolab.data.histories import Histories
from recolab.data.training_data import TrainingData
from recolab.models.popular import user_counts
from recolab.types import Array, Floats, Ints

# Each feature by name: a table of requests x candidates, or a column for all of a request's.
Features = dict[str, Array]
PRIOR_ROWS = 2


class Pairs:
    """The distinct pairs of user and item in some histories, sorted."""

    def __init__(self, rows: Histories) -> None:
        self._width = rows.n_items + 1  # so that a list's padding of -1 is no other user's item
        codes = rows.users.astype(np.int64) * self._width + rows.items
        self._codes, self.of_rows = np.unique(codes, return_inverse=True)
        self.users, self.items = np.divmod(self._codes, self._width)

    def __len__(self) -> int:
        return len(self._codes)

    def find(self, lists: Ints) -> Ints:
        """Return the number of each pair of a user and an item of that user's list, or -1."""
        asked = np.arange(len(lists))[:, None] * self._width + lists
        places = np.searchsorted(self._codes, asked)
        return np.where(np.append(self._codes, -2)[places] == asked, places, -1)


@dataclass(frozen=True)
class Past:
    """Histories, with how long ago each row was."""

    data: TrainingData
    rows: Histories
    steps: Ints  # since each row, so the latest step has 0
    sizes: Ints  # of each row's step
    horizon: float | None  # in days, if the log has dates

    @cached_property
    def ages(self) -> Floats | None:
        """Return the horizons from each row to the end of training, or to a later event."""
        if self.horizon is None or self.rows.times is None:
            return None
        return _in_horizons(self.data.ages(self.rows), self.horizon)

    @cached_property
    def importance(self) -> Floats:
        return self.data.importance(self.rows)

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.rows)


def user_features(past: Past) -> Features:
    rows, n_users = past.rows, past.rows.n_users
    n_steps = _largest(rows.users, past.steps, n_users) + 1
    n_distinct = np.bincount(past.pairs.users, minlength=n_users)
    found = {
        "user: events": rows.lengths,
        "user: steps": n_steps,
        "user: events in a step": rows.lengths / n_steps,
        "user: repeat rate": 1 - n_distinct / np.maximum(rows.lengths, 1),
    }
    if (ages := past.ages) is not None:
        found["user: time since the last event"] = -_largest(rows.users, -ages, n_users)
        found["user: recent steps"] = np.bincount(rows.users, 0.7**ages / past.sizes, n_users)
    return {name: values[:, None] for name, values in found.items()}


def pair_features(past: Past, pools: Ints) -> Features:
    """Describe the user's own events with each candidate. An item that is new to them has NaN."""
    rows, n_pairs, users, of_rows = past.rows, len(past.pairs), past.pairs.users, past.pairs.of_rows
    counts, first = np.bincount(of_rows, minlength=n_pairs), _largest(of_rows, past.steps, n_pairs)
    n_steps = _largest(rows.users, past.steps, rows.n_users)[users] + 1
    recent = np.bincount(of_rows, 0.8**past.steps, n_pairs)
    found = {
        "pair: events": counts,
        "pair: share of steps": counts / n_steps,
        "pair: share of recent steps": recent * 0.2 / (1 - 0.8**n_steps),
        "pair: steps since the last": -_largest(of_rows, -past.steps, n_pairs),
        "pair: steps since the first": first,
        "pair: share of steps since the first": counts / (first + 1),
    }
    if rows.weights is not None:
        found["pair: quantity"] = np.bincount(of_rows, rows.weights, n_pairs) / counts
    if rows.events is not None:
        found["pair: strongest event"] = _largest(of_rows, past.importance, n_pairs)
    if (ages := past.ages) is not None:
        first, last = _largest(of_rows, ages, n_pairs), -_largest(of_rows, -ages, n_pairs)
        gaps = np.where(first > last, (first - last) / np.maximum(counts - 1, 1), np.nan)
        found |= {"pair: time since the first": first, "pair: time since the last": last}
        found |= {
            "pair: usual gap": gaps,
            "pair: time since the last, over the usual gap": last / gaps,
        }
        for n in (1, 4):
            found[f"pair: events, half-life {n}"] = np.bincount(of_rows, 0.5 ** (ages / n), n_pairs)
    places = past.pairs.find(pools)
    return {
        name: np.append(values, np.nan).astype(np.float32)[places] for name, values in found.items()
    }


def item_features(past: Past) -> Features:
    """Describe each item by the training rows. Popularity is a share, as logs grow."""
    data, items = past.data, past.rows.items
    n_users, counts = data.by_item.lengths, np.bincount(items, minlength=data.n_items)
    overall, lately = n_users / n_users.sum(), np.bincount(items, 0.5**past.steps, data.n_items)
    usual_recency = lately.sum() / len(items)
    found = {
        "item: popularity": overall,
        "item: popularity in users' last steps": lately / lately.sum(),
        "item: trend in users' last steps": _shrunk(lately, counts) / usual_recency,
        "item: repeat rate": _shrunk(counts - n_users, counts),
    }
    if past.horizon is None or data.times is None:
        return found
    shares = {}
    for n in (1 / 8, 1 / 2, 2):
        decayed = user_counts(data, n * past.horizon)
        found[f"item: popularity, half-life {n:g}"] = shares[n] = decayed / decayed.sum()
    ages = _in_horizons(data.last_time - data.times, past.horizon)
    least = overall.mean() / 10
    return found | {
        "item: short trend": (shares[1 / 8] + least) / (shares[1 / 2] + least),
        "item: long trend": (shares[1 / 2] + least) / (overall + least),
        # Past a few horizons, an age would only tell how long the log is.
        "item: age": np.minimum(_largest(items, ages, data.n_items), 3),
        "item: time since the last event": -_largest(items, -ages, data.n_items),
    }


def _in_horizons(durations: Array, horizon: float) -> Floats:
    return np.asarray(durations / DAY.to_timedelta64() / horizon)


def _shrunk(totals: Array, counts: Ints) -> Floats:
    """Return each total / count, drawn towards the overall ratio where the count is small."""
    return np.asarray((totals + PRIOR_ROWS * totals.sum() / counts.sum()) / (counts + PRIOR_ROWS))


def _largest(groups: Ints, values: Array, n_groups: int) -> Floats:
    """Return each group's largest value, or NaN if it has none."""
    largest = np.full(n_groups, -np.inf)
    np.maximum.at(largest, groups, values.astype(float))
    return np.where(largest > -np.inf, largest, np.nan)
