"""Weighted sums of a few sparse rows, kept in a hash table, so the catalogue's size costs nothing.

A long row need not be read to its end. The heads of the rows, by value, give the candidates, and no
other item can score more than the values that come next (Fagin, Lotem and Naor 2003).
"""

import numpy as np
from numba import njit, prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.products import Sparse
from recolab.kernels.simd import PARTS
from recolab.kernels.top_k import Filters, Heaps, offer, position, sort_heap
from recolab.types import Floats, Ints

# The queries' weights for the rows, those rows, and values that each query adds to its sum.
Terms = tuple[Sparse, Sparse, Sparse]
# The score of an item that is in no sum, the items in that order, and the share that the rest add.
Base = tuple[Floats, Ints, np.float32]

SEARCH_STEPS = 12  # a binary search costs about as much as reading this many values
DEEPER = 4
ROUNDING = 1e-5


@parallel_kernel()
def best_sums(
    weights: Sparse,
    rows: Sparse,
    own: Sparse,
    ranked: Ints,
    base: Base,
    filters: Filters,
    most_work: int,
    best: Heaps,
) -> None:
    """Fill `best`, but leave the list empty for a query that would read over `most_work` values.

    `ranked` is empty, or holds each row's positions from the largest value down. The rows must then
    be sorted by item, and no weight or value may be negative.
    """
    n_queries = len(best[0])
    for part in prange(PARTS):
        for query in range(n_queries * part // PARTS, n_queries * (part + 1) // PARTS):
            _best_of(query, (weights, rows, own), ranked, base, filters, most_work, best)


@parallel_kernel()
def sums_at(
    weights: Sparse, rows: Sparse, own: Sparse, is_sorted: bool, offsets: Ints, items: Ints
) -> Floats:
    """Return each query's sums for `items[offsets[query]:offsets[query + 1]]`."""
    found, n_queries = np.empty(len(items), np.float32), len(offsets) - 1
    for part in prange(PARTS):
        for query in range(n_queries * part // PARTS, n_queries * (part + 1) // PARTS):
            keys = _table(offsets[query + 1] - offsets[query])
            for n in range(offsets[query], offsets[query + 1]):
                keys[_slot(keys, items[n])] = items[n]
            sums = _sums(query, (weights, rows, own), is_sorted, keys)
            for n in range(offsets[query], offsets[query + 1]):
                found[n] = sums[_slot(keys, items[n])]
    return found


@kernel()
def _best_of(
    query: int,
    terms: Terms,
    ranked: Ints,
    base: Base,
    filters: Filters,
    most_work: int,
    best: Heaps,
) -> None:
    (offsets, middles, weights), (starts, columns, values), (firsts, extras, _) = terms
    (scores, order, lift), items, bars = base, best[0][query], best[1][query]
    rows, own = range(offsets[query], offsets[query + 1]), extras[firsts[query] : firsts[query + 1]]
    depth = DEEPER * len(items) if len(ranked) else len(scores)
    while True:
        n_candidates, work, rest = len(own), 0, 0.0
        for n in rows:
            start, length = starts[middles[n]], starts[middles[n] + 1] - starts[middles[n]]
            n_candidates += min(length, depth)
            if length > depth:
                rest += weights[n] * values[start + ranked[start + depth]]
        for n in rows:
            work += min(starts[middles[n] + 1] - starts[middles[n]], SEARCH_STEPS * n_candidates)
        if work > most_work:
            return
        keys = _table(n_candidates)
        for item in own:
            keys[_slot(keys, item)] = item
        for n in rows:
            start, length = starts[middles[n]], starts[middles[n] + 1] - starts[middles[n]]
            for rank in range(min(length, depth)):
                item = columns[start + (ranked[start + rank] if length > depth else rank)]
                keys[_slot(keys, item)] = item
        sums = _sums(query, terms, len(ranked) > 0, keys)
        for slot, item in enumerate(keys):
            score = sums[slot] + lift * scores[max(item, 0)]
            if item >= 0 and score >= bars[0]:
                offer(best, query, item, score, filters)
        for item in order:
            if scores[item] < bars[0] or (scores[item] == bars[0] and item > items[0]):
                break
            if keys[_slot(keys, item)] < 0:
                offer(best, query, item, scores[item], filters)
        if not rest or bars[0] > (1 + ROUNDING) * (rest + scores[order[0]]):
            sort_heap(items, bars)
            return
        depth *= DEEPER
        for rank in range(len(items)):
            items[rank], bars[rank] = -1, -np.inf


@kernel()
def _sums(query: int, terms: Terms, is_sorted: bool, keys: Ints) -> Floats:
    """Return the sum of each item in the table, with its terms added in the order of the rows."""
    (offsets, middles, weights), (starts, columns, values), (firsts, extras, additions) = terms
    sums = np.zeros(len(keys), np.float32)  # what lands in a free slot is never read
    for n in range(offsets[query], offsets[query + 1]):
        start, end, weight = starts[middles[n]], starts[middles[n] + 1], weights[n]
        if is_sorted and 2 * (end - start) > SEARCH_STEPS * len(keys):
            for slot, item in enumerate(keys):
                at = position(columns, start, end, item) if item >= 0 else -1
                if at >= 0:
                    sums[slot] += weight * values[at]
        else:
            for at in range(start, end):
                sums[_slot(keys, columns[at])] += weight * values[at]
    for at in range(firsts[query], firsts[query + 1]):
        sums[_slot(keys, extras[at])] += additions[at]
    return sums


@kernel()
def _table(n_items: int) -> Ints:
    """Return an empty hash table that this many items leave at least half free."""
    size = 1
    while size <= 2 * n_items:
        size *= 2
    return np.full(size, -1, np.int32)


@njit(forceinline=True)
def _slot(keys: Ints, item: int) -> int:
    """Return the slot that holds the item, or else the free one in which it belongs."""
    mask = len(keys) - 1
    slot = item * 0x9E3779B1 >> 16 & mask
    while keys[slot] >= 0 and keys[slot] != item:
        slot = slot + 1 & mask
    return slot
