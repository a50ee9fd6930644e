"""Metrics on subsets of the held-out rows: by band, and with a group of items left out.

Users are banded by the length of their history, and items by their popularity. The bands come from
the training rows alone, so every model of a task has the same ones.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data.ids import IdMap, row_counts
from recolab.data.selection import duplicated_pairs
from recolab.metrics.estimate import Estimate
from recolab.types import Array, Bools, Ints

THIRDS = (1 / 3, 2 / 3)
MOST_GROUPS = 50


class Counts:
    """Each user's number of training rows, and each item's popularity: its number of users."""

    def __init__(self, rows: pd.DataFrame) -> None:
        by_user, by_item = row_counts(rows["user"]), row_counts(rows["item"])
        repeats = row_counts(rows["item"][duplicated_pairs(rows)])
        self.users, self.by_user = IdMap(by_user.index), by_user.to_numpy(np.int64)
        self.items = IdMap(by_item.index)
        self.by_item = (by_item - repeats.reindex(by_item.index, fill_value=0)).to_numpy(np.int64)
        # The tail, the middle and the head each have a third of the training pairs.
        self.cuts = np.quantile(self.by_item, THIRDS, weights=self.by_item, method="inverted_cdf")

    def lengths(self, users: pd.Series) -> Ints:
        return np.append(self.by_user, 0)[self.users.find(users)]

    def popularity(self, items: pd.Series) -> Ints:
        return np.append(self.by_item, 0)[self.items.find(items)]

    def head_share(self, popularity: Ints) -> float:
        """Return the share of these items, given by popularity, that are in the top band."""
        lowest = min(self.cuts[-1] + 1, self.by_item.max())
        return float((popularity >= lowest).sum() / max(len(popularity), 1))


def table(
    counts: Counts,
    rows: pd.DataFrame,
    measure: Callable[[Bools], dict[str, Estimate]],
    asked_by_items: bool = False,
) -> pd.DataFrame:
    """Return the metrics in each band of the held-out rows. Cold users and items are band 0.

    Where an item asks in the place of a user, its history is its number of users.
    """
    every = counts.by_item if asked_by_items else counts.by_user
    lengths = (counts.popularity if asked_by_items else counts.lengths)(rows["user"])
    bands = {
        "history": _bands(lengths, np.quantile(every, THIRDS, method="lower"), every.max()),
        "popularity": _bands(counts.popularity(rows["item"]), counts.cuts, counts.by_item.max()),
    }
    measured = ((by, band, measure(own)) for by in bands for band, own in bands[by].items())
    return pd.DataFrame(
        {"by": by, "band": band, "users": len(next(iter(estimates.values())).users)}
        | {name: estimate.value for name, estimate in estimates.items()}
        for by, band, estimates in measured
    )


def _bands(counts: Ints, cuts: Array, most: int) -> dict[str, Bools]:
    bands, low = {}, 0
    for high in map(int, np.unique([0, *cuts, most])):
        if (members := (low <= counts) & (counts <= high)).any():
            bands[f"{low:,} to {high:,}" if low < high else f"{low:,}"] = members
        low = high + 1
    return bands


def item_groups(items: pd.Series) -> Ints:
    """Return each row's item group. It depends only on the ids, so all models share it."""
    return IdMap.of(items)[1] % MOST_GROUPS


def with_item_effects(
    estimates: dict[str, Estimate], groups: Ints, without: Callable[[int], dict[str, Estimate]]
) -> dict[str, Estimate]:
    """Add each group's effect. `without(group)` gives the estimates with that group left out.

    A few bestsellers among the cold items move every user's score together, which resampling users
    cannot show. So each group of items is left out in turn: the delete-a-group jackknife.
    """
    if (n_groups := int(groups.max()) + 1) < 2:
        return estimates
    figures = pd.DataFrame(
        {name: estimate.value for name, estimate in without(group).items()}
        for group in range(n_groups)
    )
    effects = ((n_groups - 1) * (figures.mean() - figures)).fillna(0)
    return {
        name: replace(estimate, item_effects=tuple(effects[name]))
        for name, estimate in estimates.items()
    }


def closed_up(lists: Ints, removed: Bools) -> Ints:
    """Remove entries from each list, move the later ones up, and pad the end with -1."""
    order = np.argsort(removed, axis=1, kind="stable")
    return np.take_along_axis(np.where(removed, -1, lists), order, axis=1)
