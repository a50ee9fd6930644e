"""Implicit alternating least squares (Hu, Koren and Volinsky 2008; Rendle et al. 2022).

    score   p_uᵀq_i
    loss    Σ observed w (1 - score)² + α Σ all cells score² + Σ_u λ_u ‖p_u‖² + Σ_i λ_i ‖q_i‖²
            λ_u = λ (the user's items + α x all items)^ν,  and likewise λ_i
            w = the cell's strength / (the item's users)^b,  where the divisors are scaled to leave
            the mean weight as it was

The sum over all cells is a factors x factors Gram matrix. The loss does not change when both sides
are rotated alike, so each solve first turns them to where that matrix is diagonal. An epoch costs
rows x factors plus (users + items) x factors².

A user's part of the loss is solved exactly when they ask. That is so quick for a short history that
only the users with a long one have their vector kept.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from recolab.data.histories import Histories
from recolab.kernels.conjugate import improve_rows
from recolab.kernels.least_squares import gram_of
from recolab.kernels.products import block_scores, sum_rows
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Around, DecayConfig, EpochConfig, Span
from recolab.models.costs import epochs_run, factor_cost
from recolab.models.factors import FactorModel, Factors
from recolab.models.iterative import IterativeModel
from recolab.models.queries import Queries
from recolab.models.scaling import floored, noise_level
from recolab.models.strengths import StrengthModel
from recolab.types import Floats, Ints, Task

# The defaults move from the first value to the second as the data gets sparse.
NOISE_MULTIPLES, POPULARITY_SCALINGS = (0.45, 0.25), (0, 0.25)
# By default, all cells together weigh this many times the observed ones, up to a limit on α.
UNOBSERVED_MULTIPLE, MOST_UNOBSERVED_WEIGHT = 40, 0.7
# By default, the items get this many factors for each cell, or share a table of this size.
FACTORS_FOR_A_CELL, FREE_FACTORS, FEWEST_FACTORS, MOST_FACTORS = 24, 2**23, 64, 256
INITIAL_SCALE = 0.5
LONGEST_UNKEPT = 16  # the items of a user whose vector is not kept
FOLD_IN_STEPS = 64
ROTATED_AT_ONCE = 2048


class IALSConfig(EpochConfig, DecayConfig):
    n_factors: int | None = Field(None, ge=1)  # None follows the cells for each item
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    unobserved_weight: float | None = Field(None, gt=0)  # α; None follows the data's density
    popularity_scaling: float | None = Field(None, ge=0, le=1)  # b; None follows it too
    frequency_scaling: float = Field(0, ge=0, le=1)  # ν; 0 gives every row the same penalty
    n_steps: int = Field(3, ge=1)  # of conjugate gradient, in each solve
    max_epochs: int = Field(15, ge=1)
    patience: int = Field(3, ge=1)

    search = {
        "n_factors": Span(16, 512),
        "regularization": Around(4),
        "unobserved_weight": Span(0.001, 2),
        "popularity_scaling": Span(0, 0.5),
    }


class IALS(StrengthModel[IALSConfig], FactorModel[IALSConfig], IterativeModel[IALSConfig]):
    """Weighted least squares over all cells, for implicit feedback."""

    configs = {"ranking": IALSConfig}
    learned = ("spectrum", "kept_users")
    remembered = ("penalty", "unobserved_weight", "_item_weights", "_usual_fading")
    traits = Traits(uses_weights=True, serves_histories=("ranking",))
    spectrum: Floats  # the diagonal of the items' Gram matrix, which has nothing else
    kept_users: Ints  # in rising order; `users` has a row for each

    def train(self) -> Iterator[float]:
        config, cells = self.config, self.by_user
        width = config.n_factors or usual_factors(cells.n_items, len(cells))
        self.users = users = self._first_users(width)
        self.items = Factors.zeros(cells.n_items, width)
        total = float(cells.ratings.sum(dtype=np.float64))
        # A query fades from its own last event, so under a half-life it has a vector of its own.
        self.kept_users = np.arange(cells.n_users if self.half_life == math.inf else 0)
        for _ in range(config.planned_epochs):
            self._improve(self.by_item, self.items.factors, users.factors, width)
            self.spectrum, loss = self._improve(cells, users.factors, self.items.factors, width)
            yield 1 + loss / total

    @classmethod
    def cost(cls, config: IALSConfig, task: Task, shape: Shape) -> Cost:
        n_users, n_items, n_rows = shape.n_users, shape.n_items, shape.n_rows
        width = config.n_factors or usual_factors(n_items, n_rows)
        an_epoch = width * (1e-9 * n_rows + 7e-11 * width * (n_users + n_items))
        n_validated, n_refitted = epochs_run(config, 6)
        n_tried = 0 if config.half_life else 5
        cost = factor_cost(shape, task, width, an_epoch, (n_validated, n_refitted + n_tried))
        n_kept = n_users * math.exp(-LONGEST_UNKEPT * n_users / n_rows)
        return replace(cost, bytes=4 * width * (n_items + n_kept))

    def _first_users(self, width: int) -> Factors:
        """Estimate the leading singular vectors by one power step, which saves several epochs."""
        by_user, by_item, n_users = self.by_user.sparse, self.by_item.sparse, self.data.n_users
        users = Factors.random(n_users, width, n_users**-0.5, np.random.default_rng(self.seed))
        vectors, cells = users.factors, self.by_user
        # A user who shares no item with another starts at 0, stays there, and gets the fallback.
        is_shared = self.by_item.lengths[cells.items] > 1
        vectors[np.bincount(cells.users, is_shared, n_users) == 0] = 0
        vectors[:] = sum_rows(by_user, sum_rows(by_item, vectors))
        spectrum, axes = principal_axes(vectors, width)
        rotate(vectors, np.arange(n_users), axes / np.sqrt(spectrum)[:, None])
        spread = sum_rows(by_item, vectors)
        vectors *= INITIAL_SCALE * np.einsum("ij,ij->j", spread, spread) ** 0.25
        return users

    def finish(self) -> None:
        self.kept_users = np.flatnonzero(self.by_user.lengths > LONGEST_UNKEPT)
        if self.half_life == math.inf:
            self.users = self.users.take(self.kept_users)
        else:
            self.users = self.fold_in(self.cells_of(self.data.take(self.kept_users)))

    def asking(self, queries: Queries) -> Factors:
        users, places = Factors.zeros(len(queries), len(self.spectrum)), self._places(queries)
        kept, others = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        users.factors[kept] = self.users.factors[places[kept]]
        if len(others):
            cells = self.cells_of(queries.histories.take(others))
            users.factors[others] = self.fold_in(cells).factors
        return users

    def fold_in(self, cells: Histories) -> Factors:
        users = Factors.zeros(cells.n_users, len(self.spectrum))
        self._solve(cells, users.factors, self.items.factors, self.spectrum, FOLD_IN_STEPS)
        return users

    def contributions(self, query: Queries, items: Ints) -> Floats:
        """The user's vector is A⁻¹ Σ w q over their items, so each adds w qᵀA⁻¹q_j (Hu et al.)."""
        cells = self.cells_of(query.histories)
        scales = (self.unobserved_weight * self.spectrum + self._ridges(cells)) ** -0.5
        roots, vectors = np.sqrt(cells.ratings, dtype=float)[:, None], self.items.factors
        own, listed = roots * vectors[cells.items] * scales, (vectors[items] * scales).T
        if len(own) < len(scales):  # the same by Woodbury's identity, with a smaller matrix
            return np.asarray(roots * np.linalg.solve(np.eye(len(own)) + own @ own.T, own @ listed))
        return np.asarray(roots * own @ np.linalg.solve(np.eye(len(scales)) + own.T @ own, listed))

    def _places(self, queries: Queries) -> Ints:
        """Return each query's row of `users`, or -1 if it has to be folded in."""
        first, end = (np.searchsorted(self.kept_users, queries.users + n) for n in (0, 1))
        end[self.with_new_history(queries)] = 0
        return np.where(end > first, first, -1)

    def weighed(self, rows: Histories, fading: Floats | None) -> Histories:
        cells = super().weighed(rows, fading)
        return replace(cells, ratings=cells.ratings * self._item_weights[cells.items])

    def _improve(
        self, cells: Histories, own: Floats, others: Floats, width: int
    ) -> tuple[Floats, float]:
        """Rotate both sides and update `own`. Return the spectrum of `others`, and the loss."""
        spectrum, axes = principal_axes(others, width)
        rotate(others, np.arange(len(others)), axes)
        rotate(own, np.flatnonzero(cells.lengths > self.config.n_steps), axes)  # the rest restart
        return spectrum, self._solve(cells, own, others, spectrum, self.config.n_steps)

    def _solve(
        self, cells: Histories, own: Floats, others: Floats, spectrum: Floats, n_steps: int
    ) -> float:
        diagonal, ridges = self.unobserved_weight * spectrum, self._ridges(cells)
        losses = improve_rows(cells.sparse, others, diagonal, ridges, n_steps, own)
        return float(losses.sum(dtype=np.float64))

    def _ridges(self, cells: Histories) -> Floats:
        weights = cells.lengths + self.unobserved_weight * cells.n_items
        return (self.penalty * weights**self.config.frequency_scaling).astype(np.float32)

    @cached_property
    def _item_weights(self) -> Floats:
        power, counts = self.config.popularity_scaling, self.data.by_item.lengths
        if power is None:
            power = self._by_density(*POPULARITY_SCALINGS)
        weights = np.maximum(counts, 1.0) ** -power
        return np.asarray(weights / np.average(weights, weights=counts), np.float32)

    @cached_property
    def unobserved_weight(self) -> float:
        return self.config.unobserved_weight or self._by_density(MOST_UNOBSERVED_WEIGHT, 0)

    def _by_density(self, dense: float, sparse: float) -> float:
        """Return a value between these two, by the share of the cells that are observed."""
        density = len(self.data.distinct) / (self.data.n_users * self.data.n_items)
        dense_enough = MOST_UNOBSERVED_WEIGHT / UNOBSERVED_MULTIPLE
        return float(np.interp(density, (0, dense_enough), (sparse, dense)))

    @cached_property
    def penalty(self) -> float:
        """Return λ. By default, a typical √(λ_u λ_i) is a multiple of the noise level."""
        config, cells = self.config, self.data.distinct
        if config.regularization is not None:
            return config.regularization
        root = math.sqrt(cells.n_users * cells.n_items)
        typical_weight = len(cells) / root + self.unobserved_weight * root
        scaling = math.pow(typical_weight, config.frequency_scaling)
        return self._by_density(*NOISE_MULTIPLES) * noise_level(self.data) / scaling


