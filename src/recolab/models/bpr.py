"""Bayesian personalised ranking (Rendle et al. 2009): a chosen item should outscore another.

    score   f(u, i) = c_i + p_uᵀq_i
    loss    over triples (u, i, j), with d = f(u, i) - f(u, j):  -log σ(d),  or max(margin - d, 0);
            plus λ/2 times the squares of the parameters that a triple uses

Negative sampling draws j each epoch from outside the user's items, or from those that were shown
and not chosen. An epoch costs rows x factors. A new user is folded in with the same steps.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.bpr import draw_negatives, fit_users, triples_epoch
from recolab.kernels.negatives import unseen_items
from recolab.kernels.sgd import group_of, shuffled_blocks
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Around, EpochConfig, Span
from recolab.models.costs import epochs_run, factor_cost
from recolab.models.factors import FactorModel, Factors
from recolab.models.iterative import IterativeModel
from recolab.models.scaling import penalty_per_row
from recolab.types import Floats, Task

NOISE_MULTIPLE = {"log": 0.05, "hinge": 0.15}
INITIAL_SPREAD = 0.03
MOST_WORKERS = 8
ITEMS_FOR_A_WORKER = 128  # with fewer, an epoch's negatives would be a poor sample
FOLD_IN_STEPS, FOLD_IN_RATE = 4000, 0.05


class BPRConfig(EpochConfig):
    n_factors: int = Field(128, ge=1)
    loss: Literal["log", "hinge"] = "log"
    margin: float = Field(1, gt=0)
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    learning_rate: float = Field(0.05, gt=0)  # decays linearly to 0 over the planned epochs
    skipped_share: float = Field(0.5, ge=0, le=1)  # of negatives, where the log has label-0 rows
    max_epochs: int = Field(100, ge=1)
    patience: int = Field(30, ge=1)

    search = {
        "n_factors": Span(16, 256),
        "regularization": Around(4),
        "learning_rate": Span(0.01, 0.2),
    }


class BPR(FactorModel[BPRConfig], IterativeModel[BPRConfig]):
    """Pairwise ranking, with the log or the hinge loss."""

    configs = {"ranking": BPRConfig}
    traits = Traits(serves_histories=("ranking",))

    @property
    def penalty(self) -> float:
        multiple = NOISE_MULTIPLE[self.config.loss]
        return penalty_per_row(self.config.regularization, multiple, self.data)

    @property
    def margin(self) -> float:
        """Return the hinge's margin, or 0, which tells the kernels to use the log loss."""
        return self.config.margin if self.config.loss == "hinge" else 0

    def train(self) -> Iterator[float]:
        config, cells, rng = self.config, self.data.distinct, np.random.default_rng(self.seed)
        self.users = Factors.random(cells.n_users, config.n_factors, INITIAL_SPREAD, rng)
        self.items = Factors.random(cells.n_items, config.n_factors, INITIAL_SPREAD, rng)
        n_workers = MOST_WORKERS
        while n_workers > 1 and n_workers * ITEMS_FOR_A_WORKER > cells.n_items:
            n_workers //= 2
        n_groups = 2 * n_workers
        blocks = n_groups * group_of(cells.users, cells.n_users, n_workers)
        blocks += group_of(cells.items, cells.n_items, n_groups)
        order, starts = shuffled_blocks(blocks, n_workers * n_groups, rng)
        users, items = cells.users[order], cells.items[order]
        places, negatives = np.empty_like(order), np.empty_like(items)
        places[order] = np.arange(len(order))
        user_bounds, item_bounds = [
            -(-np.arange(n + 1) * count // n)
            for count, n in ((cells.n_users, n_workers), (cells.n_items, n_groups))
        ]
        skipped = (self.data.skipped or Histories.empty(cells.n_users, cells.n_items)).distinct
        for epoch in range(config.planned_epochs):
            draw_negatives(
                cells.offsets,
                cells.items,
                skipped.offsets,
                skipped.items,
                config.skipped_share,
                user_bounds,
                item_bounds,
                2 * (epoch % n_workers) + 1,
                rng.integers(2**63, dtype=np.uint64),
                places,
                negatives,
            )
            yield triples_epoch(
                users,
                items,
                negatives,
                starts,
                rng.permutation(n_groups),
                self.users.factors,
                *self.items,
                np.float32(config.learning_rate * (1 - epoch / config.planned_epochs)),
                np.float32(self.penalty),
                np.float32(self.margin),
            )

    @classmethod
    def cost(cls, config: BPRConfig, task: Task, shape: Shape) -> Cost:
        an_epoch = 5e-10 * config.n_factors * shape.n_rows
        return factor_cost(shape, task, config.n_factors, an_epoch, epochs_run(config, 50))

    def fold_in(self, cells: Histories) -> Factors:
        return fold_in_pairwise(cells, self.items, self.penalty, self.margin)


def fold_in_pairwise(
    cells: Histories, items: Factors, penalty: float, margin: float = 0, usual: Floats | None = None
) -> Factors:
    """Fit new users' factors by BPR steps. The penalty pulls them towards `usual`, or else 0."""
    # All users share these draws, so that a list does not depend on the rest of the batch.
    draws = np.tile(np.random.default_rng(0).random(FOLD_IN_STEPS), (cells.n_users, 1))
    everyone = np.arange(cells.n_users, dtype=np.int32)
    negatives = unseen_items(cells.offsets, cells.items, cells.n_items, everyone, draws)
    users = Factors.zeros(cells.n_users, items.factors.shape[1])
    if usual is not None:
        users.factors[:] = usual
    settings = np.array([FOLD_IN_RATE, penalty, margin], np.float32)
    fit_users(cells.offsets, cells.items, negatives, users.factors, *items, *settings)
    return users
