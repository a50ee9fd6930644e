"""The dense items x items matrix of EASE, before and after LAPACK inverts it."""

import numpy as np
from numba import prange

from recolab.kernels.compilation import parallel_kernel
from recolab.kernels.products import Sparse
from recolab.kernels.simd import PARTS
from recolab.types import Floats

BAND = 32  # rows mirrored at once, so that a column's cache lines are used whole


@parallel_kernel()
def co_occurrences(by_item: Sparse, by_user: Sparse) -> Floats:
    """Return the lower triangle of XᵀX, the co-occurrence counts. Users' items must be sorted."""
    (offsets, users, weights), (starts, items, values) = by_item, by_user
    n_items = len(offsets) - 1
    counts = np.empty((n_items, n_items), np.float32)
    for part in prange(PARTS):
        for item in range(part, n_items, PARTS):  # dealt out in turn, as later rows are longer
            own = counts[item]
            own[:] = 0
            for position in range(offsets[item], offsets[item + 1]):
                n, weight = np.uint64(starts[users[position]]), weights[position]
                while items[n] != item:
                    own[np.uint32(items[n])] += weight * values[n]
                    n += np.uint64(1)
                own[item] += weight * weight
    return counts


@parallel_kernel()
def inverse_to_weights(matrix: Floats) -> None:
    """Turn the lower triangle of P into all of -P_ij / P_jj with a zero diagonal, in place."""
    size = len(matrix)
    scales = np.empty(size, np.float32)
    for item in range(size):
        scales[item], matrix[item, item] = -1 / matrix[item, item], 0
    for part in prange(PARTS):
        for top in range(part * BAND, size, PARTS * BAND):
            for j in range(min(top + BAND, size)):
                for i in range(max(top, j + 1), min(top + BAND, size)):
                    matrix[i, j], matrix[j, i] = matrix[i, j] * scales[j], matrix[i, j] * scales[i]
