"""Bands of users by the length of their history, and of items by their popularity.

The bands come from the training rows alone, so every model of a task has the same ones.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from recolab.data.histories import Histories
from recolab.data.ids import IdMap
from recolab.metrics.estimate import Estimate
from recolab.types import Array, Bools, Ints

THIRDS = (1 / 3, 2 / 3)


class Counts:
    """Each user's number of training rows, and each item's audience: its number of users."""

    def __init__(self, rows: pd.DataFrame) -> None:
        (self.users, users), (self.items, items) = IdMap.of(rows["user"]), IdMap.of(rows["item"])
        data = Histories.group(users, items, np.zeros(len(rows)), len(self.users), len(self.items))
        self.by_user, self.by_item = data.lengths, data.by_item.lengths
        # The tail, the middle and the head each have a third of the training pairs.
        self.cuts = np.quantile(self.by_item, THIRDS, weights=self.by_item, method="inverted_cdf")

    def lengths(self, users: pd.Series) -> Ints:
        return np.append(self.by_user, 0)[self.users.find(users)]

    def audiences(self, items: pd.Series) -> Ints:
        return np.append(self.by_item, 0)[self.items.find(items)]

    def head_share(self, audiences: Ints) -> float:
        """Return the share of these audiences that are in the most popular band."""
        lowest = min(self.cuts[-1] + 1, self.by_item.max())
        return float((audiences >= lowest).sum() / max(len(audiences), 1))


def table(
    counts: Counts, rows: pd.DataFrame, measure: Callable[[Bools], dict[str, Estimate]]
) -> pd.DataFrame:
    """Return the metrics in each band of the held-out rows. Cold users and items are band 0."""
    thirds = np.quantile(counts.by_user, THIRDS, method="lower")
    bands = {
        "history": _bands(counts.lengths(rows["user"]), thirds, counts.by_user.max()),
        "popularity": _bands(counts.audiences(rows["item"]), counts.cuts, counts.by_item.max()),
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