def usual_factors(n_items: int, n_cells: int) -> int:
    """Return the default number of factors. A large catalogue of rare items cannot fill many."""
    suited = max(FACTORS_FOR_A_CELL * n_cells, FREE_FACTORS) // n_items // 32 * 32
    return min(max(suited, FEWEST_FACTORS), MOST_FACTORS, n_items)


def principal_axes(vectors: Floats, width: int) -> tuple[Floats, Floats]:
    """Return the eigenvalues of the vectors' Gram matrix, and its eigenvectors as rows.

    Only the first `width` columns are turned, so that the padding stays 0.
    """
    gram = gram_of(vectors).astype(np.float64)
    values, axes = np.zeros(len(gram), np.float32), np.eye(len(gram), dtype=np.float32)
    if np.isfinite(gram).all():
        with _thread_pools().limit(limits=1, user_api="blas"):  # or the bits would depend on them
            values[:width], axes.T[:width, :width] = np.linalg.eigh(gram[:width, :width])
    return floored(values), axes


def rotate(vectors: Floats, rows: Ints, axes: Floats) -> None:
    """Express these rows along the axes, in place."""
    zeros = np.zeros(max(ROTATED_AT_ONCE, len(axes)), np.float32)
    for start in range(0, len(rows), ROTATED_AT_ONCE):
        block = rows[start : start + ROTATED_AT_ONCE]
        vectors[block] = block_scores(vectors[block], zeros, axes, zeros)


_thread_pools = cache(ThreadpoolController)
