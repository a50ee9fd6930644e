"""Bayesian probabilistic matrix factorisation (Salakhutdinov and Mnih 2008), by Gibbs sampling.

    likelihood   y is normal around μ + b_u + c_i + p_uᵀq_i, with precision α
    prior        each [p_u, b_u] is normal, and their mean and precision are normal-Wishart;
                 likewise the items; α has a gamma prior
    prediction   the mean over the sweeps that follow the burn-in

A sweep, which is an epoch, costs rows x factors². The samples are averaged within a few windows of
sweeps (see `windows.py`), and a new user is folded in once for each window.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.least_squares import gram_of
from recolab.kernels.products import block_scores
from recolab.kernels.simd import padded
from recolab.models.abilities import Cost, Forecast, Shape
from recolab.models.base import Traits
from recolab.models.config import EpochConfig, Span
from recolab.models.costs import epochs_run, factor_cost, solving_seconds
from recolab.models.factors import FactorModel, Factors, Prior, regress, side_scores
from recolab.models.iterative import IterativeModel
from recolab.models.likelihoods import Gaussian
from recolab.models.queries import Queries
from recolab.models.windows import WINDOWS, Draw, Windows, burn_in, side_by_side
from recolab.types import SIDES, Array, Floats, Ints, Role, Task

INITIAL_SPREAD = 0.1
PRIOR_ROWS = 2  # the strength of the prior on a mean of 0, as a number of rows
VARIANCES = ("user_variance", "item_variance")


class BPMFConfig(EpochConfig):
    n_factors: int = Field(31, ge=1)  # with the bias, this fills two SIMD vectors
    max_epochs: int = Field(200, ge=1)
    patience: int = Field(50, ge=1)

    search = {"n_factors": Span(4, 64)}


class BPMF(FactorModel[BPMFConfig], IterativeModel[BPMFConfig]):
    """Fully Bayesian factorisation, with no learning rate or penalty to tune."""

    configs = {"rating": BPMFConfig, "ranking": BPMFConfig}
    learned = (*VARIANCES, "noise", "shares", "prior_means", "prior_precisions")
    traits = Traits(needs_ratings=True, serves_histories=("rating", "ranking"))
    derived = ("item_table", "users", "items", "shares")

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

    @classmethod
    def cost(cls, config: BPMFConfig, task: Task, shape: Shape) -> Cost:
        a_sweep = 1.3 * solving_seconds(shape, config.n_factors)
        return factor_cost(
            shape, task, WINDOWS * config.n_factors, a_sweep, epochs_run(config, 150)
        )

    def _chain(self) -> Iterator[tuple[Draw, float]]:
        """Yield each sweep's sample and mean squared error. It has the users' prior, and 1 / α."""
        cells, by_item, width = self.data.distinct, self.data.by_item, self.config.n_factors
        rng, precision = np.random.default_rng(self.seed), 1.0
        ratings, item_ratings = (self.data.scale.standardise(c.ratings) for c in (cells, by_item))
        users = Factors.random(cells.n_users, width, INITIAL_SPREAD, rng)
        items = Factors.random(cells.n_items, width, INITIAL_SPREAD, rng)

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
            draw = users.arrays("user") | items.arrays("item") | {"noise": np.array(1 / precision)}
            yield draw | {"prior_mean": prior[0], "prior_precision": prior[1]}, squares / len(cells)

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
        # These are in units of α, so folding in a user does not need α.
        self.prior_precisions = noise * windows.means("prior_precision")
        # Split the samples' variance on random pairs into a user's part and an item's part.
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
        """Sample each user as in one more sweep, and add noise with each item's variance."""
        shape = len(queries), self.config.n_factors + 1
        noise = np.float32(self.noise**0.5) * rng.standard_normal(shape, np.float32)
        window = int(rng.choice(len(self.shares), p=self.shares))
        users = self._solved(queries.histories.distinct, window, noise)
        own = self._items_in(window).take(items)
        scores = block_scores(*users, padded(own.factors[:, : self.config.n_factors]), own.bias)
        spreads = np.sqrt(np.maximum(self.item_variance[items] - self.noise / 2, 0))
        return self.output(scores + spreads * rng.standard_normal(scores.shape, np.float32))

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
        # Older saved models lack the noise. Each variance is at least half of it.
        floor = min(arrays[name].min() for name in VARIANCES)
        super().restore({"noise": 2 * floor, **arrays})


def draw_prior(rows: Floats, rng: np.random.Generator) -> Prior:
    """Sample a mean and a precision from their normal-Wishart posterior."""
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
