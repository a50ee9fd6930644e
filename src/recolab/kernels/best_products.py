"""The largest inner products, exactly, from a scan that stops early (Teflioudi et al. 2015).

    pᵀq_i + c_i ≤ ‖p‖ ‖q_i‖ + c_i

The items come in an order in which that bound falls. A query stops once its k-th best score is
above the bound of all the rest, which in a catalogue with a long tail is soon.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numba.cpython.unsafe.numbers import trailing_zeros

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.simd import AHEAD, LANES, dot, lanes_above, prefetch, row, splat
from recolab.kernels.top_k import Filters, Heaps, offer, sort_heap
from recolab.types import Bools, Floats, Ints

# The items' vectors and biases, and the largest length and bias among each item and the later ones.
Table = tuple[Floats, Floats, Floats, Floats]

PANEL = 2 * LANES  # queries
TEAM = 8 * PANEL  # queries that share each stretch of items while it is in the cache
STRETCH = 256  # items between two looks at the bound
FEWEST_FOR_A_PANEL = 6
ROUNDING = 1e-5  # of a score, relative to its terms


@parallel_kernel()
def best_products(
    queries: Floats, table: Table, order: Ints, n_scanned: int, filters: Filters, best: Heaps
) -> Bools:
    """Fill `best`, which starts empty, from the first `n_scanned` items of `order`.

    Return which queries might find a better item among the rest.
    """
    unsettled = np.empty(len(queries), np.bool_)
    for team in prange(-(-len(queries) // TEAM)):
        _scan(queries, team * TEAM, table, order, n_scanned, filters, best, unsettled)
    return unsettled


@kernel()
def _scan(
    queries: Floats,
    first: int,
    table: Table,
    order: Ints,
    n_scanned: int,
    filters: Filters,
    best: Heaps,
    unsettled: Bools,
) -> None:
    vectors, bias, lengths, ceilings = table
    size, start, end = vectors.shape[1], 0, min(first + TEAM, len(queries))
    n_active = end - first
    active, reach = np.empty(n_active, np.int64), np.empty(n_active, np.float64)
    panel = np.empty((size + 2, PANEL), np.float32)
    for n in range(n_active):
        active[n], own = first + n, row(queries, first + n)
        reach[n] = (1 + ROUNDING) * dot(own, own, size // LANES) ** 0.5
    while n_active and start < len(order):
        length, ceiling, n_left = lengths[order[start]], ceilings[order[start]], 0
        for query in active[:n_active]:
            bound = reach[query - first] * length + ceiling + ROUNDING * abs(ceiling)
            active[n_left] = query
            n_left += bound > best[1][query, 0]
        n_active = n_left
        if start == n_scanned:
            break
        items = order[start : min(start + STRETCH, n_scanned)]
        for place in range(0, n_active, PANEL):
            group = active[place : min(place + PANEL, n_active)]
            if len(group) >= FEWEST_FOR_A_PANEL:
                _score_panel(queries, group, vectors, bias, items, panel, filters, best)
                continue
            for n, item in enumerate(items):
                prefetch(vectors, items[min(n + AHEAD, len(items) - 1)])
                for query in group:
                    score = dot(row(queries, query), row(vectors, item), size // LANES) + bias[item]
                    if score >= best[1][query, 0]:
                        offer(best, query, item, score, filters)
        start += len(items)
    for query in range(first, end):
        unsettled[query] = False
        sort_heap(best[0][query], best[1][query])
    for query in active[:n_active]:
        unsettled[query] = start < len(order)


@kernel()
def _score_panel(
    queries: Floats,
    group: Ints,
    q: Floats,
    c: Floats,
    items: Ints,
    panel: Floats,
    filters: Filters,
    best: Heaps,
) -> None:
    """Score tiles of four items by two vectors of queries in registers, and offer the high ones.

    The panel has a column for each query: its vector, the score to reach, and its latest score.
    """
    size, last = q.shape[1], len(items) - 1
    for lane in range(PANEL):
        query = group[min(lane, len(group) - 1)]
        for a in range(size):
            panel[a, lane] = queries[query, a]
        panel[size, lane] = best[1][query, 0]
    bars, scores = row(panel, size), row(panel, size + 1)
    for n in range(0, len(items), 4):
        i0, i1, i2, i3 = _four(items, n)
        for soon in _four(items, n + 4):
            prefetch(q, soon)
        l0, l1, l2, l3 = splat(c[i0]), splat(c[i1]), splat(c[i2]), splat(c[i3])
        r0, r1, r2, r3 = l0, l1, l2, l3
        for a in range(size):
            left, right = row(panel, a)[0], row(panel, a)[1]
            l0, r0 = l0 + q[i0, a] * left, r0 + q[i0, a] * right
            l1, r1 = l1 + q[i1, a] * left, r1 + q[i1, a] * right
            l2, r2 = l2 + q[i2, a] * left, r2 + q[i2, a] * right
            l3, r3 = l3 + q[i3, a] * left, r3 + q[i3, a] * right
        for below, (left, right) in enumerate(((l0, r0), (l1, r1), (l2, r2), (l3, r3))):
            lower = lanes_above(bars[0], left) | lanes_above(bars[1], right) << LANES
            lanes = ~lower & (1 << len(group)) - 1
            while lanes and n + below <= last:
                scores[0], scores[1] = left, right
                lane = trailing_zeros(lanes)  # type: ignore[call-arg]
                lanes &= lanes - 1
                offer(best, group[lane], items[n + below], panel[size + 1, lane], filters)
                panel[size, lane] = best[1][group[lane], 0]


@njit(forceinline=True)
def _four(items: Ints, n: int) -> Any:
    """Return four items from the n-th, and repeat the last where they run out."""
    last = len(items) - 1
    first, second = items[min(n, last)], items[min(n + 1, last)]
    third, fourth = items[min(n + 2, last)], items[min(n + 3, last)]
    return np.uint32(first), np.uint32(second), np.uint32(third), np.uint32(fourth)
