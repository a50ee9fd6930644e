"""Finding each row's most similar rows, and averaging over them.

Rows are users and columns items, or the other way round. Similarities are made for one row at a
time, from the rows that share a column with it, and only the best are kept.
"""

import math
from typing import Any

import numpy as np
from numba import njit, prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.products import Sparse
from recolab.kernels.simd import PARTS
from recolab.kernels.top_k import best_of_row
from recolab.types import Array, Floats, Ints

SCAN_SPEED = 8  # a vectorised scan scores this many rows in the time of one sparse visit
QUERIES_FOR_A_PART = 32  # at least, as a part starts by clearing a sum for every row

Rule = tuple[np.float32, bool, np.float32, np.float32]


@parallel_kernel()
def nearest(
    queries: Sparse,
    selves: Ints,
    columns: Sparse,
    norms: Floats,
    pearson: bool,
    shrinkage: np.float32,
    free_overlap: np.float32,
    k: int,
) -> tuple[Ints, Floats]:
    """Return each query's k most similar rows except itself, best first, padded with -1 and 0.

        similarity = Σ a b / (‖a‖ ‖b‖) x n / (n + shrinkage),  n = overlap - free_overlap

    Pearson takes the norms over the overlap, and cosine over the whole rows. Only a positive
    similarity makes a neighbour.
    """
    offsets, own_columns, own_values = queries
    n_queries, n_rows = len(selves), len(norms)
    found, similarities = np.empty((n_queries, k), np.int32), np.empty((n_queries, k), np.float32)
    n_parts = min(PARTS, n_queries // QUERIES_FOR_A_PART + 1)
    for part in prange(n_parts):
        # Two sums to a complex number, which takes one load and one store.
        sums, squares = np.zeros(n_rows, np.complex64), np.zeros(n_rows, np.complex64)
        met, scores = np.empty(n_rows, np.int32), np.empty((1, n_rows), np.float32)
        for query in range(n_queries * part // n_parts, n_queries * (part + 1) // n_parts):
            own = slice(offsets[query], offsets[query + 1])
            work, norm = _add_overlaps(
                own_columns[own], own_values[own], columns, pearson, sums, squares
            )
            if selves[query] >= 0:
                sums[selves[query]] = 0
            rule = (norm, pearson, shrinkage, free_overlap)
            scans = work * SCAN_SPEED >= n_rows
            if scans:
                count = _score_all(sums, squares, norms, rule, scores[0])
            else:
                count = _score_met(
                    own_columns[own], columns, sums, squares, norms, rule, scores[0], met
                )
            found[query] = -1
            if count:
                best_of_row(scores, 0, count, found[query, :count])
            for n in range(k):
                place = found[query, n]
                similarities[query, n] = scores[0, place] if place >= 0 else 0
                found[query, n] = place if scans or place < 0 else met[place]
    return found, similarities


@kernel()
def _add_overlaps(
    own: Ints, own_values: Floats, columns: Sparse, pearson: bool, sums: Array, squares: Array
) -> tuple[int, np.float32]:
    """Add (a b, 1) to `sums` and (a², b²) to `squares`. Return the count and the query's norm."""
    (starts, rows, values), work, square = columns, 0, 0.0
    for position, column in enumerate(own):
        a = own_values[position]
        work, square = work + starts[column + 1] - starts[column], square + a * a
        for n in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            other, b = np.uint32(rows[n]), values[n]
            sums[other] += complex(a * b, np.float32(1))
            if pearson:
                squares[other] += complex(a * a, b * b)
    return work, np.float32(math.sqrt(square))


@njit(forceinline=True, error_model="numpy")
def _similarity(sums: Any, squares: Any, other_norm: np.float32, rule: Rule) -> Any:
    norm, pearson, shrinkage, free_overlap = rule
    overlap = sums.imag - free_overlap
    lengths = math.sqrt(squares.real * squares.imag) if pearson else norm * other_norm
    value = sums.real * overlap / ((overlap + shrinkage) * lengths)
    return value if (overlap > 0) & (sums.real > 0) else np.float32(-np.inf)


@kernel()
def _score_all(sums: Array, squares: Array, norms: Floats, rule: Rule, scores: Floats) -> int:
    """Score every row, and clear the sums for the next query."""
    for other in range(len(norms)):
        own_squares = squares[other] if rule[1] else np.complex64(0)
        scores[other] = _similarity(sums[other], own_squares, norms[other], rule)
    sums[:] = 0
    if rule[1]:
        squares[:] = 0
    return len(norms)


@kernel()
def _score_met(
    own: Ints,
    columns: Sparse,
    sums: Array,
    squares: Array,
    norms: Floats,
    rule: Rule,
    scores: Floats,
    met: Ints,
) -> int:
    """Score and list only the rows that overlap the query, and clear their sums."""
    (starts, rows, _), count = columns, 0
    for column in own:
        for n in range(starts[column], starts[column + 1]):
            other = rows[n]
            if sums[other].imag:
                met[count] = other
                scores[count] = _similarity(sums[other], squares[other], norms[other], rule)
                count += 1
            sums[other] = squares[other] = 0
    return count


@parallel_kernel()
def weighted_averages(
    neighbours: Sparse,
    columns: Sparse,
    n_rows: int,
    offsets: Ints,
    anchors: Ints,
    k: int,
    damping: float,
) -> Floats:
    """Return Σ similarity x value / (Σ similarity + damping) over k neighbours that have a value.

    These are the nearest k. Column c is averaged for the rows `anchors[offsets[c]:offsets[c + 1]]`.
    """
    (firsts, others, similarities), (starts, rows, values) = neighbours, columns
    averages, n_columns = np.empty(len(anchors), np.float32), len(offsets) - 1
    for part in prange(PARTS):
        value_of, holder = np.zeros(n_rows, np.float32), np.full(n_rows, -1, np.int32)
        for column in range(n_columns * part // PARTS, n_columns * (part + 1) // PARTS):
            if offsets[column] == offsets[column + 1]:
                continue
            for n in range(starts[column], starts[column + 1]):
                value_of[rows[n]], holder[rows[n]] = values[n], column
            for pair in range(offsets[column], offsets[column + 1]):
                anchor, count, weighted, weight = anchors[pair], 0, 0.0, 0.0
                for at in range(np.uint64(firsts[anchor]), np.uint64(firsts[anchor + 1])):
                    other = np.uint32(others[at])
                    has_value = holder[other] == column  # a factor, since a branch is unpredictable
                    weighted += has_value * similarities[at] * value_of[other]
                    weight += has_value * similarities[at]
                    count += has_value
                    if count == k:
                        break
                averages[pair] = weighted / (weight + damping) if count else 0
    return averages
