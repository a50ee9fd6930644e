"""Bands of users by the length of their history, and of items by their popularity.

The bands come from the training rows alone, so every model of a task has the same ones.
"""

import numpy as np

from recolab.vocabulary import Array, Bools, Ints

THIRDS = (1 / 3, 2 / 3)


def by_history(trained: Ints, asking: Ints) -> dict[str, Bools]:
    """Users with no rows, and each third of the others. Both arrays count a user's rows."""
    return _bands(asking, np.quantile(trained, THIRDS, method="lower"), trained.max())


def by_popularity(trained: Ints, wanted: Ints) -> dict[str, Bools]:
    """Items with no users, and the tail, the middle and the head, which each have a third of the
    training pairs. Both arrays count an item's users.
    """
    cuts = np.quantile(trained, THIRDS, weights=trained, method="inverted_cdf")
    return _bands(wanted, cuts, trained.max())


def _bands(counts: Ints, cuts: Array, most: int) -> dict[str, Bools]:
    bands, low = {}, 0
    for high in map(int, np.unique([0, *cuts, most])):
        if (members := (low <= counts) & (counts <= high)).any():
            bands[f"{low:,} to {high:,}" if low < high else f"{low:,}"] = members
        low = high + 1
    return bands
