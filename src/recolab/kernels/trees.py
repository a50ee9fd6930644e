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
        own = sums[first : first + len(places)]
        for tree in range(len(starts) - 1):
            root = np.int32(starts[tree])
            for row in range(len(own)):
                places[row] = root
            for node in range(starts[tree], starts[tree + 1]):
                values, limit = columns[features[node], first : first + len(own)], thresholds[node]
                here = np.int32(node)
                left, right = np.int32(children[node, 0] - here), np.int32(children[node, 1] - here)
                # NaN fails either comparison. A row that is at another node moves by 0.
                if missing_right[node]:
                    for row in range(len(own)):
                        move = left if values[row] <= limit else right
                        places[row] += -np.int32(places[row] == here) & move
                else:
                    for row in range(len(own)):
                        move = right if values[row] > limit else left
                        places[row] += -np.int32(places[row] == here) & move
            for row in range(len(own)):
                own[row] += leaves[np.uint32(~places[row])]
