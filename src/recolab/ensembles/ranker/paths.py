"""Paths from a history to other items: through co-visitation, and through similar users."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recolab.data.histories import Histories
from recolab.ensembles.ranker.candidates import Proposal
from recolab.ensembles.ranker.habits import Features, Past
from recolab.kernels.pools import nearest_users, pool_products
from recolab.kernels.products import Sparse, sparse_product
from recolab.models.covisit import Covisit, CovisitConfig
from recolab.types import Array, Floats, Ints

# Other ways to count co-visits than `covisit`'s own, where events come singly and in baskets.
OF_SEQUENCES = {
    "next": CovisitConfig(window=1, backward=0),
    "wide": CovisitConfig(window=50, decay=1, backward=1, popularity_scaling=0.5),
}
OF_BASKETS = {"together": CovisitConfig(window=0)}
# What is left of a history's step for each later one.
RECENCIES = {"last step": 0.0, "recent steps": 0.6, "all steps": 0.95}
# In a sequence, a source's best items stand for a longer history, and lead on through a graph.
FURTHER_HOPS = (
    ("covisit", "reversed"),
    ("covisit", "wide"),
    ("second hop", "covisit"),
    ("second hop", "wide"),
    ("similar users", "covisit"),
)
HOPPING_ITEMS = 50
SIMILAR_USERS, MATCHED_STEPS, MATCH_RECENCY = 200, 12, 0.7
WIDEST_AUDIENCE = 3000  # users are numbered by a hash, so an item's first users are a sample


@dataclass(frozen=True)
class Paths:
    covisit: Covisit
    graphs: dict[str, Histories]  # each item's neighbours

    @classmethod
    def fit(cls, covisit: Covisit) -> "Paths":
        graphs = {}
        for name, config in (OF_BASKETS if covisit.has_baskets else OF_SEQUENCES).items():
            own = config.having({"baskets": bool(covisit.has_baskets)})
            model = Covisit(own, "ranking", covisit.data, covisit.seed)
            model.fit()
            graphs[name] = model.graph
        return cls(covisit, graphs)

    @classmethod
    def restored(cls, covisit: Covisit, arrays: Mapping[str, Array]) -> "Paths":
        names, n_items = OF_BASKETS if covisit.has_baskets else OF_SEQUENCES, covisit.data.n_items
        return cls(covisit, {n: Histories.of_arrays(arrays, n_items, f"{n}_") for n in names})

    def arrays(self) -> dict[str, Array]:
        parts = (graph.arrays(f"{name}_") for name, graph in self.graphs.items())
        return {key: array for part in parts for key, array in part.items()}

    def features(self, past: Past, pools: Ints) -> Features:
        """Sum each graph's weights from the history to each candidate, at each recency."""
        rows, found = past.rows, Features()
        shares = np.column_stack([recency**past.steps for recency in RECENCIES.values()])
        shares = (shares * (past.importance / np.sqrt(past.sizes))[:, None]).astype(np.float32)
        for name, graph in self._every_graph.items():
            sums = pool_products(rows.offsets, rows.items, shares, graph.sparse, pools)
            found |= {f"{name}: {way}": sums[..., n] for n, way in enumerate(RECENCIES)}
        return found

    def further_hops(self, sources: Mapping[str, Proposal], pools: Ints) -> Features:
        found = Features()
        for source, name in () if self.covisit.has_baskets else FURTHER_HOPS:
            (offsets, items, scores), graph = _best_of(sources[source]), self._every_graph[name]
            sums = pool_products(offsets, items, scores.reshape(-1, 1), graph.sparse, pools)
            found[f"{source}, then {name}"] = sums[..., 0]
        return found

    def second_hop(self, first: Proposal) -> Floats:
        """Score the neighbours of each history's best neighbours."""
        return sparse_product(_best_of(first), self.covisit.graph.sparse, first.scores.shape[1])

    def of_similar_users(self, past: Past, askers: Ints, width: int) -> Floats:
        """Score an item by the share of the similar users who have it, weighted by likeness².

        Likeness sums over shared items, of which the recent and the rare count most.
        """
        n_users, n_items = self.covisit.data.n_users, self.covisit.data.n_items
        rows = replace(past.rows, ratings=(MATCH_RECENCY**past.steps).astype(np.float32))
        rows = rows.where((past.steps < MATCHED_STEPS) & (rows.items < n_items))
        users, likeness = nearest_users(
            rows.sparse, self._audiences, askers, n_users, SIMILAR_USERS, WIDEST_AUDIENCE
        )
        votes = np.square(likeness)
        votes /= np.maximum(votes.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        return sparse_product(_sparse(users, votes), self._holdings, width)

    @cached_property
    def _every_graph(self) -> dict[str, Histories]:
        graphs = {"covisit": self.covisit.graph} | self.graphs
        if not self.covisit.has_baskets:
            graphs["reversed"] = self.covisit.graph.transposed()
        return graphs

    @cached_property
    def _audiences(self) -> Sparse:
        data = self.covisit.data
        cells, rarity = data.by_item, np.log1p(data.n_users / data.by_item.lengths)
        weights = rarity[cells.users] / np.sqrt(data.distinct.lengths)[cells.items]
        return cells.offsets, cells.items, weights.astype(np.float32)

    @cached_property
    def _holdings(self) -> Sparse:
        cells = self.covisit.data.distinct
        return cells.offsets, cells.items, np.ones(len(cells), np.float32)


def _best_of(source: Proposal) -> Sparse:
    best = source.best[:, :HOPPING_ITEMS]
    return _sparse(best, source.at(best))


def _sparse(lists: Ints, values: Floats) -> Sparse:
    real = lists >= 0
    return np.concatenate([[0], np.cumsum(real.sum(axis=1))]), lists[real], values[real]
