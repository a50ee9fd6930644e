"""Bayesian probabilistic matrix factorisation (Salakhutdinov and Mnih 2008), by Gibbs sampling.

    likelihood   y is normal around μ + b_u + c_i + p_uᵀq_i, with precision α
    prior        each [p_u, b_u] is normal, and their mean and precision are normal-Wishart;
                 likewise the items; α has a gamma prior
    prediction   the mean over the sweeps that follow the burn-in

A sweep, which is an epoch, costs rows x factors². Keeping every draw would multiply the memory by
the sweeps. The factors turn slowly, so they are averaged within a few windows of sweeps, and the
windows are laid side by side as one wider factorisation. A new user is solved for in each window.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.least_squares import gram_of
from recolab.kernels.simd import padded
from recolab.models.base import EpochConfig, Forecast, IterativeModel
from recolab.models.factors import FactorModel, Side, side_scores
from recolab.models.likelihoods import Gaussian
from recolab.models.ridge import Prior, regress
from recolab.vocabulary import Floats, Ints

INITIAL_SPREAD = 0.1
LONGEST_BURN_IN = 20
WINDOWS, SHORTEST_WINDOW = 4, 12  # when all are full, they merge in twos
PRIOR_ROWS = 2  # the weight, as a number of rows, of the belief that the mean is 0


class BPMFConfig(EpochConfig):
    n_factors: int = Field(31, ge=1)  # with the bias, two whole vectors
    max_epochs: int = Field(200, ge=1)
    patience: int = Field(50, ge=1)


class Draw(NamedTuple):
    """One sweep's state, or the sum of a window's."""

    sweeps: Floats
    user_factors: Floats
    user_bias: Floats
    item_factors: Floats
    item_bias: Floats
    prior_mean: Floats  # of the users
    prior_precision: Floats
    noise: Floats  # 1 / α

    def plus(self, other: "Draw") -> "Draw":
        return Draw(*map(np.add, self, other))


class BPMF(FactorModel[BPMFConfig], IterativeModel[BPMFConfig]):
    """Fully Bayesian factorisation, with no learning rate or penalty to tune."""

    configs = {"rating": BPMFConfig, "ranking": BPMFConfig}
    learned = ("user_variance", "item_variance", "shares", "prior_means", "prior_precisions")
    needs_ratings = True
    forecasts = True
    derived = ("users", "items", "shares")

    def train(self) -> Iterator[float]:
        config, cells = self.config, self.data.distinct
        # Short enough that early stopping cannot end within it.
        burn_in = min(LONGEST_BURN_IN, config.planned_epochs // 10, config.patience)
        self._probes = self.probe_items(cells)
        for sweep, (draw, loss) in zip(range(config.planned_epochs), self._chain(), strict=False):
            if sweep <= burn_in:
                self._windows: list[Draw] = []
                self._window_length = SHORTEST_WINDOW
                self._moments = np.zeros((2, len(cells)), np.float32)
            self._keep(draw)
            yield loss

    def _keep(self, draw: Draw) -> None:
        users, items = (
            Side(draw.user_factors, draw.user_bias),
            Side(draw.item_factors, draw.item_bias),
        )
        scores = side_scores(users, items, self.data.distinct.users, self._probes)
        self._moments[0] += scores
        self._moments[1] += np.square(scores, out=scores)
        windows = self._windows
        if len(windows) == WINDOWS and windows[-1].sweeps == self._window_length:
            windows[:] = [a.plus(b) for a, b in zip(windows[::2], windows[1::2], strict=True)]
            self._window_length *= 2
        has_room = windows and windows[-1].sweeps < self._window_length
        windows.append(windows.pop().plus(draw) if has_room else draw)

    def _chain(self) -> Iterator[tuple[Draw, float]]:
        """Each sweep's draw, and its mean squared error."""
        cells, by_item, width = self.data.distinct, self.data.by_item, self.config.n_factors
        rng, precision = np.random.default_rng(self.seed), 1.0
        ratings, item_ratings = (self.scale.standardise(c.ratings) for c in (cells, by_item))
        users, items = (
            Side.random(c.n_users, width, INITIAL_SPREAD, rng) for c in (cells, by_item)
        )

        def redraw(
            cells: Histories, ratings: Floats, own: Side, others: Side
        ) -> tuple[Side, Prior]:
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
            yield (
                Draw(np.array(1.0), *users, *items, *prior, np.array(1 / precision)),
                squares / len(cells),
            )

    @cached_property
    def shares(self) -> Floats:
        """Each window's part of the sweeps."""
        counts = np.array([window.sweeps for window in self._windows])
        return np.array(counts / counts.sum())

    @cached_property
    def users(self) -> Side:  # type: ignore[override]
        return self._joined(
            [Side(w.user_factors / w.sweeps, w.user_bias / w.sweeps) for w in self._windows]
        )

    @cached_property
    def items(self) -> Side:  # type: ignore[override]
        means = [Side(w.item_factors / w.sweeps, w.item_bias / w.sweeps) for w in self._windows]
        return self._joined(means, weighted=False)

    def _joined(self, windows: list[Side], weighted: bool = True) -> Side:
        """With one side's factors `weighted`, a score is the mean of the windows' scores."""
        parts = list(zip(self.shares, windows, strict=True))
        factors = [
            (share if weighted else 1) * side.factors[:, : self.config.n_factors]
            for share, side in parts
        ]
        bias = sum(share * side.bias for share, side in parts)
        return Side(padded(np.hstack(factors)), np.asarray(bias, np.float32))

    def finish(self) -> None:
        cells, windows = self.data.distinct, self._windows
        count = sum(window.sweeps for window in windows)
        noise = sum(window.noise for window in windows) / count
        self.prior_means = np.array([window.prior_mean / window.sweeps for window in windows])
        # In units of α, which is then not needed to fold a user in.
        self.prior_precisions = np.array([noise * w.prior_precision / w.sweeps for w in windows])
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
        return Gaussian(self.data.ratings, self.scale).forecast(scores, variances)

    def fold_in(self, cells: Histories) -> Side:
        width, ratings = self.config.n_factors, self.scale.standardise(cells.ratings)
        windows = []
        for number, prior in enumerate(zip(self.prior_means, self.prior_precisions, strict=True)):
            items = Side(self.items.factors[:, number * width :], self.items.bias)
            windows.append(regress(cells, ratings, items, width, prior=prior))
        return self._joined(windows)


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
