"""Matrix factorisation by alternating least squares (Zhou et al. 2008).

    prediction   μ + b_u + c_i + p_uᵀq_i
    loss         Σ over observed cells of e² + Σ_u λ_u (b_u² + ‖p_u‖²) + Σ_i λ_i (c_i² + ‖q_i‖²)
    update       with the items held fixed, each user's [p_u, b_u] is one ridge regression;
                 then the same for the items

λ_u grows as the user's number of ratings to the power ν, and averages λ for each rating, so ν = 1
is the loss of `mf`. An epoch costs rows x factors². A new user is one more regression.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Around, EpochConfig, Span
from recolab.models.costs import epochs_run, factor_cost, solving_seconds
from recolab.models.factors import FactorModel, Factors, regress, side_scores
from recolab.models.iterative import IterativeModel
from recolab.models.scaling import penalty_per_row
from recolab.types import Floats, Task

NOISE_MULTIPLE = 0.48
INITIAL_SPREAD = 0.03


class ALSConfig(EpochConfig):
    n_factors: int = Field(63, ge=1)  # with the bias, this fills four SIMD vectors
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    frequency_scaling: float = Field(0.5, ge=0, le=1)  # ν
    biases: bool = True
    max_epochs: int = Field(20, ge=1)
    patience: int = Field(3, ge=1)

    search = {
        "n_factors": Span(8, 128),
        "regularization": Around(4),
        "frequency_scaling": Span(0, 1.0),
    }


A = TypeVar("A", bound=ALSConfig)


class ALS(FactorModel[A], IterativeModel[A]):
    """Matrix factorisation with biases, by alternating least squares."""

    configs = {"rating": ALSConfig, "ranking": ALSConfig}
    traits = Traits(needs_ratings=True, serves_histories=("rating", "ranking"))

    @property
    def penalty(self) -> float:
        return penalty_per_row(self.config.regularization, NOISE_MULTIPLE, self.data)

    def train(self) -> Iterator[float]:
        cells, by_item, width = self.data.distinct, self.data.by_item, self.config.n_factors
        rng = np.random.default_rng(self.seed)
        self.users = Factors.random(cells.n_users, width, INITIAL_SPREAD, rng)
        self.items = Factors.zeros(cells.n_items, width)
        for _ in range(self.config.planned_epochs):
            self.items = self.step(by_item, self.items, self.users, by_item)
            self.users = self.step(cells, self.users, self.items, cells)
            yield self.squared_error()

    @classmethod
    def cost(cls, config: ALSConfig, task: Task, shape: Shape) -> Cost:
        an_epoch = solving_seconds(shape, config.n_factors)
        return factor_cost(shape, task, config.n_factors, an_epoch, epochs_run(config, 8))

    def fold_in(self, cells: Histories) -> Factors:
        start = Factors.zeros(cells.n_users, self.config.n_factors)
        return self.step(cells, start, self.items, self.data.distinct)

    def step(
        self,
        cells: Histories,
        own: Factors,
        others: Factors,
        peers: Histories,
        noise: Floats | None = None,
    ) -> Factors:
        """Update `own` on these cells. `peers` are all the training cells of the same side."""
        config, power = self.config, self.config.frequency_scaling
        ridges = self.penalty * len(peers) * cells.lengths**power / (peers.lengths**power).sum()
        targets, weights = self.working_targets(cells, own, others)
        return regress(
            cells,
            targets,
            others,
            config.n_factors,
            weights=weights,
            ridges=ridges,
            noise=noise,
            biases=config.biases,
        )

    def working_targets(
        self, cells: Histories, own: Factors, others: Factors
    ) -> tuple[Floats, Floats | float]:
        """Return the targets and the weights of a step's regression."""
        return self.data.scale.standardise(cells.ratings), 1

    def squared_error(self) -> float:
        cells = self.data.distinct
        means = self.output(side_scores(self.users, self.items, cells.users, cells.items))
        return float(np.mean(np.square((cells.ratings - means) / self.data.scale.spread)))
