"""Matrix factorisation by stochastic gradient descent (Koren, Bell and Volinsky 2009).

    prediction   μ + b_u + c_i + p_uᵀq_i
    loss         Σ over observed cells of e² + λ (b_u² + c_i² + ‖p_u‖² + ‖q_i‖²),  e = y - ŷ
    update       b_u += ρ (e - λ b_u);  p_u += ρ (e q_i - λ p_u);  likewise c_i and q_i

An epoch costs rows x factors. A new user's part of the loss is solved exactly.

With `propensity_weights`, a cell counts in inverse proportion to its probability of observation
(Schnabel et al. 2016), so that the loss is that of all cells. A heavy cell is visited more often
rather than with a longer step, which could overshoot.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.data.training_data import RatingScale
from recolab.kernels.sgd import GROUPS, group_of, sgd_epoch, shuffled_blocks
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Around, EpochConfig, Span
from recolab.models.costs import epochs_run, factor_cost
from recolab.models.factors import FactorModel, Factors, regress
from recolab.models.iterative import IterativeModel
from recolab.models.scaling import penalty_per_row
from recolab.types import Floats, Ints, Task

NOISE_MULTIPLE = 0.34
INITIAL_SPREAD = 0.03


class MFConfig(EpochConfig):
    n_factors: int = Field(100, ge=1)
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    learning_rate: float = Field(0.013, gt=0)  # decays linearly to 0 over the planned epochs
    biases: bool = True
    propensity_weights: bool = False
    max_epochs: int = Field(100, ge=1)
    patience: int = Field(20, ge=1)

    search = {
        "n_factors": Span(8, 256),
        "regularization": Around(4),
        "learning_rate": Span(0.003, 0.05),
    }


class MatrixFactorisation(FactorModel[MFConfig], IterativeModel[MFConfig]):
    """Matrix factorisation with biases, by SGD."""

    configs = {"rating": MFConfig, "ranking": MFConfig}
    traits = Traits(needs_ratings=True, serves_histories=("rating", "ranking"))

    @classmethod
    def traits_with(cls, config: MFConfig) -> Traits:
        return replace(cls.traits, uses_propensities=config.propensity_weights)

    @property
    def penalty(self) -> float:
        return penalty_per_row(self.config.regularization, NOISE_MULTIPLE, self.data)

    @cached_property
    def scale(self) -> RatingScale:
        cells, plain = self.data.distinct, self.data.scale
        if cells.weights is None:
            return plain
        return RatingScale(float(np.average(cells.ratings, weights=cells.weights)), plain.spread)

    def output(self, scores: Floats) -> Floats:
        return self.scale.rating(scores)

    def train(self) -> Iterator[float]:
        config, cells = self.config, self.data.distinct
        rng = np.random.default_rng(self.seed)
        self.users = Factors.random(cells.n_users, config.n_factors, INITIAL_SPREAD, rng)
        self.items = Factors.random(cells.n_items, config.n_factors, INITIAL_SPREAD, rng)
        for epoch, visits in zip(range(config.planned_epochs), self._visits(rng), strict=False):
            rate = np.float32(config.learning_rate * (1 - epoch / config.planned_epochs))
            yield sgd_epoch(
                *visits,
                rng.permutation(GROUPS),
                *self.users,
                *self.items,
                rate,
                rate if config.biases else np.float32(0),
                np.float32(self.penalty),
            )

    def _visits(self, rng: np.random.Generator) -> Iterator[tuple[Ints, Ints, Floats, Ints]]:
        """Yield each epoch's users, items and ratings, and where each block starts among them."""
        cells = self.data.distinct

        def shuffled(users: Ints, items: Ints, ratings: Floats) -> tuple[Ints, Ints, Floats, Ints]:
            blocks = GROUPS * group_of(users, cells.n_users, GROUPS)
            blocks += group_of(items, cells.n_items, GROUPS)
            order, starts = shuffled_blocks(blocks, GROUPS * GROUPS, rng)
            return users[order], items[order], self.scale.standardise(ratings[order]), starts

        if cells.weights is None:
            yield from repeat(shuffled(cells.users, cells.items, cells.ratings))
            return
        due = np.cumsum(cells.weights, dtype=np.float64)
        while True:  # a cell of weight 2.3 is visited twice, or three times in 30% of epochs
            counts = np.diff((due + rng.random()).astype(int), prepend=0)
            rows = np.arange(len(cells)).repeat(counts)
            yield shuffled(cells.users[rows], cells.items[rows], cells.ratings[rows])

    @classmethod
    def cost(cls, config: MFConfig, task: Task, shape: Shape) -> Cost:
        an_epoch = 2e-10 * config.n_factors * shape.n_rows
        return factor_cost(shape, task, config.n_factors, an_epoch, epochs_run(config, 60))

    def fold_in(self, cells: Histories) -> Factors:
        weights = cells.weights
        counts = np.bincount(cells.users, weights, cells.n_users)
        return regress(
            cells,
            self.scale.standardise(cells.ratings),
            self.items,
            self.config.n_factors,
            weights=1 if weights is None else weights,
            ridges=self.penalty * counts,
            biases=self.config.biases,
        )
