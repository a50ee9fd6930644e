"""A rating is the mean, plus the user's leniency, plus the item's quality.

    prediction   μ + b_u + c_i
    loss         Σ (y - ŷ)² + λ (Σ b_u² + Σ c_i²), by alternating exact solves

A user or item that was never seen has a bias of 0, which makes this the rating fallback.
"""

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.products import residual_sums
from recolab.models.abilities import Cost, Shape, block_from_pairs
from recolab.models.base import Model, Traits
from recolab.models.config import Config, Span
from recolab.models.costs import step_cost
from recolab.models.queries import Queries
from recolab.types import Floats, Ints, Task

SWEEPS = 20


class BiasConfig(Config):
    regularization: float = Field(5, ge=0)  # each bias shrinks as if by this many average ratings

    search = {"regularization": Span(0.1, 100)}


class Bias(Model[BiasConfig]):
    """Damped user and item means: the rating baseline."""

    configs = {"rating": BiasConfig, "ranking": BiasConfig}
    learned = ("item_bias",)
    traits = Traits(needs_ratings=True, stochastic=False)

    def fit(self) -> None:
        cells, by_item = self.data.distinct, self.data.by_item
        user_bias = np.zeros(cells.n_users, np.float32)
        for _ in range(SWEEPS):
            self.item_bias = self._damped_means(by_item, user_bias)
            user_bias = self.fold_in(cells)

    @classmethod
    def cost(cls, config: BiasConfig, task: Task, shape: Shape) -> Cost:
        return step_cost(shape, 2e-7 * shape.n_rows, 4 * shape.n_items)

    def fold_in(self, cells: Histories) -> Floats:
        """Return the biases of users who have these distinct cells."""
        return self._damped_means(cells, self.item_bias)

    def _damped_means(self, cells: Histories, others: Floats) -> Floats:
        totals = residual_sums(cells.sparse, others) - self.data.scale.mean * cells.lengths
        weights = np.maximum(cells.lengths, 1) + self.config.regularization
        return (totals / weights).astype(np.float32)

    def expected(self, user_bias: Floats, items: Ints) -> Floats:
        item_bias: Floats = np.where(items >= 0, self.item_bias[items], 0)
        return self.data.scale.mean + user_bias + item_bias

    def score(self, queries: Queries) -> Floats:
        return block_from_pairs(self, queries)

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        return self.expected(self.fold_in(queries.histories.distinct)[rows], items)
