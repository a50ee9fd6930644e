"""Buy it again: a user's own items by how often they chose each, then all items by popularity.

In a shop most of the next order is often old items, so this is the baseline to beat wherever seen
items may be recommended. Any history will do.
"""

import numpy as np

from recolab.models.base import Traits
from recolab.models.config import Config
from recolab.models.popular import Popular
from recolab.models.queries import Queries
from recolab.types import Floats


class Repeat(Popular):
    """The user's own items by frequency, then the popular ones."""

    configs = {"ranking": Config}
    traits = Traits(needs_seen=True, serves_histories=("ranking",), stochastic=False)

    def score(self, queries: Queries) -> Floats:
        scores = super().score(queries) / np.float32(self.counts.max() + 1)
        np.add.at(scores, (queries.histories.users, queries.histories.items), 1)
        return scores
