"""EASE (Steck 2019): each item is a ridge regression on all the others.

    score      x B,  for a user's row x, of 0s and 1s or of strengths
    loss       ‖X - X B‖² + λ ‖B‖²,  with a zero diagonal
    solution   P = (XᵀX + λI)⁻¹;  B_ij = -P_ij / P_jj

It takes items³ time and items² memory, whatever the number of users. Any history is just a row.
"""

import numpy as np
from pydantic import Field

from recolab.errors import TrainingError
from recolab.kernels.item_pairs import co_occurrences, inverse_to_weights
from recolab.kernels.products import sum_rows
from recolab.memory import free_bytes
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Around, DecayConfig
from recolab.models.costs import FITS_WITH_A_HALF_LIFE, step_cost
from recolab.models.queries import Queries
from recolab.models.scaling import noise_level
from recolab.models.strengths import StrengthModel
from recolab.types import Floats, Ints, Task

NOISE_MULTIPLE = 0.7
FLOPS = 1e11  # of two cores, roughly


class EASEConfig(DecayConfig):
    regularization: float | None = Field(None, gt=0)  # None follows the data's size
    max_gigabytes: float | None = Field(None, gt=0)  # None allows all the memory that is free

    search = {"regularization": Around(20)}


class EASE(StrengthModel[EASEConfig]):
    """Closed-form regression of each item on the others."""

    configs = {"ranking": EASEConfig}
    learned = ("weights",)
    traits = Traits(uses_weights=True, serves_histories=("ranking",), stochastic=False)

    @property
    def penalty(self) -> float:
        """Return λ. By default it is a multiple of the largest eigenvalue of XᵀX for pure noise."""
        return self.config.regularization or NOISE_MULTIPLE * noise_level(self.data) ** 2

    def fit(self) -> None:
        from scipy.linalg.lapack import spotrf, spotri

        gram = co_occurrences(self.by_item.sparse, self.by_user.sparse)
        gram.flat[:: len(gram) + 1] += self.penalty
        # LAPACK works in place on the transpose, so only one items x items matrix is held.
        factor, failed = spotrf(gram.T, overwrite_a=True, clean=False)
        if failed:
            raise TrainingError("EASE's matrix is singular in float32. Raise regularization.")
        self.weights = spotri(factor, overwrite_c=True)[0].T
        inverse_to_weights(self.weights)

    def score(self, queries: Queries) -> Floats:
        return sum_rows(self.cells_of(queries.histories).sparse, self.weights)

    def contributions(self, query: Queries, items: Ints) -> Floats:
        cells = self.cells_of(query.histories)
        return np.asarray(cells.ratings[:, None] * self.weights[cells.items[:, None], items])

    def similarities(self, items: Ints) -> Floats:
        return np.array(self.weights[items])

    @classmethod
    def cost(cls, config: EASEConfig, task: Task, shape: Shape) -> Cost:
        fitting = FITS_WITH_A_HALF_LIFE * shape.n_items**3 / FLOPS
        a_list = 2e-10 * shape.n_items * shape.n_rows / shape.n_users
        cost = step_cost(shape, fitting, 4 * shape.n_items**2, a_list, FITS_WITH_A_HALF_LIFE - 1)
        needed, free = cost.bytes / 1e9, free_bytes() / 1e9
        if needed <= (config.max_gigabytes or free):
            return cost
        size = f"{needed:,.1f}" if needed > 1 else f"{needed:.2g}"
        limit = f"only {free:,.1f} GB is free"
        if config.max_gigabytes:
            limit = f"max_gigabytes is {config.max_gigabytes:g}"
        reason = f"it needs {size} GB for {shape.n_items:,} items, and {limit}; ials needs far less"
        return Cost(skip_reason=reason)
