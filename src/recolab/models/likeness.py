"""Sums of cosines between items' descriptions, without a matrix of items x items."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from recolab.data.histories import Histories
from recolab.kernels.products import sparse_product
from recolab.models.search import ItemTable
from recolab.models.sums import Sums, SumTable, rows_of
from recolab.types import Floats, Ints

FEWEST_PROBES, MOST_PROBES, PROBES_AT_ONCE = 64, 1024, 64
PROBING_WORK = 2e9  # non-zeros x probes: a few seconds
WHITENING_FLOOR = 0.5  # of the mean variance, so that directions with only noise stay small


@dataclass(frozen=True)
class TermSpace:
    """Items as TF-IDF vectors of length 1. The first `n_trained` give the document frequencies."""

    rows: csr_array
    n_trained: int

    @classmethod
    def of(cls, columns: list[csr_array], n_trained: int) -> "TermSpace":
        rows = csr_array(hstack([_compact(counts) for counts in columns], format="csr"))
        having = np.bincount(rows.indices[: rows.indptr[n_trained]], minlength=rows.shape[1])
        rarity = np.log((1 + n_trained) / (1 + having)).astype(np.float32)
        rows.data = (1 + np.log(rows.data)) * rarity[rows.indices]
        rows.eliminate_zeros()
        lengths = np.sqrt(rows.power(2).sum(axis=1))
        return cls(csr_array(diags_array(1 / np.maximum(lengths, 1e-9)) @ rows), n_trained)

    def sums(self, histories: csr_array) -> Floats:
        """Return each history's summed cosines to every item."""
        profiles = self.profiles(histories)
        return sparse_product(profiles.sparse, self.by_term.sparse, self.rows.shape[0])

    def profiles(self, histories: csr_array) -> Histories:
        """Return each history's summed terms."""
        return rows_of(histories @ self.rows)

    def squares(self) -> Floats:
        """Return each item's summed squared cosines to the trained items.

        On a large catalogue it is an estimate: for random signs s, (Σ_i s_i cos_ij)² has that mean.
        """
        n, trained = self.n_trained, self.rows[: self.n_trained]
        count = int(np.clip(PROBING_WORK / max(trained.nnz, 1), FEWEST_PROBES, MOST_PROBES))
        rng, total = np.random.default_rng(0), np.zeros(self.rows.shape[0], np.float32)
        starts = range(0, min(n, count), PROBES_AT_ONCE)
        for start in starts:
            if n <= count:
                probes: Floats = np.eye(n, PROBES_AT_ONCE, -start, np.float32)
            else:
                signs = 2 * rng.integers(2, size=(n, PROBES_AT_ONCE), dtype=np.int8) - 1
                probes = signs / np.float32((len(starts) * PROBES_AT_ONCE) ** 0.5)
            sums = self.rows @ (trained.T @ probes)
            total += np.vecdot(sums, sums)
        return total

    @cached_property
    def by_term(self) -> Histories:
        return rows_of(self.rows.T.tocsr())


@dataclass(frozen=True)
class VectorSpace:
    """Items as supplied vectors, centred and of length 1.

    Whitening does for an embedding what IDF does for words: a few broad directions no longer
    drown the many that tell alike items apart. Where those hold only noise, it does harm.
    """

    rows: Floats
    n_trained: int

    @classmethod
    def of(cls, vectors: Floats, n_trained: int, whitened: bool) -> "VectorSpace":
        if not whitened:
            return cls(_unit(vectors), n_trained)
        trained = _unit(vectors[:n_trained])
        variances, axes = np.linalg.eigh(trained.T @ trained)
        scales = (variances + WHITENING_FLOOR * (variances.mean() or 1)) ** -0.5
        return cls(_unit(vectors @ (axes * scales)), n_trained)

    def sums(self, histories: csr_array) -> Floats:
        """Return each history's summed cosines to every item."""
        return np.asarray((histories @ self.rows) @ self.rows.T)

    def squares(self) -> Floats:
        """Return each item's summed squared cosines to the trained items."""
        trained = self.rows[: self.n_trained]
        return np.asarray(np.vecdot(self.rows @ (trained.T @ trained), self.rows))


@dataclass(frozen=True)
class Likeness:
    """Cosines in several spaces. An item takes the mean over the spaces that describe it."""

    spaces: list[TermSpace | VectorSpace]

    def scores(self, histories: csr_array) -> Floats:
        """Sum the cosines to each history, with a discount for an item that is like many."""
        return self._weighted(histories, self._discounts)

    def sums(self, histories: csr_array) -> Sums | None:
        """Return the same scores as sparse sums, if items have only terms."""
        if self._sum_table is None:
            return None
        return Sums(self._sum_table, cast("TermSpace", self.spaces[0]).profiles(histories))

    @cached_property
    def item_table(self) -> ItemTable | None:
        """Return the items' side of the same scores, if items have only one vector."""
        space, *others = self.spaces
        if others or isinstance(space, TermSpace):
            return None
        return ItemTable(space.rows * self._discounts[0][:, None])

    @cached_property
    def _sum_table(self) -> SumTable | None:
        space, *others = self.spaces
        if others or isinstance(space, VectorSpace):
            return None
        terms = space.by_term
        terms = replace(terms, ratings=terms.ratings * self._discounts[0][terms.items])
        return SumTable(terms, np.zeros(terms.n_items, np.float32), is_sorted=True)

    def cosines(self, items: Ints) -> Floats:
        n, shape = len(items), (len(items), len(self._shares))
        alone = csr_array((np.ones(n, np.float32), items, np.arange(n + 1)), shape)
        return self._weighted(alone, [self._shares] * len(self.spaces))

    def _weighted(self, histories: csr_array, weights: list[Floats]) -> Floats:
        total = np.zeros(histories.shape, np.float32)
        for space, weight in zip(self.spaces, weights, strict=True):
            total += space.sums(histories) * weight
        return total

    @cached_property
    def _shares(self) -> Floats:
        described = np.sum([(space.rows != 0).sum(axis=1) > 0 for space in self.spaces], axis=0)
        return np.asarray(1 / np.maximum(described, 1), np.float32)

    @cached_property
    def _discounts(self) -> list[Floats]:
        discounts: list[Floats] = []
        for space in self.spaces:
            squares = space.squares()
            squares[space.n_trained :] += 1  # a cold item's cosine to itself
            discounts.append(self._shares / np.sqrt(np.maximum(squares, 1)))
        return discounts


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def _compact(counts: csr_array) -> csr_array:
    """Drop the columns of the terms that no item has."""
    terms, places = np.unique(counts.indices, return_inverse=True)
    entries = counts.data, places.astype(np.int32), counts.indptr
    return csr_array(entries, (counts.shape[0], len(terms)))
