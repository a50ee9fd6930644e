"""Paths from a history to other items: through co-visitation, and through similar users."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recolab.data.histories import Histories
from recolab.ensembles.ranker.candidates import Proposal, as_sparse
from recolab.ensembles.ranker.habits import Features, Past
from recolab.kernels.pools import best_of_product, pool_products
from recolab.kernels.products import Sparse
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
        for name in self._every_graph:
            sums = self._through(name, (rows.offsets, rows.items, shares), pools)
            found |= {f"{name}: {way}": sums[..., n] for n, way in enumerate(RECENCIES)}
        return found

    def further_hops(self, sources: Mapping[str, Proposal], pools: Ints) -> Features:
        found = Features()
        for source, name in () if self.covisit.has_baskets else FURTHER_HOPS:
            sums = self._through(name, _best_of(sources[source]), pools)
            found[f"{source}, then {name}"] = sums[..., 0]
        return found

    def second_hop(self, first: Proposal, own: Histories, depth: int) -> Proposal:
        """Score the neighbours of each history's best neighbours."""
        return Proposal.of_product(_best_of(first), self.covisit.graph.sparse, own, depth)

    def of_similar_users(self, past: Past, askers: Ints, depth: int) -> Proposal:
        """Score an item by the share of the similar users who have it, weighted by likeness².

        Likeness sums over shared items, of which the recent and the rare count most.
        """
        n_users, n_items = self.covisit.data.n_users, self.covisit.data.n_items
        rows = replace(past.rows, ratings=(MATCH_RECENCY**past.steps).astype(np.float32))
        rows = rows.where((past.steps < MATCHED_STEPS) & (rows.items < n_items))
        themselves = as_sparse(askers[:, None], askers[:, None])[:2]
        users, likeness = best_of_product(
            rows.sparse, self._audiences, n_users, themselves, SIMILAR_USERS, by_column=False
        )
        votes = np.square(likeness)
        votes /= np.maximum(votes.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        return Proposal.of_product(as_sparse(users, votes), self._holdings, past.rows, depth)

    def _through(self, name: str, left: Sparse, pools: Ints) -> Floats:
        # A bestseller is the neighbour of most items, so its reversed row is long, and is sorted.
        graph = self._every_graph[name]
        return pool_products(left, graph.sparse, graph.n_items, pools, is_sorted=name == "reversed")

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
        places = np.arange(len(cells)) - cells.offsets[cells.users]
        weighted = Histories(cells.offsets, cells.items, weights.astype(np.float32), cells.n_items)
        return weighted.where(places < WIDEST_AUDIENCE).sparse

    @cached_property
    def _holdings(self) -> Sparse:
        cells = self.covisit.data.distinct
        return cells.offsets, cells.items, np.ones(len(cells), np.float32)


def _best_of(source: Proposal) -> Sparse:
    return as_sparse(source.best[:, :HOPPING_ITEMS], source.scores[:, :HOPPING_ITEMS])
