"""The same answer for everyone: an item's number of interactions, or its smoothed click rate.

    click   (the item's clicks + m μ) / (its rows + m),  where μ is the rate over all rows

m is the weight of a beta prior, fitted by moments: the more that items' rates differ beyond chance,
the less each is drawn towards μ.
"""

import numpy as np

from recolab.models.base import Model, OnEpoch
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.vocabulary import Floats, Ints

LIGHTEST_PRIOR, HEAVIEST_PRIOR = 1, 10**4


class Popular(Model[Config]):
    """Interaction counts, or smoothed click rates: the baseline of ranking and click."""

    configs = {"ranking": Config, "click": Config}
    learned = ("counts",)

    def fit(self, on_epoch: OnEpoch | None = None) -> None:
        self.counts = np.bincount(self.data.items, minlength=self.data.n_items)

    def score_items(self, queries: Queries) -> Floats:
        return np.tile(self._scores(), (len(queries), 1))

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self.task != "click":
            return super().score_pairs(queries, rows, items)
        return np.where(items >= 0, self._scores()[items], self.click_rate)

    def _scores(self) -> Floats:
        if self.task != "click":
            return self.counts.astype(np.float32)
        counts, rate = self.counts, self.click_rate
        clicks = np.bincount(self.data.items, self.data.ratings, len(counts))
        scatter = (np.square(clicks - rate * counts) / counts).sum() / (rate * (1 - rate))
        room = len(self.data) - np.square(counts).sum() / len(self.data) - (len(counts) - 1)
        correlation = (scatter - (len(counts) - 1)) / max(room, 1)
        prior = max(1 / max(correlation, 1 / HEAVIEST_PRIOR) - 1, LIGHTEST_PRIOR)
        return np.asarray((clicks + prior * rate) / (counts + prior), np.float32)
