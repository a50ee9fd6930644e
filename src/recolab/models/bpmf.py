"""Bayesian probabilistic matrix factorisation (Salakhutdinov and Mnih 2008), by Gibbs sampling.

    likelihood   y is normal around μ + b_u + c_i + p_uᵀq_i, with precision α
    prior        each [p_u, b_u] is normal, and their mean and precision are normal-Wishart;
                 likewise the items; α has a gamma prior
    prediction   the mean over the sweeps that follow the burn-in

A sweep, which is an epoch, costs rows x factors². The draws are averaged within a few `windows`,
and a new user is solved for in each.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.least_squares import gram_of
from recolab.kernels.products import block_scores
from recolab.kernels.simd import padded
from recolab.models.abilities import Forecast
from recolab.models.base import Traits
from recolab.models.config import EpochConfig, Span
from recolab.models.factors import FactorModel, Factors, side_scores
from recolab.models.iterative import IterativeModel
from recolab.models.likelihoods import Gaussian
from recolab.models.queries import Queries
from recolab.models.ridge import Prior, regress
from recolab.models.windows import Draw, Windows, burn_in, side_by_side
from recolab.types import SIDES, Array, Floats, Ints, Role

INITIAL_SPREAD = 0.1
PRIOR_ROWS = 2  # the weight, as a number of rows, of the belief that the mean is 0
# The prior is the users', and the noise is 1 / α.
DRAWN = (
    "user_factors",
    "user_bias",
    "item_factors",
    "item_bias",
    "prior_mean",
    "prior_precision",
    "noise",
)
VARIANCES = ("user_variance", "item_variance")


class BPMFConfig(EpochConfig):
    n_factors: int = Field(31, ge=1)  # with the bias, two whole vectors
    max_epochs: int = Field(200, ge=1)
    patience: int = Field(50, ge=1)

    search = {"n_factors": Span(4, 64)}


class BPMF(FactorModel[BPMFConfig], IterativeModel[BPMFConfig]):
    """Fully Bayesian factorisation, with no learning rate or penalty to tune."""

    configs = {"rating": BPMFConfig, "ranking": BPMFConfig}
    learned = (*VARIANCES, "noise", "shares", "prior_means", "prior_precisions")
    traits = Traits(needs_ratings=True, serves_histories=("rating", "ranking"))
    derived = ("users", "items", "shares")

    def train(self) -> Iterator[float]:
        config, cells = self.config, self.data.distinct
        self._probes = self.probe_items(cells)
        for sweep, (draw, loss) in zip(range(config.planned_epochs), self._chain(), strict=False):
            if sweep <= burn_in(config):
                self._windows = Windows()
                self._moments = np.zeros((2, len(cells)), np.float32)
            self._windows.add(draw)
            users, items = (Factors(draw[f"{r}_factors"], draw[f"{r}_bias"]) for r in SIDES)
            scores = side_scores(users, items, cells.users, self._probes)
            self._moments[0] += scores
            self._moments[1] += np.square(scores, out=scores)
            yield loss

    def _chain(self) -> Iterator[tuple[Draw, float]]:
        """Each sweep's draw, and its mean squared error."""
        cells, by_item, width = self.data.distinct, self.data.by_item, self.config.n_factors
        rng, precision = np.random.default_rng(self.seed), 1.0
        ratings, item_ratings = (self.data.scale.standardise(c.ratings) for c in (cells, by_item))
        users, items = (
            Factors.random(c.n_users, width, INITIAL_SPREAD, rng) for c in (cells, by_item)
        )

        def redraw(
            cells: Histories, ratings: Floats, own: Factors, others: Factors
        ) -> tuple[Factors, Prior]:
            prior = draw_prior(np.column_stack([own.factors[:, :width], own.bias]), rng)
            noise = rng.standard_normal((cells.n_users, width + 1), np.float32)
            return regress(
                cells, ratings, others, width, weights=precision, prior=prior, noise=noise
            ), prior

        while True:
            items, _ = redraw(by_item, item_ratings, items, users)
            users, prior = redraw(cells, ratings, users, items)
            errors = side_scores(users, items, cells.users, cells.items)
            errors -= ratings
            squares = float(np.square(errors, out=errors).sum())
            precision = rng.gamma((1 + len(cells)) / 2, 2 / (1 + squares))
            parts = (*users, *items, *prior, np.array(1 / precision))
            yield dict(zip(DRAWN, parts, strict=True)), squares / len(cells)

    @cached_property
    def shares(self) -> Floats:
        return self._windows.shares

    @cached_property
    def users(self) -> Factors:  # type: ignore[override]
        return self._mean("user")

    @cached_property
    def items(self) -> Factors:  # type: ignore[override]
        return self._mean("item")

    def _mean(self, role: Role) -> Factors:
        means = map(Factors, *(self._windows.means(f"{role}_{part}") for part in Factors._fields))
        return side_by_side(list(means), self.shares, self.config.n_factors, role == "user")

    def finish(self) -> None:
        cells, windows = self.data.distinct, self._windows
        count = sum(window["sweeps"] for window in windows.sums)
        self.noise = noise = self.shares @ windows.means("noise")
        self.prior_means = windows.means("prior_mean")
        # In units of α, which is then not needed to fold a user in.
        self.prior_precisions = noise * windows.means("prior_precision")
        # How far the draws disagree on a probe, as a user's part plus an item's part.
        spread = self._moments[1] / count - np.square(self._moments[0] / count)
        self.user_variance, self.item_variance = (
            noise / 2
            + np.maximum(np.bincount(rows, spread) / np.bincount(rows) - spread.mean() / 2, 0)
            for rows in (cells.users, self._probes)
        )

    def forecast(self, users: Ints, items: Ints) -> Forecast:
        variances = self.user_variance[users] + self.item_variance[items]
        scores = side_scores(self.users, self.items, users, items)
        return Gaussian(self.data.ratings, self.data.scale).forecast(scores, variances)

    def draw_scores(self, queries: Queries, items: Ints, rng: np.random.Generator) -> Floats:
        """A user is drawn as in one more sweep. An item adds the variance that it had in them."""
        shape = len(queries), self.config.n_factors + 1
        noise = np.float32(self.noise**0.5) * rng.standard_normal(shape, np.float32)
        window = int(rng.choice(len(self.shares), p=self.shares))
        users = self._solved(queries.histories.distinct, window, noise)
        own = self._items_in(window).take(items)
        scores = block_scores(*users, padded(own.factors[:, : self.config.n_factors]), own.bias)
        doubts = np.sqrt(np.maximum(self.item_variance[items] - self.noise / 2, 0))
        return self.output(scores + doubts * rng.standard_normal(scores.shape, np.float32))

    def fold_in(self, cells: Histories) -> Factors:
        windows = [self._solved(cells, window) for window in range(len(self.shares))]
        return side_by_side(windows, self.shares, self.config.n_factors, weighted=True)

    def _solved(self, cells: Histories, window: int, noise: Floats | None = None) -> Factors:
        prior = self.prior_means[window], self.prior_precisions[window]
        ratings, items = self.data.scale.standardise(cells.ratings), self._items_in(window)
        return regress(cells, ratings, items, self.config.n_factors, prior=prior, noise=noise)

    def _items_in(self, window: int) -> Factors:
        return Factors(self.items.factors[:, window * self.config.n_factors :], self.items.bias)

    def restore(self, arrays: Mapping[str, Array]) -> None:
        # Some saved models lack the noise. Half of it is the floor of each variance.
        floor = min(arrays[name].min() for name in VARIANCES)
        super().restore({"noise": 2 * floor, **arrays})


def draw_prior(rows: Floats, rng: np.random.Generator) -> Prior:
    """A mean and a precision from their normal-Wishart posterior."""
    (count, size), mean = rows.shape, rows.mean(axis=0, dtype=np.float64)
    weight = count + PRIOR_ROWS
    scatter = np.eye(size) + gram_of(padded(rows - mean))[:size, :size]
    scatter += PRIOR_ROWS * count / weight * np.outer(mean, mean)
    # Bartlett's decomposition of a Wishart draw.
    lower = np.tril(rng.standard_normal((size, size)), -1)
    lower += np.diag(np.sqrt(rng.chisquare(count + size - np.arange(size))))
    root = np.linalg.cholesky(np.linalg.inv(scatter)) @ lower
    shift = np.linalg.solve(root.T, rng.standard_normal(size)) / np.sqrt(weight)
    return count / weight * mean + shift, root @ root.T
