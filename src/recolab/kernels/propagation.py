"""A sparse matrix times a thin dense one, in which each lane of a vector belongs to one query."""

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.products import Sparse
from recolab.kernels.simd import PARTS, row, splat
from recolab.types import Floats


@parallel_kernel()
def propagate(matrix: Sparse, source: Floats, target: Floats) -> None:
    """Set `target` to `matrix` times `source`. Both tables are one vector wide."""
    for part in prange(PARTS):
        first, end = len(target) * part // PARTS, len(target) * (part + 1) // PARTS
        _propagate_rows(matrix, source, target, first, end)


@kernel()
def _propagate_rows(matrix: Sparse, source: Floats, target: Floats, first: int, end: int) -> None:
    starts, columns, values = matrix
    for index in range(first, end):
        summed = splat(0)
        for n in range(np.uint64(starts[index]), np.uint64(starts[index + 1])):
            summed += values[n] * row(source, np.uint32(columns[n]))[0]
        row(target, index)[0] = summed
