"""The same answer for everyone: an item's number of users, or its smoothed click rate.

    click   (the item's clicks + m μ) / (its rows + m),  where μ is the rate over all rows

m is the weight of a beta prior, fitted by moments: the more that items' rates differ beyond chance,
the less each is drawn towards μ.

No one user can lift an item by repeating it. In ranking, a user counts once. In the click task, a
user's rows of one item together count no more than nine in ten other pairs of user and item do.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from recolab.models.abilities import pairs_from_blocks
from recolab.models.base import Model, Traits
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.types import Array, Floats, Ints

LIGHTEST_PRIOR, HEAVIEST_PRIOR = 1, 10**4
USUAL_PAIRS = 0.9


class Popular(Model[Config]):
    """Counts of users, or smoothed click rates: the baseline of ranking and click."""

    configs = {"ranking": Config, "click": Config}
    traits = Traits(stochastic=False)
    learned = ("counts",)

    def fit(self) -> None:
        data = self.data
        if self.task != "click":
            self.counts: Array = data.by_item.lengths
            return
        pairs = data.users.astype(np.int64) * data.n_items + data.items
        _, places, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        shares = np.minimum(np.quantile(sizes, USUAL_PAIRS, method="lower") / sizes, 1)[places]
        self.counts = np.bincount(data.items, shares, data.n_items)
        self.clicks = np.bincount(data.items, shares * data.ratings, data.n_items)

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | ({"clicks": self.clicks} if self.task == "click" else {})

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        if self.task == "click":
            self.clicks = arrays["clicks"]

    def score(self, queries: Queries) -> Floats:
        return np.tile(self._scores(), (len(queries), 1))

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self.task != "click":
            return pairs_from_blocks(self, queries, rows, items)
        return np.where(items >= 0, self._scores()[items], self.click_rate)

    @cached_property
    def click_rate(self) -> float:
        return float(self.clicks.sum() + 0.5) / float(self.counts.sum() + 1)

    def _scores(self) -> Floats:
        if self.task != "click":
            return self.counts.astype(np.float32)
        counts, clicks, rate = self.counts, self.clicks, self.click_rate
        scatter = (np.square(clicks - rate * counts) / counts).sum() / (rate * (1 - rate))
        room = counts.sum() - np.square(counts).sum() / counts.sum() - (len(counts) - 1)
        correlation = (scatter - (len(counts) - 1)) / max(room, 1)
        prior = max(1 / max(correlation, 1 / HEAVIEST_PRIOR) - 1, LIGHTEST_PRIOR)
        return np.asarray((clicks + prior * rate) / (counts + prior), np.float32)
