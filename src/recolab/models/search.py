"""Finding each query's best items without a score for every item of the catalogue.

A model's `find_best` gets a `Search`, which knows how long the lists are and what they may hold.

    inner products          return search.by_products(query_vectors, self.item_table)
    a shortlist, rescored   items = search.widened(200).by_products(vectors, self.item_table).items
                            return search.among(items, new_scores)

`sums.py` does the same for the models whose scores are sparse.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.best_products import Table, best_products
from recolab.kernels.products import block_scores, pair_scores
from recolab.kernels.simd import aligned
from recolab.kernels.top_k import Filters, top_k
from recolab.models.queries import BLOCK_CELLS
from recolab.types import Bools, Floats, Ints

# Up to this many items, whole rows of scores are as quick as a search, and need less compiling.
SMALL_CATALOGUE = 4096
# From this many queries, they share their passes over the items, and so can afford a deeper scan.
BATCH, BATCH_DEPTH = 32, 16
SPARE_CANDIDATES = 3  # asked of an index for each place in a list, as its scores are rounded


def is_small(n_items: int) -> bool:
    return n_items <= SMALL_CATALOGUE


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

    def first(self, kept: Bools, k: int) -> "Best":
        """Return the first k of each list's kept items."""
        places = np.arange(len(kept))[:, None], np.argsort(~kept, axis=1, kind="stable")[:, :k]
        items, scores, kept = self.items[places], self.scores[places], kept[places]
        return Best(np.where(kept, items, -1), np.where(kept, scores, -np.inf))


class Index(Protocol):
    """An approximate search among all but the first `n_exact` items of a table's `order`."""

    n_exact: int

    def search(self, queries: Floats, count: int) -> Ints:
        """Return `count` likely items for each query, padded with -1."""


class ItemTable:
    """The items' side of the score pᵀq_i + c_i. It must be made anew when the vectors change."""

    def __init__(self, vectors: Floats, bias: Floats | None = None) -> None:
        self.vectors = aligned(vectors)
        self.bias = np.zeros(len(vectors), np.float32) if bias is None else bias.astype(np.float32)
        self.index: Index | None = None

    def __len__(self) -> int:
        return len(self.bias)

    @cached_property
    def lengths(self) -> Floats:
        return np.asarray(np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors)))

    @cached_property
    def order(self) -> Ints:
        """Return the items by how high they could score, for a query as long as they are."""
        reach = self.lengths.mean() * self.lengths + self.bias
        return np.argsort(-reach, kind="stable").astype(np.int32)

    @cached_property
    def bounded(self) -> Table:
        """Return the table as the kernel takes it."""
        backwards, (lengths, ceilings) = self.order[::-1], np.empty((2, len(self)), np.float32)
        lengths[backwards] = np.maximum.accumulate(self.lengths[backwards])
        ceilings[backwards] = np.maximum.accumulate(self.bias[backwards])
        return self.vectors, self.bias, lengths, ceilings

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.lengths + self.bias).all())


