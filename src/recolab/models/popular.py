"""The counting baselines. `popular` scores an item by its number of users, or by its click rate.

    click   (the item's clicks + m μ) / (its rows + m),  where μ is the rate over all rows

m is the weight of a beta prior, fitted by moments: the more the items' rates differ beyond random
variation, the less each is shrunk towards μ.

No one user can lift an item by repeating it. In ranking, a user counts once. In the click task, the
rows of one user and item are capped at the 90th percentile of such counts.

`trending` is `popular` with a memory that fades: each of an item's users counts 2^(-age / h), by
their latest event with it. The half-life h is chosen on validation, and may be infinite.

`repeat` is "buy it again". In a shop, much of the next order is items that were bought before, so
it is the baseline to beat wherever seen items may be recommended. It serves any history.

    Σ 2^(-age / h) over the user's events with the item  +  its trending score, scaled to below 1

Where events have types, each also counts by the weight of its type.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from recolab.data.durations import DAY
from recolab.data.histories import Histories
from recolab.data.training_data import TrainingData
from recolab.kernels.grouping import by_group
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Config, DecayConfig
from recolab.models.costs import step_cost
from recolab.models.queries import Queries
from recolab.models.sums import SumModel, Sums, SumTable
from recolab.types import Array, Floats, Ints, Task

LIGHTEST_PRIOR, HEAVIEST_PRIOR = 1, 10**4
CAP_QUANTILE = 0.9


def decayed(ages: Array, half_life: float) -> Floats:
    """Return what is left of an event after each of these timedelta64 ages."""
    days: Floats = ages / DAY.to_timedelta64()
    np.maximum(days, 0, out=days)  # in place, since a log may have a hundred million rows
    days /= -half_life
    return np.exp2(days, out=days)


def user_counts(data: TrainingData, half_life: float = math.inf) -> Array:
    """Count each item's users, each by the event with the item that counts most."""
    if data.events is None and (data.times is None or half_life == math.inf):
        return data.by_item.lengths
    weights = data.importance(data)
    if data.times is not None:
        weights = weights * decayed(data.last_time - data.times, half_life)
    cells = data.by_item
    if len(cells) == len(data):  # no user has an item twice
        return np.bincount(data.items, weights, data.n_items)
    order, _ = by_group(data.items, data.n_items)
    pairs = data.items[order].astype(np.int64) * data.n_users + data.users[order]
    strongest = np.maximum.reduceat(weights[order], np.flatnonzero(np.diff(pairs, prepend=-1)))
    return np.bincount(cells.users, strongest, data.n_items)


class Popular(SumModel[Any]):
    """Counts of users, or smoothed click rates: the baseline of ranking and click."""

    configs = {"ranking": Config, "click": Config}
    traits = Traits(stochastic=False)

    def fit(self) -> None:
        data = self.data
        if self.task != "click":
            self.counts: Array = user_counts(data)
            return
        pairs = data.users.astype(np.int64) * data.n_items + data.items
        _, places, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        shares = np.minimum(np.quantile(sizes, CAP_QUANTILE, method="lower") / sizes, 1)[places]
        self.counts = np.bincount(data.items, shares, data.n_items)
        self.clicks = np.bincount(data.items, shares * data.ratings, data.n_items)

    @classmethod
    def cost(cls, config: Config, task: Task, shape: Shape) -> Cost:
        return step_cost(shape, 1e-7 * shape.n_rows, 8 * shape.n_items)

    def arrays(self) -> dict[str, Array]:
        return {"counts": self.counts} | ({"clicks": self.clicks} if self.task == "click" else {})

    def restore(self, arrays: Mapping[str, Array]) -> None:
        vars(self).update(arrays)

    def sums(self, queries: Queries) -> Sums:
        return Sums.of_base(self._table, len(queries))

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        unknown = self.click_rate if self.task == "click" else 0
        return np.where(items >= 0, self._table.base[items], unknown)

    @cached_property
    def click_rate(self) -> float:
        return float(self.clicks.sum() + 0.5) / float(self.counts.sum() + 1)

    @cached_property
    def _table(self) -> SumTable:
        return SumTable.of_base(self._scores())

    def _scores(self) -> Floats:
        if self.task != "click":
            return self.counts.astype(np.float32)
        counts, clicks, rate = self.counts, self.clicks, self.click_rate
        scatter = (np.square(clicks - rate * counts) / counts).sum() / (rate * (1 - rate))
        room = counts.sum() - np.square(counts).sum() / counts.sum() - (len(counts) - 1)
        correlation = (scatter - (len(counts) - 1)) / max(room, 1)
        prior = max(1 / max(correlation, 1 / HEAVIEST_PRIOR) - 1, LIGHTEST_PRIOR)
        return np.asarray((clicks + prior * rate) / (counts + prior), np.float32)


class Trending(Popular):
    """Recent bestsellers: counts of users, in which older events count for less."""

    configs = {"ranking": DecayConfig}
    traits = Traits(needs_dates=True, stochastic=False)

    @property
    def half_life(self) -> float:
        return float(self.config.half_life or math.inf)

    @classmethod
    def cost(cls, config: Config, task: Task, shape: Shape) -> Cost:
        """It tries eight half-lives."""
        return step_cost(shape, 5e-7 * shape.n_rows, 8 * shape.n_items, 5e-6, n_validations=9)

    def fit(self) -> None:
        self.counts = user_counts(self.data, self.half_life)


class Repeat(Trending):
    """The user's own items by how often and how lately they were chosen, then the trending ones."""

    traits = Traits(
        needs_seen=True, uses_times=True, serves_histories=("ranking",), stochastic=False
    )

    def sums(self, queries: Queries) -> Sums:
        rows, weights = queries.histories, self.data.importance(queries.histories)
        cells = rows.users.astype(np.int64) * rows.n_items + rows.items
        _, firsts, places = np.unique(cells, return_index=True, return_inverse=True)
        scores = self._table.base[rows.items[firsts]]
        if rows.times is not None and self.half_life < math.inf:
            weights = weights * decayed(self.data.ages(rows), self.half_life)
            scores += 1  # however they have faded, own items come first
        np.add.at(scores, places, weights.astype(np.float32))
        offsets = np.searchsorted(rows.users[firsts], np.arange(len(queries) + 1))
        own = Histories(offsets, rows.items[firsts], scores, rows.n_items)
        return replace(super().sums(queries), own=own, own_is_final=True)

    score_pairs = SumModel.score_pairs

    def _scores(self) -> Floats:
        return super()._scores() / np.float32(self.counts.max() + 1)
