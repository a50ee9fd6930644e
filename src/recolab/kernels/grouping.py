"""Ordering rows by a key, several times faster than NumPy's stable sort."""

import numpy as np

from recolab.kernels.compilation import kernel
from recolab.types import Ints


@kernel()
def by_group(groups: Ints, n_groups: int) -> tuple[Ints, Ints]:
    """Return the stable order of the rows by group, and where each group starts (counting sort)."""
    starts = np.zeros(n_groups + 1, np.int64)
    for group in groups:
        starts[group + 1] += 1
    for group in range(n_groups):
        starts[group + 1] += starts[group]
    order, free = np.empty(len(groups), np.int64), starts.copy()
    for position, group in enumerate(groups):
        order[free[group]] = position
        free[group] += 1
    return order, starts
