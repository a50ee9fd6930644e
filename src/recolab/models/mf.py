"""Matrix factorisation by stochastic gradient descent (Koren, Bell and Volinsky 2009).

    prediction   μ + b_u + c_i + p_uᵀq_i
    loss         Σ over observed cells of e² + λ (b_u² + c_i² + ‖p_u‖² + ‖q_i‖²),  e = y - ŷ
    update       b_u += ρ (e - λ b_u);  p_u += ρ (e q_i - λ p_u);  likewise c_i and q_i

An epoch costs rows x factors. A new user's part of the loss is solved exactly.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.sgd import GROUPS, group_of, sgd_epoch, shuffled_blocks
from recolab.models.base import IterativeModel
from recolab.models.config import Around, EpochConfig, Span
from recolab.models.factors import FactorModel, Side
from recolab.models.ridge import regress

NOISE_MULTIPLE = 0.34
INITIAL_SPREAD = 0.03


class MFConfig(EpochConfig):
    n_factors: int = Field(100, ge=1)
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    learning_rate: float = Field(0.013, gt=0)  # falls in a line to 0 over the planned epochs
    biases: bool = True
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
    needs_ratings = True

    @property
    def penalty(self) -> float:
        return self.penalty_per_row(self.config.regularization, NOISE_MULTIPLE)

    def train(self) -> Iterator[float]:
        config, cells = self.config, self.data.distinct
        rng = np.random.default_rng(self.seed)
        self.users = Side.random(cells.n_users, config.n_factors, INITIAL_SPREAD, rng)
        self.items = Side.random(cells.n_items, config.n_factors, INITIAL_SPREAD, rng)
        blocks = GROUPS * group_of(cells.users, cells.n_users, GROUPS)
        blocks += group_of(cells.items, cells.n_items, GROUPS)
        order, starts = shuffled_blocks(blocks, GROUPS * GROUPS, rng)
        users, items = cells.users[order], cells.items[order]
        ratings = self.scale.standardise(cells.ratings[order])
        for epoch in range(config.planned_epochs):
            rate = np.float32(config.learning_rate * (1 - epoch / config.planned_epochs))
            yield sgd_epoch(
                users,
                items,
                ratings,
                starts,
                rng.permutation(GROUPS),
                *self.users,
                *self.items,
                rate,
                rate if config.biases else np.float32(0),
                np.float32(self.penalty),
            )

    def fold_in(self, cells: Histories) -> Side:
        return regress(
            cells,
            self.scale.standardise(cells.ratings),
            self.items,
            self.config.n_factors,
            ridges=self.penalty * cells.lengths,
            biases=self.config.biases,
        )
