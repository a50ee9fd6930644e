"""The base of the Keras models, which turns a trained network into scores and lists.

A score depends on one vector for the query and one for the item. On a large catalogue, a list
scores only a shortlist in full, and the softmax of `habits.py` is normalised on a fixed sample.
"""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from recolab.data.histories import Histories
from recolab.models.abilities import pairs_from_blocks
from recolab.models.neural.habits import OwnItems, has_habits, trends
from recolab.models.neural.learning import N, TrainedByKeras
from recolab.models.neural.sampling import ItemSampler, Sample
from recolab.models.queries import Queries
from recolab.models.scaling import output
from recolab.models.search import Best, ItemTable, Search
from recolab.types import Array, Floats, Ints

SAMPLED_ITEMS = 256
PAIRS_AT_ONCE, QUERIES_AT_ONCE = 2**12, 2**9  # few enough that their vectors stay in the cache


class NeuralModel(TrainedByKeras[N]):
    """A Keras model. Unless a subclass says otherwise, a logit is the vectors' inner product."""

    large_catalogue: ClassVar[int] = 10_000  # up to this many items, a list scores them all
    derived: ClassVar[tuple[str, ...]] = ("_own_weights", "catalogue", "item_table")

    @abstractmethod
    def encode(self, queries: Queries) -> Floats:
        """Return a vector for each query."""

    @property
    @abstractmethod
    def catalogue(self) -> Floats:
        """Return a vector for each item that is scored."""

    def logits(self, states: Floats, items: Floats) -> Floats:
        """Return the logits of these queries' vectors x these items' vectors."""
        return states @ items.T

    def pair_logits(self, states: Floats, items: Floats) -> Floats:
        """Return the logit of each query's vector with the item's vector in the same row."""
        return np.asarray(np.einsum("nk,nk->n", states, items))

    def search_vectors(self, states: Floats | None = None) -> Floats:
        """Return the vectors that find a shortlist: those of these queries, or of the items."""
        return self.catalogue if states is None else states

    def states(self, queries: Queries) -> Floats:
        return np.concatenate([self.encode(run) for _, run in queries.batches(QUERIES_AT_ONCE)])

    def outputs(self, queries: Queries) -> Floats:
        """Return the network's own score for each query and each item."""
        return output(self, self.logits(self.states(queries), self.catalogue))

    def score(self, queries: Queries) -> Floats:
        if not self.adds_habits:
            return self.outputs(queries)
        logits, own = self._log_shares(queries), queries.histories.distinct
        if self._own_weights is not None:
            cells = own.users, own.items
            logits[cells] = self._lifted(logits[cells], queries)
        return logits

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self.adds_habits and self._sample is None:
            return pairs_from_blocks(self, queries, rows, items)
        return self._pair_scores(queries, self.states(queries), rows, items)

    @cached_property
    def item_table(self) -> ItemTable | None:
        return None if self._sample is None else ItemTable(self.search_vectors(), self._item_trends)

    def query_vectors(self, queries: Queries) -> Floats:
        return self.search_vectors(self.states(queries))

    def find_best(self, queries: Queries, search: Search) -> Best | None:
        if (table := self.item_table) is None:
            return None
        states, wider = self.states(queries), search.widened(self.shortlist_for(search.k))
        items = wider.by_products(self.search_vectors(states), table).items
        (rows, places), scores = np.nonzero(items >= 0), np.zeros(items.shape, np.float32)
        if self._own_weights is None:
            scores[rows, places] = self._pair_scores(queries, states, rows, items[rows, places])
            return search.among(items, scores)
        own = queries.histories.distinct
        pairs = np.append(rows, own.users), np.append(items[rows, places], own.items)
        rows, items = _permitted(search, *pairs)
        return _best_pairs(search, rows, items, self._pair_scores(queries, states, rows, items))

    def shortlist_for(self, k: int) -> int:
        """Return how many items to score in full for a list of k. Inner products are exact."""
        return k if self._own_weights is None else max(self.config.shortlist, 2 * k)

    @property
    def adds_habits(self) -> bool:
        return self._trends is not None or self._own_weights is not None

    @property
    def learns_habits(self) -> bool:
        return self.task == "ranking" and has_habits(self.data)

    def _pair_scores(self, queries: Queries, states: Floats, rows: Ints, items: Ints) -> Floats:
        logits = self._trending_pairs(states, rows, items)
        if not self.adds_habits:
            return output(self, logits)
        own = queries.histories.distinct
        totals, shares = self._sampled_totals(states, own)
        logits -= totals[rows]
        if self._own_weights is not None:
            places, is_own = _places(own, rows, items)
            logits[is_own] = self._lifted(shares, queries)[places[is_own]]
        return logits

    def _trending_pairs(self, states: Floats, rows: Ints, items: Ints) -> Floats:
        logits = np.empty(len(rows), np.float32)
        for run in runs(len(rows), PAIRS_AT_ONCE):
            logits[run] = self.pair_logits(states[rows[run]], self.catalogue[items[run]])
        return logits if self._trends is None else logits + self._item_trends[items]

    def _log_shares(self, queries: Queries) -> Floats:
        """Add the trend, and normalise over the trained items, so that cold ones move no score."""
        states = self.states(queries)
        logits = self.logits(states, self.catalogue) + self._item_trends
        if self._sample is None:
            logits -= _log_totals(logits[:, : self.data.n_items])[:, None]
        else:
            logits -= self._sampled_totals(states, queries.histories.distinct)[0][:, None]
        return logits

    def _sampled_totals(self, states: Floats, own: Histories) -> tuple[Floats, Floats]:
        """Return each query's log Σ exp, and the normalised logits of its own items.

        Those count exactly, since they may hold most of the sum. The sample stands for the rest.
        """
        assert self._sample is not None
        items, corrections = self._sample
        others = self.logits(states, self.catalogue[items]) + self._item_trends[items] + corrections
        places = np.minimum(np.searchsorted(items, own.items), len(items) - 1)
        is_drawn = items[places] == own.items
        others[own.users[is_drawn], places[is_drawn]] = np.finfo(np.float32).min / 2
        totals, logits = _log_totals(others), self._trending_pairs(states, own.users, own.items)
        is_trained = own.items < self.data.n_items
        np.logaddexp.at(totals, own.users[is_trained], logits[is_trained])
        return totals, logits - totals[own.users]

    def _own_shares(self, queries: Queries) -> Floats:
        """Return the normalised logit of each distinct item of each history."""
        if self._sample is not None:
            return self._sampled_totals(self.states(queries), queries.histories.distinct)[1]
        blocks = ((block, block.histories.distinct) for _, block in queries.blocks())
        return np.concatenate([self._log_shares(b)[own.users, own.items] for b, own in blocks])

    def _lifted(self, shares: Floats, queries: Queries) -> Floats:
        assert self._own_weights is not None
        return self._own_items.lifted(self._own_weights, shares, queries.histories)

    @cached_property
    def _sample(self) -> Sample | None:
        """Return the sample that stands for a large catalogue, or None if all of it is scored."""
        if self.data.n_items <= self.large_catalogue or not self.config.shortlist:
            return None
        return ItemSampler(self.data, SAMPLED_ITEMS).draw(np.random.default_rng([self.seed, 4]))

    @cached_property
    def _trends(self) -> Floats | None:
        return trends(self.data) if self.config.trend and self.learns_habits else None

    @cached_property
    def _item_trends(self) -> Floats:
        """Return the trend of each item that is scored, which is 0 where there is none."""
        padded = np.zeros(self.data.n_scored_items, np.float32)
        padded[: self.data.n_items] = 0 if self._trends is None else self._trends
        return padded

    @cached_property
    def _own_items(self) -> OwnItems:
        return OwnItems(self.data, self.seed)

    @cached_property
    def _own_weights(self) -> Floats | None:
        is_wanted = self.config.own_items and self.learns_habits
        return self._own_items.fit(self._own_shares) if is_wanted else None

    def arrays(self) -> dict[str, Array]:
        more = {"trends": self._trends, "own_weights": self._own_weights}
        if self._sample is not None:
            more |= {f"sample_{name}": array for name, array in self._sample._asdict().items()}
        return super().arrays() | {name: a for name, a in more.items() if a is not None}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        vars(self).pop("_item_trends", None)
        self._trends, self._own_weights = arrays.get("trends"), arrays.get("own_weights")
        sample = [arrays[key] for name in Sample._fields if (key := f"sample_{name}") in arrays]
        self._sample = Sample(*sample) if sample else None


