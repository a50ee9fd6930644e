"""Implicit alternating least squares (Hu, Koren and Volinsky 2008; Rendle et al. 2022).

    score   p_uᵀq_i
    loss    Σ observed w (1 - score)² + α Σ all cells score² + Σ_u λ_u ‖p_u‖² + Σ_i λ_i ‖q_i‖²
            λ_u = λ (the user's items + α x all items)^ν,  and likewise λ_i;  w is the strength

The sum over all cells is a factors x factors Gram matrix, so an epoch costs rows x factors plus
(users + items) x factors². A new user's part of the loss is solved exactly.
"""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.conjugate import improve_rows
from recolab.kernels.least_squares import gram_of
from recolab.models.base import Traits
from recolab.models.config import Around, DecayConfig, EpochConfig, Span
from recolab.models.factors import FactorModel, Factors, regress
from recolab.models.iterative import IterativeModel
from recolab.models.queries import Queries
from recolab.models.scaling import noise_level
from recolab.models.strengths import StrengthModel
from recolab.types import Floats, Ints

NOISE_MULTIPLE = 0.45
INITIAL_SPREAD = 0.1


class IALSConfig(EpochConfig, DecayConfig):
    n_factors: int = Field(256, ge=1)
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    unobserved_weight: float = Field(0.7, gt=0)  # α
    frequency_scaling: float = Field(0, ge=0, le=1)  # ν; 0 gives every row the same penalty
    n_steps: int = Field(3, ge=1)  # of conjugate gradient, in each solve
    max_epochs: int = Field(15, ge=1)
    patience: int = Field(5, ge=1)

    search = {
        "n_factors": Span(16, 512),
        "regularization": Around(4),
        "unobserved_weight": Span(0.03, 2),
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
        for _ in range(config.planned_epochs):
            self._improve(self.by_item, self.items, self.users)
            yield 1 + self._improve(cells, self.users, self.items) / len(cells)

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

    def with_new_history(self, queries: Queries) -> Ints:
        """A query fades from its own last event, so under a half-life none is as in training."""
        if self.half_life < math.inf:
            return np.arange(len(queries))
        return super().with_new_history(queries)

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
        gram *= self.config.unobserved_weight
        return gram

    def _ridges(self, cells: Histories) -> Floats:
        config = self.config
        weights = cells.lengths + config.unobserved_weight * cells.n_items
        return (self.penalty * weights**config.frequency_scaling).astype(np.float32)

    @property
    def penalty(self) -> float:
        """Return λ. By default, a typical √(λ_u λ_i) is a multiple of the noise level."""
        config, cells = self.config, self.data.distinct
        if config.regularization is not None:
            return config.regularization
        root = math.sqrt(cells.n_users * cells.n_items)
        typical_weight = len(cells) / root + config.unobserved_weight * root
        scaling = math.pow(typical_weight, config.frequency_scaling)
        return NOISE_MULTIPLE * noise_level(self.data) / scaling
