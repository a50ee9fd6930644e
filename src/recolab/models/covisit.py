"""Co-visitation: which items follow an item, or share a basket with it.

A history is a series of steps. A step is one order: a user's rows of one basket at one instant.
Take item i in a step of m rows, and another item j in a step of n rows, with g rows between them.

    a pair      1 / (n - 1)^s             in the same step
                decay^g / (m n)^s         if j is later and g < window; `backward` x that if earlier
    count       C_ij = Σ over users of their strongest pair of i and j
    weight      W_ij = C_ij / ((Σ_k C_ik + 1)^a (j's users + 1)^b),  for the n_neighbors best j
                W_ii = the largest W_ij, so that an item may be chosen again
    score       Σ over the history's rows of  recency^age / n^s x W_ij,  with the age in steps
    similarity  C_ij / (Σ_k C_ik + 1)^a,  for those same j: the commonest comes first

Where events have types, a pair also counts by the type of j, and a history's row by its own.

A row pairs with at most WIDEST_STEP rows of a step, so the time is linear in the rows, and the
memory is items x n_neighbors. It serves any history. Popularity orders the items that none reaches.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.data.training_data import TrainingData
from recolab.kernels.covisits import strongest_pairs
from recolab.kernels.grouping import by_group
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Config, Span
from recolab.models.costs import step_cost
from recolab.models.queries import Queries
from recolab.models.sums import SumModel, Sums, SumTable, tie_breaks
from recolab.types import Floats, Ints, Task

WIDEST_STEP = 256
NEIGHBOURS_AT_ONCE = 2**22
PAIRS_A_SECOND = 4e8  # on two cores, roughly
# The defaults where events come singly, and where most come in baskets. A cart says more than one
# event does, so the past matters less. And a bestseller is near each of its items, which adds up.
SEQUENCE_DEFAULTS = {"recency": 0.6, "popularity_scaling": 0.2}
BASKET_DEFAULTS = {"recency": 0.3, "popularity_scaling": 0.4}


class CovisitConfig(Config):
    n_neighbors: int = Field(200, ge=1)
    window: int = Field(10, ge=0, le=1000)  # 0 pairs only the items of one step
    decay: float = Field(0.7, ge=0, le=1)
    backward: float = Field(0.5, ge=0, le=1)
    recency: float | None = Field(None, ge=0, le=1)  # None follows the kind of log
    baskets: bool | None = None  # whether it is a log of baskets; None is by the share of rows
    size_scaling: float = Field(0.5, ge=0, le=1)  # s
    source_scaling: float = Field(0.5, ge=0, le=1)  # a
    popularity_scaling: float | None = Field(None, ge=0, le=1)  # b; None follows the kind of log

    search = {
        "n_neighbors": Span(20, 500),
        "window": Span(1, 50),
        "decay": Span(0.3, 1.0),
        "backward": Span(0, 1.0),
        "recency": Span(0.1, 1.0),
        "size_scaling": Span(0, 1.0),
        "source_scaling": Span(0, 1.0),
        "popularity_scaling": Span(0, 0.8),
    }


class Covisit(SumModel[CovisitConfig]):
    """Counts of which item follows which, or shares a basket with it."""

    configs = {"ranking": CovisitConfig}
    learned = ("offsets", "others", "weights", "has_order", "has_baskets")
    remembered = ("_n_users",)
    traits = Traits(uses_times=True, serves_histories=("ranking",), stochastic=False)

    def fit(self) -> None:
        config, data = self.config, self.data
        self.has_order = np.array(data.has_order)
        order, starts = _steps(data, data.has_order)
        sizes = np.diff(starts)
        self.has_baskets = np.array(in_baskets(data) if config.baskets is None else config.baskets)
        items, steps = data.items[order], np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        log = data.users, items, steps, data.importance(data)[order].astype(np.float32), starts
        fading = config.decay ** np.arange(config.window if data.has_order else 0, dtype=np.float32)
        rule = fading, float(config.backward), float(config.size_scaling), WIDEST_STEP

        rows, offsets = by_group(items, data.n_items)
        kept, parts = min(config.n_neighbors, data.n_items), []
        at_once = max(1, NEIGHBOURS_AT_ONCE // kept)
        for first in range(0, data.n_items, at_once):
            own = offsets[first : first + at_once + 1]
            found, counts, sums = strongest_pairs(own, rows, log, rule, self._discounts, kept)
            counts /= (sums[:, None] + 1) ** config.source_scaling
            real = found >= 0
            parts.append((real.sum(axis=1), found[real], counts[real]))
        lengths, self.others, self.weights = map(np.concatenate, zip(*parts, strict=True))
        self.offsets = np.concatenate([[0], np.cumsum(lengths)])

    def sums(self, queries: Queries) -> Sums:
        rows, shares = queries.histories, self._shares(queries)
        weights = Histories(rows.offsets, rows.items, shares, rows.n_items)
        own = replace(weights, ratings=shares * self._own_weights[rows.items])
        return Sums(self._table, weights, own)

    def contributions(self, query: Queries, items: Ints) -> Floats:
        distinct = query.histories.distinct.items
        parts = np.zeros((len(distinct), len(items)), np.float32)
        rows = np.searchsorted(distinct, query.histories.items)
        np.add.at(parts, rows, self.sums(query).by_row(items))
        return parts

    def similarities(self, items: Ints) -> Floats:
        neighbours = self.graph.take(items)
        return neighbours.dense(neighbours.ratings / self._discounts[neighbours.items], -np.inf)

    @classmethod
    def cost(cls, config: CovisitConfig, task: Task, shape: Shape) -> Cost:
        """The shape does not tell the baskets' sizes, so each is taken to be a whole history."""
        history = shape.n_rows / max(shape.n_users, 1)
        n_pairs = shape.n_rows * min(history, WIDEST_STEP + 2 * config.window)
        n_kept = min(shape.n_items * min(config.n_neighbors, shape.n_items), n_pairs)
        a_fit = (n_pairs + 100 * shape.n_rows + 50 * n_kept) / PAIRS_A_SECOND
        return step_cost(shape, 2 * a_fit, 8 * n_kept, 1e-5 + 3e-7 * history)

    def steps(self, queries: Queries) -> tuple[Ints, Ints]:
        """Return the age and the size of each history row's step. The latest step has age 0."""
        rows = queries.histories
        if not self.has_order:
            # All that is known of the order is that a request's rows follow the training rows.
            n_known = np.where(queries.users >= 0, self.data.lengths[queries.users], 0)
            is_new = np.arange(len(rows)) >= (rows.offsets[:-1] + n_known)[rows.users]
            rows = replace(rows, times=None, baskets=is_new.astype(np.int32))
        elif not self.has_baskets:
            # Undated events all get one time. Where events come singly, their order is the truth.
            rows = replace(rows, times=None, baskets=None)
        order, starts = _steps(rows, has_order=True)
        sizes = np.diff(starts)
        latest = np.searchsorted(starts, rows.offsets[1:]) - 1
        ages = latest[rows.users[starts[:-1]]] - np.arange(len(sizes))
        steps = np.empty(len(rows), np.int64)
        steps[order] = np.repeat(np.arange(len(sizes)), sizes)
        return ages[steps], sizes[steps]

    def _shares(self, queries: Queries) -> Floats:
        """Return how much each row of the histories counts."""
        ages, sizes = self.steps(queries)
        shares = self._setting("recency") ** ages / sizes**self.config.size_scaling
        return shares.astype(np.float32) * self.data.importance(queries.histories)

    def _setting(self, name: str) -> float:
        given: float | None = getattr(self.config, name)
        defaults = BASKET_DEFAULTS if self.has_baskets else SEQUENCE_DEFAULTS
        return defaults[name] if given is None else given

    @cached_property
    def _n_users(self) -> Ints:
        return self.data.by_item.lengths

    @cached_property
    def _discounts(self) -> Floats:
        return ((self._n_users + 1.0) ** -self._setting("popularity_scaling")).astype(np.float32)

    @cached_property
    def graph(self) -> Histories:
        """Return W, without its diagonal: each item's neighbours, the best first."""
        return Histories(self.offsets, self.others, self.weights, self.data.n_items)

    @cached_property
    def _own_weights(self) -> Floats:
        weights, has_any = np.zeros(self.data.n_items, np.float32), self.graph.lengths > 0
        weights[has_any] = self.weights[self.offsets[:-1][has_any]]  # the best comes first
        return weights

    @cached_property
    def _table(self) -> SumTable:
        return SumTable(self.graph, tie_breaks(self._n_users, self.data))