def runs(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def _log_totals(logits: Floats) -> Floats:
    tops = logits.max(axis=1)
    return np.asarray(tops + np.log(np.exp(logits - tops[:, None]).sum(axis=1)))


def _places(cells: Histories, rows: Ints, items: Ints) -> tuple[Ints, Array]:
    """Return where each pair is among the sorted cells, and whether it is there."""
    width = np.int64(cells.n_items)
    keys, wanted = np.append(cells.users * width + cells.items, -1), rows * width + items
    places = np.searchsorted(keys[:-1], wanted)
    return places, keys[places] == wanted


def _permitted(search: Search, rows: Ints, items: Ints) -> tuple[Ints, Ints]:
    """Return the distinct pairs that the lists may hold, in order."""
    width = np.int64(search.barred.n_items)
    keys = np.sort(rows * width + items)
    rows, items = np.divmod(keys[np.diff(keys, prepend=-1) > 0], width)
    kept = ~_places(search.barred.distinct, rows, items)[1]
    if search.allowed is not None:
        kept &= search.allowed[items]
    return rows[kept], items[kept]


def _best_pairs(search: Search, rows: Ints, items: Ints, scores: Floats) -> Best:
    """Return each query's best of these pairs, which are in order of their queries."""
    order, ranks = np.lexsort((-scores, rows)), np.arange(len(rows)) - np.searchsorted(rows, rows)
    best, top = Best.empty(search.barred.n_users, search.k), ranks < search.k
    cells = rows[top], ranks[top]
    best.items[cells], best.scores[cells] = items[order[top]], scores[order[top]]
    return best
