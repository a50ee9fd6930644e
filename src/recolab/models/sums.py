"""Scores that are sparse sums, such as those of counts and of neighbours.

    score   Σ over a query's rows of  its weight x the row's value for the item
            + the query's own value for the item  +  the item's base score

The same sums give whole rows of scores, the scores of pairs and the best items, to the last bit.
The last two take a time that follows the values that are read, and not the size of the catalogue.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.grouping import by_group
from recolab.kernels.products import sparse_product
from recolab.kernels.sparse_sums import Terms, best_sums, sums_at
from recolab.models.abilities import pairs_from_blocks
from recolab.models.base import C, Model
from recolab.models.queries import Queries
from recolab.models.search import Best, Search, is_small
from recolab.types import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A query that reads more values than this share of the items is quicker with a whole row.
HEAVY_SHARE = 0.1
TIE_BREAK = 1e-7
SHORTEST_RANKED = 1000  # unless some row is longer than this, all are read to their ends


@dataclass(frozen=True)
class SumTable:
    """The items' side of the sums: the rows, and each item's base score."""

    rows: Histories
    base: Floats
    is_sorted: bool = False  # whether each row's items are in rising order

    @classmethod
    def of_base(cls, base: Floats) -> "SumTable":
        return cls(Histories.empty(0, len(base)), base)

    @cached_property
    def order(self) -> Ints:
        return np.argsort(-self.base, kind="stable").astype(np.int32)

    @cached_property
    def ranked(self) -> Ints:
        """Return each row's positions from its largest value down, or none if they cannot help."""
        rows = self.rows
        is_long = rows.lengths.max(initial=0) > SHORTEST_RANKED
        if not (self.is_sorted and is_long and rows.ratings.min() >= 0):
            return np.empty(0, np.int32)
        # Floats that are not negative are in the order of their bits.
        keys = np.repeat(np.arange(rows.n_users) << 32, rows.lengths) - rows.ratings.view(np.int32)
        return (np.argsort(keys) - np.repeat(rows.offsets[:-1], rows.lengths)).astype(np.int32)


@dataclass(frozen=True)
class Sums:
    """The scores of a batch of queries."""

    table: SumTable
    weights: Histories  # each query's rows of the table, with their weights as `ratings`
    own: Histories | None = None
    own_is_final: bool = False  # there are no rows, and an own value replaces the base score

    @classmethod
    def of_base(cls, table: SumTable, n_queries: int) -> "Sums":
        return cls(table, Histories.empty(n_queries, 0))

    def dense(self, queries: Ints | None = None) -> Floats:
        """Return a score for every item, for all the queries or for these."""
        weights, own, base = self.weights, self._own, self.table.base
        if queries is not None:
            weights, own = weights.take(queries), own.take(queries)
        if not len(self.table.rows) and (self.own_is_final or not len(own)):
            scores = np.tile(base, (weights.n_users, 1))
            scores[own.users, own.items] = own.ratings
            return scores
        scores = sparse_product(weights.sparse, self.table.rows.sparse, len(base))
        np.add.at(scores, (own.users, own.items), own.ratings)
        scores += base
        return scores

    def at(self, queries: Ints, items: Ints) -> Floats:
        """Return the score of `items[n]` for query `queries[n]`."""
        order, offsets = by_group(np.array(queries, np.int32), self.weights.n_users)
        sums, base = np.empty(len(order), np.float32), self.table.base[items]
        sums[order] = sums_at(
            *self._terms, self.table.is_sorted, offsets, items[order].astype(np.int32)
        )
        return np.where(sums > 0, sums, base) if self.own_is_final else sums + base

    def by_row(self, items: Ints) -> Floats:
        """Return what each row of one query's weights (and own values) adds to these items."""
        offsets = np.arange((n_rows := len(self.weights)) + 1)
        own = replace(self.own, offsets=offsets) if self.own else None
        apart = Sums(self.table, replace(self.weights, offsets=offsets), own)
        listed = np.tile(items, n_rows).astype(np.int32)
        sums = sums_at(*apart._terms, self.table.is_sorted, offsets * len(items), listed)
        return sums.reshape(n_rows, len(items))

    def best(self, search: Search) -> Best:
        table, best = self.table, Best.empty(self.weights.n_users, search.k)
        if not search.is_small:
            lift = np.float32(not self.own_is_final)
            base = table.base, search.worth_visiting(table.order), lift
            ranked = table.ranked if (self.weights.ratings >= 0).all() else table.ranked[:0]
            if len(base[1]):
                most_work = int(HEAVY_SHARE * len(table.base))
                best_sums(*self._terms, ranked, base, search.filters, most_work, (*best,))
        return search.by_rows(self.dense, np.flatnonzero(best.items[:, 0] < 0), best)

    @property
    def _own(self) -> Histories:
        return self.own or Histories.empty(self.weights.n_users, len(self.table.base))

    @property
    def _terms(self) -> Terms:
        return self.weights.sparse, self.table.rows.sparse, self._own.sparse


class SumModel(Model[C]):
    """A model whose scores are `Sums`."""

    @abstractmethod
    def sums(self, queries: Queries) -> Sums:
        """Return the terms of these queries' scores."""

    def score(self, queries: Queries) -> Floats:
        return self.sums(queries).dense()

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if is_small(self.data.n_items):
            return pairs_from_blocks(self, queries, rows, items)
        return self.sums(queries).at(rows, items)

    def find_best(self, queries: Queries, search: Search) -> Best | None:
        return self.sums(queries).best(search)


def tie_breaks(n_users: Ints, data: Histories) -> Floats:
    """Return base scores that order the items by their users, and are too small to do more."""
    return (TIE_BREAK * n_users / data.n_users).astype(np.float32)


def rows_of(matrix: "csr_array") -> Histories:
    """Return SciPy's sparse matrix as the kernels take it, with each row sorted."""
    matrix.sort_indices()
    offsets, columns = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32)
    return Histories(offsets, columns, np.asarray(matrix.data, np.float32), matrix.shape[1])
