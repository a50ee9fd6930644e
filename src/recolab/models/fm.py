"""A factorisation machine (Rendle 2012), by stochastic gradient descent.

    score   μ + Σ_j w_j x_j + Σ_{j<l} (v_jᵀv_l) x_j x_l,  over a row's non-zero features
    loss    rating: squared error;  ranking: pairwise, -log σ(score - a negative's score), or
            logistic, against fresh negatives;  plus λ/2 (w_j² + ‖v_j‖²) x_j² for each use

An epoch costs non-zeros x factors. The features are the user's id and the item's id, so a score
is that of a factor model, and a new user is folded in as there.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels import machine
from recolab.models.base import EpochConfig, IterativeModel
from recolab.models.bpr import fold_in_pairwise
from recolab.models.factors import FactorModel, Side
from recolab.models.ridge import regress
from recolab.vocabulary import Floats, Ints

LOSSES = {"squared": machine.SQUARED, "logistic": machine.LOGISTIC, "pairwise": machine.PAIRWISE}
NOISE_MULTIPLE = {"squared": 0.35, "logistic": 0.07, "pairwise": 0.05}
INITIAL_SPREAD = 0.03
MOST_STEPS_AT_ONCE = 40
CELLS_AT_ONCE = 2**18


class FMConfig(EpochConfig):
    n_factors: int = Field(64, ge=1)
    loss: Literal["squared", "logistic", "pairwise"]
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    learning_rate: float = Field(0.03, gt=0)  # falls in a line to 0 over the planned epochs
    max_epochs: int = Field(60, ge=1)
    patience: int = Field(20, ge=1)


class FMRatingConfig(FMConfig):
    loss: Literal["squared"] = "squared"


class FMRankingConfig(FMConfig):
    loss: Literal["logistic", "pairwise"] = "pairwise"
    learning_rate: float = Field(0.08, gt=0)


class FactorisationMachine(FactorModel[FMConfig], IterativeModel[FMConfig]):
    """Every pair of features interacts through their factors."""

    configs = {"rating": FMRatingConfig, "ranking": FMRankingConfig}

    @property
    def penalty(self) -> float:
        return self.penalty_per_row(self.config.regularization, NOISE_MULTIPLE[self.config.loss])

    def train(self) -> Iterator[float]:
        config, cells, rng = self.config, self.data.distinct, np.random.default_rng(self.seed)
        factors, weights = Side.random(
            cells.n_users + cells.n_items, config.n_factors, INITIAL_SPREAD, rng
        )
        self.users, self.items = map(
            Side, *(np.split(a, [cells.n_users]) for a in (factors, weights))
        )
        uses = np.concatenate([cells.lengths, self.data.by_item.lengths])
        # A batch's steps all start from the same scores, so a common feature would overshoot.
        slowing = 1 + uses * min(1, machine.BATCH / len(cells)) / MOST_STEPS_AT_ONCE
        for epoch in range(config.planned_epochs):
            rate = config.learning_rate * (1 - epoch / config.planned_epochs)
            loss, order = 0.0, rng.permutation(len(cells))
            for start in range(0, len(order), CELLS_AT_ONCE):
                features, targets = self._rows(order[start : start + CELLS_AT_ONCE], rng)
                loss += machine.machine_epoch(
                    features,
                    np.ones(features.shape, np.float32),
                    targets,
                    LOSSES[config.loss],
                    weights,
                    factors,
                    (rate / slowing).astype(np.float32),
                    np.float32(self.penalty),
                )
            yield loss / len(cells)

    def _rows(self, numbers: Ints, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Each row's features and target. In ranking, a negative follows each positive."""
        cells = self.data.distinct
        users, items = cells.users[numbers], cells.items[numbers]
        if self.task == "rating":
            targets = self.scale.standardise(cells.ratings[numbers])
        else:
            pairs = np.column_stack([items, self.negatives(users, 1, rng)])
            drawn = pairs[:, 1] >= 0
            users, items = users[drawn].repeat(2), pairs[drawn].ravel()
            targets = np.tile(np.array([1, -1], np.float32), len(users) // 2)
        return np.column_stack([users, cells.n_users + items]), targets

    def fold_in(self, cells: Histories) -> Side:
        if self.task == "ranking":
            return fold_in_pairwise(cells, self.items, 2 * self.penalty)  # a user is in both rows
        ratings, ridges = self.scale.standardise(cells.ratings), self.penalty * cells.lengths
        return regress(cells, ratings, self.items, self.config.n_factors, ridges=ridges)
