"""The matrix products that turn learned parameters into scores."""

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.simd import LANES, PARTS, dot, row
from recolab.types import Floats, Ints

Sparse = tuple[Ints, Ints, Floats]  # the offsets of the rows, their columns, and the values

PANEL = 2 * LANES  # items


@parallel_kernel()
def pair_scores(
    user_factors: Floats,
    user_bias: Floats,
    item_factors: Floats,
    item_bias: Floats,
    users: Ints,
    items: Ints,
) -> Floats:
    scores, width = np.empty(len(users), np.float32), user_factors.shape[1] // LANES
    for n in prange(len(scores)):
        user, item = np.uint32(users[n]), np.uint32(items[n])
        taste = dot(row(user_factors, user), row(item_factors, item), width)
        scores[n] = taste + user_bias[user] + item_bias[item]
    return scores


@parallel_kernel()
def block_scores(
    user_factors: Floats, user_bias: Floats, item_factors: Floats, item_bias: Floats
) -> Floats:
    """Score users x items. BLAS is not used, as its waiting threads slow the next kernel."""
    n_items = len(item_factors)
    scores = np.empty((len(user_factors), n_items), np.float32)
    for part in prange(PARTS):
        n_panels = -(-n_items // PANEL)
        panel = np.empty((item_factors.shape[1] + 1, PANEL), np.float32)
        for number in range(n_panels * part // PARTS, n_panels * (part + 1) // PARTS):
            _score_panel(
                user_factors, user_bias, item_factors, item_bias, number * PANEL, panel, scores
            )
    return scores


@kernel()
def _score_panel(
    p: Floats, b: Floats, q: Floats, c: Floats, first: int, panel: Floats, scores: Floats
) -> None:
    """Score tiles of four users by two vectors of items in registers, and then the edges."""
    size, end = q.shape[1], min(first + PANEL, len(q))
    tiled = len(p) // 4 * 4 if end - first == PANEL else 0
    for column in range(PANEL if tiled else 0):
        panel[size, column] = c[first + column]
        for a in range(size):
            panel[a, column] = q[first + column, a]
    for u in range(0, tiled, 4):
        left, right = row(panel, size)[0], row(panel, size)[1]
        l0, l1, l2, l3 = b[u] + left, b[u + 1] + left, b[u + 2] + left, b[u + 3] + left
        r0, r1, r2, r3 = b[u] + right, b[u + 1] + right, b[u + 2] + right, b[u + 3] + right
        for a in range(size):
            left, right = row(panel, a)[0], row(panel, a)[1]
            l0, r0 = l0 + p[u, a] * left, r0 + p[u, a] * right
            l1, r1 = l1 + p[u + 1, a] * left, r1 + p[u + 1, a] * right
            l2, r2 = l2 + p[u + 2, a] * left, r2 + p[u + 2, a] * right
            l3, r3 = l3 + p[u + 3, a] * left, r3 + p[u + 3, a] * right
        for below, (left, right) in enumerate(((l0, r0), (l1, r1), (l2, r2), (l3, r3))):
            target = row(scores, u + below)
            target[first // LANES], target[first // LANES + 1] = left, right
    for u in range(tiled, len(p)):
        for item in range(first, end):
            scores[u, item] = dot(row(p, u), row(q, item), size // LANES) + b[u] + c[item]


@parallel_kernel()
def sum_rows(queries: Sparse, table: Floats) -> Floats:
    """Multiply a sparse matrix by a dense one."""
    offsets, chosen, weights = queries
    sums = np.zeros((len(offsets) - 1, table.shape[1]), np.float32)
    for query in prange(len(sums)):
        for position in range(offsets[query], offsets[query + 1]):
            source, weight = chosen[position], weights[position]
            for column in range(table.shape[1]):
                sums[query, column] += weight * table[source, column]
    return sums


@parallel_kernel()
def sparse_product(left: Sparse, right: Sparse, n_columns: int) -> Floats:
    """Multiply two sparse matrices into a dense one."""
    (offsets, middles, weights), (starts, columns, values) = left, right
    product = np.zeros((len(offsets) - 1, n_columns), np.float32)
    for query in prange(len(product)):
        for position in range(offsets[query], offsets[query + 1]):
            middle, weight = middles[position], weights[position]
            for n in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
                product[query, np.uint32(columns[n])] += weight * values[n]
    return product


@kernel()
def residual_sums(matrix: Sparse, offsets_of_columns: Floats) -> Floats:
    """Sum each row's values, after subtracting from each value its column's offset."""
    starts, columns, values = matrix
    sums = np.empty(len(starts) - 1)
    for index in range(len(sums)):
        summed = 0.0
        for n in range(np.uint64(starts[index]), np.uint64(starts[index + 1])):
            summed += values[n] - offsets_of_columns[np.uint32(columns[n])]
        sums[index] = summed
    return sums
