"""Ordering rows by a key, several times faster than NumPy's stable sort."""

import numpy as np

from recolab.kernels.compilation import kernel
from recolab.types import Floats, Ints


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


@kernel()
def transpose(
    offsets: Ints, columns: Ints, values: Floats, width: int
) -> tuple[Ints, Ints, Floats]:
    """Return the offsets, columns and values of the transpose of a sparse matrix.

    Writing each cell straight to its place is twice as quick as sorting and then gathering.
    """
    starts = np.zeros(width + 1, np.int64)
    for column in columns:
        starts[column + 1] += 1
    for column in range(width):
        starts[column + 1] += starts[column]
    rows, moved = np.empty(len(columns), np.int32), np.empty(len(columns), np.float32)
    free = starts.copy()
    for row in range(len(offsets) - 1):
        for cell in range(offsets[row], offsets[row + 1]):
            place = free[columns[cell]]
            rows[place], moved[place] = row, values[cell]
            free[columns[cell]] = place + 1
    return starts, rows, moved
