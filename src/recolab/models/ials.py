"""Implicit alternating least squares (Hu, Koren and Volinsky 2008; Rendle et al. 2022).

    score   p_uᵀq_i
    loss    Σ observed w (1 - score)² + α Σ all cells score² + Σ_u λ_u ‖p_u‖² + Σ_i λ_i ‖q_i‖²
            λ_u = λ (the user's items + α x all items)^ν,  and likewise λ_i
            w = the cell's strength / (the item's users)^b,  where the divisors are scaled to leave
            the mean weight as it was

The sum over all cells is a factors x factors Gram matrix, so an epoch costs rows x factors plus
(users + items) x factors². A new user's part of the loss is solved exactly.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.conjugate import improve_rows
from recolab.kernels.least_squares import gram_of
from recolab.models.base import Traits
from recolab.models.config import Around, DecayConfig, EpochConfig, Span
from recolab.models.factors import FactorModel, Factors, regress
from recolab.models.iterative import IterativeModel
from recolab.models.scaling import noise_level
from recolab.models.strengths import StrengthModel
from recolab.types import Floats

# The defaults move from the first value to the second as the data gets sparse.
NOISE_MULTIPLES, POPULARITY_SCALINGS = (0.45, 0.25), (0, 0.25)
# By default, all cells together weigh this many times the observed ones, up to a limit on α.
UNOBSERVED_MULTIPLE, MOST_UNOBSERVED_WEIGHT = 40, 0.7
INITIAL_SPREAD = 0.1


class IALSConfig(EpochConfig, DecayConfig):
    n_factors: int = Field(256, ge=1)
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    unobserved_weight: float | None = Field(None, gt=0)  # α; None follows the data's density
    popularity_scaling: float | None = Field(None, ge=0, le=1)  # b; None follows it too
    frequency_scaling: float = Field(0, ge=0, le=1)  # ν; 0 gives every row the same penalty
    n_steps: int = Field(3, ge=1)  # of conjugate gradient, in each solve
    max_epochs: int = Field(15, ge=1)
    patience: int = Field(5, ge=1)

    search = {
        "n_factors": Span(16, 512),
        "regularization": Around(4),
        "unobserved_weight": Span(0.001, 2),
        "popularity_scaling": Span(0, 0.5),
    }


class IALS(StrengthModel[IALSConfig], FactorModel[IALSConfig], IterativeModel[IALSConfig]):
    """Weighted least squares over all cells, for implicit feedback."""

    configs = {"ranking": IALSConfig}
    traits = Traits(uses_weights=True, serves_histories=("ranking",))

    def train(self) -> Iterator[float]:
        config, cells, rng = self.config, self.by_user, np.random.default_rng(self.seed)
        spread = INITIAL_SPREAD / config.n_factors**0.5
        self.users = Factors.random(cells.n_users, config.n_factors, spread, rng)
        self.items = Factors.random(cells.n_items, config.n_factors, spread, rng)
        total = float(cells.ratings.sum(dtype=np.float64))
        # A query fades from its own last event, so under a half-life a user has a second vector.
        fades = self.half_life < math.inf
        trained = Factors.unbiased(self.users.factors) if fades else self.users
        asked = self.cells_of(self.data) if fades else None
        for _ in range(config.planned_epochs):
            self._improve(self.by_item, self.items, trained)
            loss = (total + self._improve(cells, trained, self.items)) / total
            if asked is not None:
                self._improve(asked, self.users, self.items)
            yield loss

    def fold_in(self, cells: Histories) -> Factors:
        width = self.config.n_factors
        precision = np.pad(self._gram(self.items)[:width, :width], (0, 1))
        return regress(
            cells,
            np.ones(len(cells), np.float32),
            self.items,
            width,
            weights=cells.ratings,
            ridges=self._ridges(cells),
            prior=(np.zeros(width + 1), precision),
            biases=False,
        )

    def weighed(self, rows: Histories, fading: Floats | None) -> Histories:
        cells = super().weighed(rows, fading)
        return replace(cells, ratings=cells.ratings * self._item_weights[cells.items])

    def _improve(self, cells: Histories, own: Factors, others: Factors) -> float:
        losses = improve_rows(
            cells.offsets,
            cells.items,
            cells.ratings,
            others.factors,
            self._gram(others),
            self._ridges(cells),
            self.config.n_steps,
            own.factors,
        )
        return float(losses.sum())

    def _gram(self, side: Factors) -> Floats:
        gram: Floats = gram_of(side.factors)
        gram *= self.unobserved_weight
        return gram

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

    @property
    def unobserved_weight(self) -> float:
        return self.config.unobserved_weight or self._by_density(MOST_UNOBSERVED_WEIGHT, 0)

    def _by_density(self, dense: float, sparse: float) -> float:
        """Return a value between these two, by the share of the cells that are observed."""
        density = len(self.data.distinct) / (self.data.n_users * self.data.n_items)
        dense_enough = MOST_UNOBSERVED_WEIGHT / UNOBSERVED_MULTIPLE
        return float(np.interp(density, (0, dense_enough), (sparse, dense)))

    @property
    def penalty(self) -> float:
        """Return λ. By default, a typical √(λ_u λ_i) is a multiple of the noise level."""
        config, cells = self.config, self.data.distinct
        if config.regularization is not None:
            return config.regularization
        root = math.sqrt(cells.n_users * cells.n_items)
        typical_weight = len(cells) / root + self.unobserved_weight * root
        scaling = math.pow(typical_weight, config.frequency_scaling)
        return self._by_density(*NOISE_MULTIPLES) * noise_level(self.data) / scaling
