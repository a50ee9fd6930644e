"""Finding each query's best items without a score for every item of the catalogue.

A model's `find_best` gets a `Search`, which knows how long the lists are and what they may hold.

    inner products          return search.by_products(query_vectors, self.item_table)
    a shortlist, rescored   items = search.widened(200).by_products(vectors, self.item_table).items
                            return search.among(items, new_scores)
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.products import block_scores
from recolab.kernels.simd import padded
from recolab.kernels.top_k import top_k
from recolab.models.queries import BLOCK_CELLS
from recolab.types import Bools, Floats, Ints


class Best(NamedTuple):
    """Queries x k, the best first. Item -1, with the score -inf, pads a list that runs out."""

    items: Ints
    scores: Floats

    @classmethod
    def empty(cls, n_queries: int, k: int) -> "Best":
        shape = n_queries, k
        return cls(np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32))

    @classmethod
    def of_rows(cls, scores: Floats, barred: Histories, k: int) -> "Best":
        """Select from a whole row of scores for each query. The barred ones are overwritten."""
        items = top_k(scores, barred.offsets, barred.items, k)
        return cls(items, np.where(items < 0, -np.inf, np.take_along_axis(scores, items, axis=1)))

    def put(self, rows: Ints, found: "Best") -> None:
        self.items[rows], self.scores[rows] = found


class ItemTable:
    """The items' side of the score pᵀq_i + c_i. It must be made anew when the vectors change."""

    def __init__(self, vectors: Floats, bias: Floats | None = None) -> None:
        self.vectors = padded(vectors)
        self.bias = np.zeros(len(vectors), np.float32) if bias is None else bias.astype(np.float32)


@dataclass(frozen=True)
class Search:
    """What the lists of a batch of queries may hold, over the items that the model scores."""

    k: int
    barred: Histories  # each query's own items that it may not be given, in any order
    allowed: Bools | None = None  # a mask over the items, which all the queries share

    def widened(self, k: int) -> "Search":
        """Return the same search for a shortlist of at least k items."""
        return replace(self, k=min(max(k, self.k), self.barred.n_items))

    def by_products(self, vectors: Floats, table: ItemTable) -> Best:
        """Return the items whose inner product with each query's vector, plus bias, is largest."""
        best = Best.empty(len(vectors), self.k)
        size = max(1, 4 * BLOCK_CELLS // len(table.bias))
        for start in range(0, len(vectors), size):
            rows = np.arange(start, min(start + size, len(vectors)))
            zeros, barred = np.zeros(len(rows), np.float32), self.barred.take(rows)
            scores = block_scores(padded(vectors[rows]), zeros, table.vectors, table.bias)
            if self.allowed is not None:
                scores[:, ~self.allowed] = -np.inf
            best.put(rows, Best.of_rows(scores, barred, self.k))
        return best

    def permits(self, items: Ints) -> Bools:
        """Mark the entries of each query's own row of `items` that its list may hold."""
        barred, width = self.barred, np.int64(self.barred.n_items)
        cells = np.arange(len(items))[:, None] * width + items
        able: Bools = (items >= 0) & ~np.isin(cells, barred.users * width + barred.items)
        return able if self.allowed is None else able & self.allowed[items]

    def among(self, items: Ints, scores: Floats) -> Best:
        """Return the best of each query's own row of distinct `items`, in which -1 is a gap."""
        scores = np.where(self.permits(items), scores, -np.inf).astype(np.float32)
        if missing := max(self.k - items.shape[1], 0):
            items = np.pad(items, ((0, 0), (0, missing)))
            scores = np.pad(scores, ((0, 0), (0, missing)), constant_values=-np.inf)
        order = np.lexsort((items, -scores))[:, : self.k]
        items, scores = (np.take_along_axis(each, order, axis=1) for each in (items, scores))
        return Best(np.where(scores > -np.inf, items, -1).astype(np.int32), scores)
