"""The counting baselines. `popular` scores an item by its number of users, or by its click rate.

    click   (the item's clicks + m μ) / (its rows + m),  where μ is the rate over all rows

m is the weight of a beta prior, fitted by moments: the more the items' rates differ beyond random
variation, the less each is shrunk towards μ.

No one user can lift an item by repeating it. In ranking, a user counts once. In the click task, the
rows of one user and item are capped at the 90th percentile of such counts.

`repeat` is "buy it again". In a shop, much of the next order is items that were bought before, so
it is the baseline to beat wherever seen items may be recommended. It serves any history.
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
CAP_QUANTILE = 0.9


class Popular(Model[Config]):
    """Counts of users, or smoothed click rates: the baseline of ranking and click."""

    configs = {"ranking": Config, "click": Config}
    traits = Traits(stochastic=False)

    def fit(self) -> None:
        data = self.data
        if self.task != "click":
            self.counts: Array = data.by_item.lengths
            return
        pairs = data.users.astype(np.int64) * data.n_items + data.items
        _, places, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        shares = np.minimum(np.quantile(sizes, CAP_QUANTILE, method="lower") / sizes, 1)[places]
        self.counts = np.bincount(data.items, shares, data.n_items)
        self.clicks = np.bincount(data.items, shares * data.ratings, data.n_items)

    def arrays(self) -> dict[str, Array]:
        return {"counts": self.counts} | ({"clicks": self.clicks} if self.task == "click" else {})

    def restore(self, arrays: Mapping[str, Array]) -> None:
        vars(self).update(arrays)

    def score(self, queries: Queries) -> Floats:
        return np.tile(self._scores(), (len(queries), 1))

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        unknown = self.click_rate if self.task == "click" else 0
        return np.where(items >= 0, self._scores()[items], unknown)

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


class Repeat(Popular):
    """The user's own items by frequency, then the popular ones."""

    configs = {"ranking": Config}
    traits = Traits(needs_seen=True, serves_histories=("ranking",), stochastic=False)

    def score(self, queries: Queries) -> Floats:
        scores = super().score(queries) / np.float32(self.counts.max() + 1)
        np.add.at(scores, (queries.histories.users, queries.histories.items), 1)
        return scores

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        return pairs_from_blocks(self, queries, rows, items)
