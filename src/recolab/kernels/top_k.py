"""Selecting the best items from a block of scores."""

from typing import Any

import numpy as np
from numba import njit, prange
from numba.cpython.unsafe.numbers import trailing_zeros

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.simd import LANES, lanes_above, row
from recolab.types import Bools, Floats, Ints

# Each query's barred items, sorted, with their offsets. Then a mask of the allowed items, or none.
Filters = tuple[Ints, Ints, Bools]
Heaps = tuple[Ints, Floats]  # each query's best items so far and their scores, the worst on top


@parallel_kernel()
def top_k(scores: Floats, offsets: Ints, seen: Ints, k: int) -> Ints:
    """Return each row's k best columns, except those in `seen[offsets[row]:offsets[row + 1]]`.

    The best comes first, the lower column wins a tie, and -1 pads a list that runs out. A score of
    -inf is never listed, and seen columns are overwritten with it.
    """
    lists = np.empty((len(scores), k), np.int32)
    for query in prange(len(scores)):
        for position in range(offsets[query], offsets[query + 1]):
            scores[query, seen[position]] = -np.inf
        best_of_row(scores, np.int64(query), scores.shape[1], lists[query])
    return lists


@kernel()
def best_of_row(scores: Floats, query: int | np.int64, n_columns: int, best: Ints) -> None:
    """Fill `best` from the first `n_columns` of one row, through a heap with the worst on top."""
    k = len(best)
    heap, values = best, np.empty(k, np.float32)
    for slot in range(k):
        heap[slot], values[slot] = -1, -np.inf
    vectors = row(scores, query)
    for start in range(0, n_columns, LANES):
        # Soon few scores clear the bar, and whole vectors are passed over.
        if start + LANES <= n_columns:
            lanes = lanes_above(vectors[start // LANES], values[0])
        else:
            lanes = (1 << n_columns - start) - 1
        while lanes:
            column = start + trailing_zeros(lanes)  # type: ignore[call-arg]
            lanes &= lanes - 1
            if scores[query, column] > values[0]:
                _sink(heap, values, k, column, scores[query, column])
    sort_heap(heap, values)


@kernel()
def offer(best: Heaps, query: int, item: int, score: np.float32, filters: Filters) -> None:
    """Put an item in a query's heap, if it beats the worst there and the filters let it in."""
    (items, scores), (offsets, barred, allowed) = best, filters
    if not _is_worse(scores[query, 0], items[query, 0], score, item):
        return
    if len(allowed) and not allowed[item]:
        return
    if position(barred, offsets[query], offsets[query + 1], item) < 0:
        _sink(items[query], scores[query], items.shape[1], item, score)


@kernel()
def sort_heap(heap: Ints, values: Floats) -> None:
    """Order a heap from the best to the worst."""
    for size in range(len(heap) - 1, 0, -1):
        worst, value = heap[0], values[0]
        _sink(heap, values, size, heap[size], values[size])
        heap[size], values[size] = worst, value


@njit(forceinline=True)
def position(items: Ints, start: int, end: int, item: int) -> int:
    """Return where the item is in the sorted `items[start:end]`, or -1."""
    size = end - start
    while size > 1:
        start += size // 2 * (items[start + size // 2] <= item)
        size -= size // 2
    return start if size and items[start] == item else -1


@njit(forceinline=True)
def _sink(heap: Ints, values: Floats, size: int, column: int, value: np.float32) -> None:
    """Put a column in the place of the heap's top, and let it sink to where it belongs."""
    slot = 0
    while 2 * slot + 1 < size:
        child, other = 2 * slot + 1, min(2 * slot + 2, size - 1)
        child += _is_worse(values[other], heap[other], values[child], heap[child])
        if not _is_worse(values[child], heap[child], value, column):
            break
        heap[slot], values[slot] = heap[child], values[child]
        slot = child
    heap[slot], values[slot] = column, value


@njit(forceinline=True)
def _is_worse(value: np.float32, column: int, other_value: np.float32, other_column: int) -> Any:
    return (value < other_value) | ((value == other_value) & (column > other_column))
