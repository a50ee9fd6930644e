"""Finding and describing each request's pool of candidates. Every list is padded with -1."""

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.products import Sparse
from recolab.kernels.top_k import best_of_row
from recolab.types import Floats, Ints

RUNS = 8  # of requests. Each run has scratch arrays with a place for every item or user


@parallel_kernel()
def fused(lists: Ints, votes: Floats, n_items: int, size: int) -> tuple[Ints, Floats]:
    """Return each row's `size` items with the most votes, and their votes.

    The item `lists[row, n]` gets `votes[n]`, which is above 0, each time that it is listed.
    """
    pools, totals = np.empty((len(lists), size), np.int32), np.zeros((len(lists), size), np.float32)
    for run in prange(RUNS):
        places = np.full(n_items, -1, np.int32)
        met, sums = np.empty(len(votes), np.int32), np.empty((1, len(votes)), np.float32)
        for query in range(np.int64(run), len(lists), RUNS):
            n_met = 0
            for n, item in enumerate(lists[query]):
                if item < 0:
                    continue
                if places[item] < 0:
                    places[item], met[n_met], sums[0, n_met] = n_met, item, 0
                    n_met += 1
                sums[0, places[item]] += votes[n]
            best_of_row(sums, 0, n_met, pools[query])
            for rank in range(min(size, n_met)):
                place = pools[query, rank]
                pools[query, rank], totals[query, rank] = met[place], sums[0, place]
            for item in met[:n_met]:
                places[item] = -1
    return pools, totals


@parallel_kernel()
def pool_products(offsets: Ints, rows: Ints, shares: Floats, graph: Sparse, pools: Ints) -> Floats:
    """Multiply sparse requests by a square sparse graph, and keep only the pools' columns.

    Request q has the items `rows[offsets[q]:offsets[q + 1]]`. Each column of `shares` weighs them
    in another way, so the result is requests x pool x those columns.
    """
    sums = np.zeros((len(pools), pools.shape[1], shares.shape[1]), np.float32)
    for run in prange(RUNS):
        places = np.full(len(graph[0]) - 1, -1, np.int32)
        for query in range(np.int64(run), len(pools), RUNS):
            first, end = offsets[query], offsets[query + 1]
            _add_up(rows[first:end], shares[first:end], graph, pools[query], places, sums[query])
    return sums


@kernel()
def _add_up(
    items: Ints, shares: Floats, graph: Sparse, pool: Ints, places: Ints, sums: Floats
) -> None:
    """Fill in one request's sums. A cold item lies past the graph, and has no neighbours."""
    starts, others, weights = graph
    for place, item in enumerate(pool):
        if 0 <= item < len(places):
            places[item] = place
    for row, item in enumerate(items):
        if item >= len(places):
            continue
        for n in range(starts[item], starts[item + 1]):
            place = places[others[n]]
            if place >= 0:
                for way in range(shares.shape[1]):
                    sums[place, way] += shares[row, way] * weights[n]
    for item in pool:
        if 0 <= item < len(places):
            places[item] = -1


@parallel_kernel()
def nearest_users(
    queries: Sparse, audiences: Sparse, askers: Ints, n_users: int, k: int, widest: int
) -> tuple[Ints, Floats]:
    """Return each request's k most alike users, other than its own, and their likeness.

    Likeness is the product of the two sparse matrices, over the first `widest` users of each item.
    """
    (offsets, items, shares), (starts, users, weights) = queries, audiences
    found, likeness = np.empty((len(askers), k), np.int32), np.zeros((len(askers), k), np.float32)
    for run in prange(RUNS):
        places = np.zeros(n_users, np.int32)  # counted from 1
        met, sums = np.empty(n_users, np.int32), np.empty((1, n_users), np.float32)
        for query in range(np.int64(run), len(askers), RUNS):
            n_met = 0
            for row in range(offsets[query], offsets[query + 1]):
                first = starts[items[row]]
                for n in range(first, min(starts[items[row] + 1], first + widest)):
                    if users[n] == askers[query]:
                        continue
                    if places[users[n]] == 0:
                        met[n_met], sums[0, n_met] = users[n], 0
                        n_met += 1
                        places[users[n]] = n_met
                    sums[0, places[users[n]] - 1] += shares[row] * weights[n]
            best_of_row(sums, 0, n_met, found[query])
            for rank in range(min(k, n_met)):
                place = found[query, rank]
                found[query, rank], likeness[query, rank] = met[place], sums[0, place]
            for user in met[:n_met]:
                places[user] = 0
    return found, likeness