def in_baskets(data: TrainingData) -> bool:
    """Say whether most rows share their step with another row."""
    sizes = np.diff(_steps(data, data.has_order)[1])
    return bool(sizes[sizes > 1].sum() > len(data) / 2)


def _steps(rows: Histories, has_order: bool) -> tuple[Ints, Ints]:
    """Return an order of the rows that keeps each step together, and the steps' offsets in it.

    With neither times nor baskets, a step is one row, or a whole history if that has no order.
    """
    begins, order = np.ones(len(rows) + 1, bool), np.arange(len(rows))
    if has_order and rows.times is None and rows.baskets is None:
        return order, np.flatnonzero(begins)
    inside = begins[1:-1]  # a view, which says whether a step begins at each row but the first
    inside[:] = rows.users[1:] != rows.users[:-1]
    if rows.times is not None:
        inside |= rows.times[1:] != rows.times[:-1]
    if (baskets := rows.baskets) is not None:
        if has_order and rows.times is None:
            inside |= baskets[1:] < 0  # a row with no basket stands alone
        elif (~inside & (baskets[1:] < baskets[:-1])).any():
            # A hash orders the rows of one instant, and so it mixes their baskets.
            order = np.lexsort((baskets, np.cumsum(begins[:-1])))
            baskets = baskets[order]
        inside |= baskets[1:] != baskets[:-1]
    return order, np.flatnonzero(begins)
