"""Adding up boosted trees' outputs, for many rows at once.

Following one row down a tree mispredicts a branch at most nodes. Here every row visits every node,
which takes no branch and so runs on whole vectors. For small trees that is several times as fast.
"""

import numpy as np

from recolab.kernels.compilation import kernel
from recolab.types import Bools, Floats, Ints

ROWS_AT_ONCE = 512  # so that their features stay in the cache for all the trees


@kernel()
def add_leaves(
    columns: Floats,
    starts: Ints,
    features: Ints,
    thresholds: Floats,
    missing_right: Bools,
    children: Ints,
    leaves: Floats,
    places: Ints,
    sums: Floats,
) -> None:
    """Add to `sums` the leaf that each row reaches in each tree. `columns` is features x rows.

    Tree t has the nodes `starts[t]:starts[t + 1]`, each before its two `children`. A child c below
    0 is the leaf ~c. `places` is scratch, for the rows of one pass.
    """
    for first in range(0, len(sums), len(places)):
        start, count = np.uint64(first), np.uint64(min(len(places), len(sums) - first))
        for tree in range(len(starts) - 1):
            for row in range(count):
                places[row] = starts[tree]
            for node in range(starts[tree], starts[tree + 1]):
                feature, threshold, here = np.uint32(features[node]), thresholds[node], np.int32(node)
                left, right, gaps_right = children[node, 0], children[node, 1], missing_right[node]
                for row in range(count):
                    value, place = columns[feature, start + row], places[row]
                    goes_right = (value > threshold) | (gaps_right & (value != value))
                    child = right if goes_right else left
                    places[row] = child if place == here else place
            for row in range(count):
                sums[start + row] += leaves[np.uint32(~places[row])]
