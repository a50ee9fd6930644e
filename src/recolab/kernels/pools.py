"""Products of sparse matrices, of which only each request's best items or its pool are wanted.

The kernels are plain loops over arrays that they are given, so they compile in a moment. They run
on one thread, as their caller gives each core a block of requests.
"""

import numpy as np

from recolab.kernels.compilation import kernel
from recolab.kernels.products import Sparse
from recolab.types import Floats, Ints

LAST_TIE = 2**31 - 1
SCANNED_POOLS = 16  # a sorted row of more than this many pools is bisected for each candidate


def best_of_product(
    left: Sparse, right: Sparse, n_columns: int, barred: tuple[Ints, Ints], k: int, by_column: bool
) -> tuple[Ints, Floats]:
    """Return the k best columns in each row of a product of positive values, and their sums.

    `barred` has the offsets and the columns that each row skips. A tie goes to the lower column if
    `by_column`, and otherwise to the one that was met first. The column -1 pads a list, with 0.
    """
    shape, sums = (len(left[0]) - 1, k), np.empty(n_columns, np.float32)
    keys, best = np.zeros(shape, np.int64), np.full(shape, -1, np.int32)
    scratch = np.zeros(n_columns, np.int32), np.empty(n_columns, np.int32)
    skipped = np.asarray(barred[0], np.int64), np.asarray(barred[1], np.int32)
    matrices = *_uniform(left), *_uniform(right), *skipped
    _select(*matrices, *scratch, sums, sums.view(np.int32), by_column, keys, best)
    order = np.arange(len(keys))[:, None], np.argsort(-keys, axis=1)
    return best[order], (keys[order] >> 32).astype(np.int32).view(np.float32)


def pool_products(
    left: Sparse, right: Sparse, n_columns: int, pools: Ints, is_sorted: bool = False
) -> Floats:
    """Multiply two sparse matrices, and keep only the columns of each row's pool.

    Each column of `left`'s values weighs it in another way, so the result is rows x pool x those
    ways. A cold item lies past `right`, and has no part in any sum. -1 pads a pool.
    """
    offsets, middles, shares = _uniform(left)
    shares = shares[:, None].copy() if shares.ndim == 1 else shares
    sums = np.zeros((*pools.shape, shares.shape[1]), np.float32)
    pools = np.where(pools < n_columns, pools, -1).astype(np.int32, "C")
    longest = SCANNED_POOLS * pools.shape[1] if is_sorted else len(right[1])
    places = np.zeros(n_columns + 1, np.int16)  # the last is for the padding
    _add_up(offsets, middles, shares, *_uniform(right), longest, pools, places, sums)
    return sums


def _uniform(matrix: Sparse) -> Sparse:
    """Any other types would be compiled again."""
    offsets, columns, values = map(np.ascontiguousarray, matrix, (np.int64, np.int32, np.float32))
    return offsets, columns, values


@kernel()
def _select(
    offsets: Ints,
    middles: Ints,
    weights: Floats,
    starts: Ints,
    columns: Ints,
    values: Floats,
    bars: Ints,
    barred: Ints,
    places: Ints,
    met: Ints,
    sums: Floats,
    bits: Ints,
    by_column: bool,
    keys: Ints,
    best: Ints,
) -> None:
    """Keep a heap of each row's largest keys. A key is a sum's `bits`, and then its tie-break."""
    k = keys.shape[1]
    for query in range(len(keys)):
        for n in range(bars[query], bars[query + 1]):
            places[barred[n]] = -1
        n_met = 0
        for position in range(offsets[query], offsets[query + 1]):
            middle, weight = middles[position], weights[position]
            for cell in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
                column = np.uint32(columns[cell])
                place = places[column]  # counted from 1
                if place == 0:
                    met[n_met], sums[n_met] = column, weight * values[cell]
                    n_met += 1
                    places[column] = n_met
                elif place > 0:
                    sums[np.uint32(place - 1)] += weight * values[cell]
        for n in range(bars[query], bars[query + 1]):
            places[barred[n]] = 0
        for n in range(n_met):
            places[met[n]] = 0
            key = np.int64(bits[n]) << 32 | LAST_TIE - (met[n] if by_column else n)
            if n_met <= k:
                keys[query, n], best[query, n] = key, met[n]
            elif key > keys[query, 0]:
                slot, child = 0, 1
                while child < k:
                    child += child + 1 < k and keys[query, child + 1] < keys[query, child]
                    if keys[query, child] > key:
                        break
                    keys[query, slot], best[query, slot] = keys[query, child], best[query, child]
                    slot, child = child, 2 * child + 1
                keys[query, slot], best[query, slot] = key, met[n]


@kernel()
def _add_up(
    offsets: Ints,
    middles: Ints,
    shares: Floats,
    starts: Ints,
    columns: Ints,
    values: Floats,
    longest: int,
    pools: Ints,
    places: Ints,
    sums: Floats,
) -> None:
    """Scan each row of the right matrix or, if it has more than `longest` cells, bisect it."""
    width, n_ways = pools.shape[1], shares.shape[1]
    for query in range(len(pools)):
        for place in range(width):
            places[pools[query, place]] = place + 1
        for position in range(offsets[query], offsets[query + 1]):
            if middles[position] >= len(starts) - 1:
                continue
            first, end = starts[middles[position]], starts[middles[position] + 1]
            if end - first <= longest:
                for n in range(np.uint64(first), np.uint64(end)):
                    found = places[np.uint32(columns[n])]
                    if found:
                        for way in range(n_ways):
                            sums[query, found - 1, way] += shares[position, way] * values[n]
                continue
            for place in range(width):
                low, size = first, end - first
                while size > 1:
                    low += size // 2 * (columns[low + size // 2] <= pools[query, place])
                    size -= size // 2
                if columns[low] == pools[query, place]:
                    for way in range(n_ways):
                        sums[query, place, way] += shares[position, way] * values[low]
        for place in range(width):
            places[pools[query, place]] = 0