@dataclass(frozen=True)
class Search:
    """What the lists of a batch of queries may hold, over the items that the model scores."""

    k: int
    barred: Histories  # each query's own items that it may not be given, in any order
    allowed: Bools | None = None  # a mask over the items, which all the queries share

    @property
    def is_small(self) -> bool:
        return is_small(self.barred.n_items)

    @cached_property
    def is_narrow(self) -> bool:
        """Say whether most items are ruled out, so that it pays to drop them before searching."""
        allowed = self.allowed
        return allowed is not None and 2 * int(np.count_nonzero(allowed)) < len(allowed)

    @cached_property
    def filters(self) -> Filters:
        items = (self._barred_cells % self.barred.n_items).astype(np.int32)
        allowed = np.empty(0, bool) if self.allowed is None else np.array(self.allowed)
        return self.barred.offsets, items, allowed

    def widened(self, k: int) -> "Search":
        """Return the same search for a shortlist of at least k items."""
        return replace(self, k=min(max(k, self.k), self.barred.n_items))

    def take(self, rows: Ints) -> "Search":
        return replace(self, barred=self.barred.take(rows))

    def worth_visiting(self, order: Ints) -> Ints:
        return order[self.filters[2][order]] if self.is_narrow else order

    def by_rows(self, score: Callable[[Ints], Floats], rows: Ints, best: Best) -> Best:
        """Fill these rows of `best` from whole rows of scores, which `score` gives for a few."""
        size = max(1, BLOCK_CELLS // self.barred.n_items)
        for start in range(0, len(rows), size):
            scores = score(block := rows[start : start + size])
            if self.allowed is not None:
                np.copyto(scores, -np.inf, where=~self.allowed)
            best.put(block, Best.of_rows(scores, self.barred.take(block), self.k))
        return best

    def by_products(self, vectors: Floats, table: ItemTable) -> Best:
        """Return the items whose inner product with each query's vector, plus bias, is largest.

        They are exact, unless the table has an index. Vectors that are not finite give no list.
        """
        queries, best = aligned(vectors), Best.empty(len(vectors), self.k)
        if not table.is_finite:
            return best
        if self.is_small:
            zeros = np.zeros(len(queries), np.float32)
            return self.by_rows(
                lambda rows: block_scores(queries[rows], zeros[rows], table.vectors, table.bias),
                np.arange(len(queries)),
                best,
            )
        if (index := table.index) is None or self.is_narrow:
            return self._scanned(queries, table, len(table))[0]
        depth = index.n_exact * (BATCH_DEPTH if len(queries) >= BATCH else 1)
        best, unsettled = self._scanned(queries, table, depth)
        if len(rows := np.flatnonzero(unsettled)):
            head = Best(best.items[rows], best.scores[rows])
            best.put(rows, self.take(rows)._completed(head, queries[rows], table, index))
        return best

    def _scanned(self, queries: Floats, table: ItemTable, depth: int) -> tuple[Best, Bools]:
        best, order = Best.empty(len(queries), self.k), self.worth_visiting(table.order)
        depth = min(depth, len(order))
        return best, best_products(queries, table.bounded, order, depth, self.filters, (*best,))

    def _completed(self, head: Best, queries: Floats, table: ItemTable, index: Index) -> Best:
        """Add what the index finds. If the filters leave too little of that, scan to the end."""
        count = SPARE_CANDIDATES * self.k + int(np.quantile(self.barred.lengths, 0.9))
        items = index.search(queries, min(count, len(table)))
        is_starved = self.permits(items).sum(axis=1) < self.k
        owners = np.arange(len(items), dtype=np.int32).repeat(items.shape[1])
        zeros, found = np.zeros(len(queries), np.float32), np.maximum(items, 0).ravel()
        scores = pair_scores(queries, zeros, table.vectors, table.bias, owners, found)
        items[np.isin(self._cells(items), self._cells(head.items)[head.items >= 0])] = -1
        best = self.among(
            np.hstack([head.items, items]), np.hstack([head.scores, scores.reshape(items.shape)])
        )
        if len(rows := np.flatnonzero(is_starved)):
            best.put(rows, self.take(rows)._scanned(queries[rows], table, len(table))[0])
        return best

    def permits(self, items: Ints) -> Bools:
        """Mark the entries of each query's own row of `items` that its list may hold."""
        cells, barred = self._cells(items), np.append(self._barred_cells, np.iinfo(np.int64).max)
        able: Bools = (items >= 0) & (barred[np.searchsorted(barred, cells)] != cells)
        return able if self.allowed is None else able & self.allowed[items]

    def among(self, items: Ints, scores: Floats) -> Best:
        """Return the best of each query's own row of distinct `items`, in which -1 is a gap."""
        scores = np.where(self.permits(items), scores, -np.inf).astype(np.float32)
        if missing := max(self.k - items.shape[1], 0):
            items = np.pad(items, ((0, 0), (0, missing)))
            scores = np.pad(scores, ((0, 0), (0, missing)), constant_values=-np.inf)
        order = np.lexsort((items, -scores))[:, : self.k]
        items, scores = np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)
        return Best(np.where(scores > -np.inf, items, -1).astype(np.int32), scores)

    def _cells(self, items: Ints) -> Ints:
        return np.arange(len(items))[:, None] * self.barred.n_items + items

    @cached_property
    def _barred_cells(self) -> Ints:
        return np.sort(self.barred.users.astype(np.int64) * self.barred.n_items + self.barred.items)
