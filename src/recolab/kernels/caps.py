"""Holding lists to a cap on the items that they take from one group, such as a brand."""

import numpy as np

from recolab.kernels.compilation import kernel
from recolab.types import Bools, Ints


@kernel()
def within_caps(offsets: Ints, items: Ints, groups: Ints, most: Ints) -> Bools:
    """Go down each list, and mark an item if none of its groups is full. -1 is no item or group."""
    kept = np.zeros(len(items), np.bool_)
    counts = np.zeros((len(most), groups.shape[1] + 1), np.int32)  # the last is for group -1
    for query in range(len(offsets) - 1):
        for place in range(offsets[query], offsets[query + 1]):
            item = items[place]
            fits = item >= 0
            for cap in range(len(most)):
                group = groups[cap, item]
                fits = fits and (group < 0 or counts[cap, group] < most[cap])
            kept[place] = fits
            for cap in range(len(most)):
                counts[cap, groups[cap, item]] += fits
        for place in range(offsets[query], offsets[query + 1]):
            for cap in range(len(most)):
                counts[cap, groups[cap, items[place]]] = 0
    return kept
