"""The same list for everyone: items by their number of interactions."""

import numpy as np

from recolab.models.base import Config, Model, OnEpoch, Queries
from recolab.vocabulary import Floats


class Popular(Model[Config]):
    """Interaction counts: the ranking baseline."""

    configs = {"ranking": Config}
    learned = ("counts",)

    def fit(self, on_epoch: OnEpoch | None = None) -> None:
        self.counts = np.bincount(self.data.items, minlength=self.data.n_items)

    def score_items(self, queries: Queries) -> Floats:
        return np.tile(self.counts.astype(np.float32), (len(queries), 1))
