"""Bands of users by the length of their history, and of items by their popularity.

The bands come from the training rows alone, so every model of a task has the same ones.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from recolab.data.histories import Histories
from recolab.metrics.estimate import Estimate
from recolab.types import Array, Bools, Ints

THIRDS = (1 / 3, 2 / 3)


def by_history(trained: Ints, asking: Ints) -> dict[str, Bools]:
    """Users with no rows, and each third of the others. Both arrays count a user's rows."""
    return _bands(asking, np.quantile(trained[trained > 0], THIRDS, method="lower"), trained.max())


def by_popularity(trained: Ints, wanted: Ints) -> dict[str, Bools]:
    """Items with no users, and the tail, the middle and the head, which each have a third of the
    training pairs. Both arrays count an item's users.
    """
    return _bands(wanted, _popularity_cuts(trained), trained.max())


def head(audiences: Ints) -> Bools:
    """Which items are in the highest band."""
    lowest = min(_popularity_cuts(audiences)[-1] + 1, audiences.max())
    return np.asarray(audiences >= lowest)


def table(
    data: Histories, users: Ints, items: Ints, measure: Callable[[Bools], dict[str, Estimate]]
) -> pd.DataFrame:
    """The figures of each band of some held-out pairs, in which -1 is not in training."""
    audiences = data.by_item.lengths
    bands = {
        "history": by_history(data.lengths, np.append(data.lengths, 0)[users]),
        "popularity": by_popularity(audiences, np.append(audiences, 0)[items]),
    }
    measured = ((by, band, measure(rows)) for by in bands for band, rows in bands[by].items())
    return pd.DataFrame(
        {"by": by, "band": band, "users": len(next(iter(estimates.values())).users)}
        | {name: estimate.value for name, estimate in estimates.items()}
        for by, band, estimates in measured
    )


def _popularity_cuts(audiences: Ints) -> Array:
    return np.quantile(audiences, THIRDS, weights=audiences, method="inverted_cdf")


def _bands(counts: Ints, cuts: Array, most: int) -> dict[str, Bools]:
    bands, low = {}, 0
    for high in map(int, np.unique([0, *cuts, most])):
        if (members := (low <= counts) & (counts <= high)).any():
            bands[f"{low:,} to {high:,}" if low < high else f"{low:,}"] = members
        low = high + 1
    return bands
