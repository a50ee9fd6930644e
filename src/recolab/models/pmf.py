"""Probabilistic matrix factorisation (Mnih and Salakhutdinov 2007), fitted by MAP.

    score        f = b_u + c_i + p_uᵀq_i
    likelihood   Gaussian around μ + f;  Poisson with log rate μ + f;  or binomial with logit μ + f
    prior        normal around 0, with the penalties of `als` as its precisions
    update       one Newton step for each user, then for each item

With the Gaussian, a step is exact and the ratings are those of `als`. Its predictive variance adds
the uncertainty of the user's and the item's parameters, by Laplace's approximation, to the noise.
An epoch costs rows x factors². A new user is folded in with a few such steps.
"""

from functools import cached_property
from typing import Literal

import numpy as np

from recolab.data.histories import Histories
from recolab.models.abilities import Forecast
from recolab.models.als import ALS, ALSConfig
from recolab.models.factors import Factors, side_scores
from recolab.models.likelihoods import LIKELIHOODS, Likelihood
from recolab.types import Floats, Ints

FOLD_IN_STEPS = 10
LAPLACE_DRAWS = 4
SMALLEST_SHARE_LEFT = 0.1


class PMFConfig(ALSConfig):
    likelihood: Literal["gaussian", "poisson", "binomial"] = "gaussian"


class PMF(ALS[PMFConfig]):
    """Factorisation with a Gaussian, Poisson or binomial likelihood."""

    configs = {"rating": PMFConfig, "ranking": PMFConfig}
    learned = ("user_variance", "item_variance")  # each includes half of the noise variance

    @cached_property
    def likelihood(self) -> Likelihood:
        return LIKELIHOODS[self.config.likelihood](self.data.distinct.ratings, self.data.scale)

    def output(self, scores: Floats) -> Floats:
        return self.likelihood.mean(scores)

    def working_targets(
        self, cells: Histories, own: Factors, others: Factors
    ) -> tuple[Floats, Floats | float]:
        scores = side_scores(own, others, cells.users, cells.items)
        slopes, curvatures = self.likelihood.newton(cells.ratings, scores)
        return scores + slopes / curvatures, curvatures

    def fold_in(self, cells: Histories) -> Factors:
        users = Factors.zeros(cells.n_users, self.config.n_factors)
        for _ in range(FOLD_IN_STEPS):
            users = self.step(cells, users, self.items, self.data.distinct)
        return users

    def finish(self) -> None:
        cells, rng = self.data.distinct, np.random.default_rng([self.seed, 1])
        users_share, of_users = self._leverages(cells, self.users, self.items, rng)
        items_share, of_items = self._leverages(self.data.by_item, self.items, self.users, rng)
        # The fit has absorbed these shares of the noise, so the training error understates it.
        noise = self.squared_error() / max(1 - users_share - items_share, SMALLEST_SHARE_LEFT)
        self.user_variance, self.item_variance = noise * (0.5 + of_users), noise * (0.5 + of_items)

    def forecast(self, users: Ints, items: Ints) -> Forecast:
        variances = self.user_variance[users] + self.item_variance[items]
        return self.likelihood.forecast(
            side_scores(self.users, self.items, users, items), variances
        )

    def _leverages(
        self, cells: Histories, own: Factors, others: Factors, rng: np.random.Generator
    ) -> tuple[float, Floats]:
        """Estimate the variance that one side's parameters add to a score, in units of the noise.

        Return its mean over the training cells, and each user's or item's mean over random cells.
        """
        both = (cells.items, self.probe_items(cells))

        def scores(noise: Floats | None) -> Floats:
            draw = self.step(cells, own, others, cells, noise)
            return np.array([side_scores(draw, others, cells.users, items) for items in both])

        centre, shape = scores(None), (cells.n_users, self.config.n_factors + 1)
        squares = np.zeros_like(centre)
        for _ in range(LAPLACE_DRAWS):
            squares += np.square(scores(rng.standard_normal(shape, np.float32)) - centre)
        fitted, probed = squares / LAPLACE_DRAWS
        return float(fitted.mean()), np.bincount(cells.users, probed) / cells.lengths
