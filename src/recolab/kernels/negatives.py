"""Negative sampling: drawing items that a user has not seen."""

import numpy as np
from numba import prange

from recolab.kernels.compilation import parallel_kernel
from recolab.types import Floats, Ints


@parallel_kernel()
def unseen_items(offsets: Ints, seen: Ints, n_items: int, users: Ints, draws: Floats) -> Ints:
    """Turn each uniform draw in [0, 1) into an item outside its user's sorted, distinct `seen`.

    Nothing is rejected and redrawn, so a user who has seen every item simply gets -1.
    """
    items = np.empty(draws.shape, np.int32)
    for row in prange(len(users)):
        first = offsets[users[row]]
        n_seen = offsets[users[row] + 1] - first
        for column in range(draws.shape[1]):
            rank = int(draws[row, column] * (n_items - n_seen))
            # seen[first + j] - j unseen items lie below the jth seen one. Count the seen ones below
            # the chosen item by binary search, without a branch, which would be mispredicted.
            below, span = 0, n_seen
            while span:
                middle = below + (span - 1) // 2
                below += (seen[first + middle] - middle <= rank) * ((span + 1) // 2)
                span //= 2
            items[row, column] = rank + below if n_seen < n_items else -1
    return items
