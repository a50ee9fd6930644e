"""The truncated singular value decomposition of the matrix with its missing cells filled.

    prediction   the filled row of the user, projected on the K leading right singular vectors
    fill         0, or the mean of all ratings, of the user's or of the item's; in ranking the
                 matrix holds 1s or weights, and the fill is 0

The fill is fitted as if it had been observed. That bias is what `mf` removes. The filled matrix is
a sparse one plus an outer product, so a Lanczos step costs rows. A new user is one more projection.
"""

import math
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recolab.data.histories import Histories
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.config import Choice, Config, Span
from recolab.models.costs import factor_cost
from recolab.models.factors import FactorModel, Factors
from recolab.models.queries import Queries
from recolab.models.scaling import noise_penalty
from recolab.types import Floats, Ints, Task


class SVDConfig(Config):
    n_factors: int | None = Field(None, ge=1)  # None follows the data's size
    fill: Literal["zero", "mean", "user-mean", "item-mean"] = "item-mean"

    search = {"n_factors": Span(2, 256), "fill": Choice(("mean", "user-mean", "item-mean"))}


class SVDRankingConfig(SVDConfig):
    fill: Literal["zero"] = "zero"

    search = {"n_factors": Span(2, 256)}


class SVD(FactorModel[SVDConfig]):
    """Truncated SVD of the matrix with its missing cells filled."""

    configs = {"rating": SVDConfig, "ranking": SVDRankingConfig}
    traits = Traits(uses_weights=True, serves_histories=("rating", "ranking"), stochastic=False)

    def fit(self) -> None:
        from scipy.sparse.linalg import aslinearoperator, svds

        cells = self.data.distinct
        shorter = min(cells.n_users, cells.n_items)
        rank = self.config.n_factors or self._default_rank(shorter)
        sparse, left, right = self._filled(cells)
        if 2 * rank >= shorter:  # too small for Lanczos, and no larger than its factors
            directions = np.linalg.svd(sparse + left @ right, full_matrices=False).Vh[:rank]
        elif sparse.count_nonzero() or (left.any() and right.any()):
            filled = aslinearoperator(sparse) + aslinearoperator(left) @ aslinearoperator(right)
            directions = svds(filled, rank, tol=1e-3, rng=self.seed)[2]
        else:  # ARPACK refuses a matrix of zeros
            directions = np.zeros((rank, cells.n_items))
        self.items = Factors.unbiased(directions.T)
        self.users = self.fold_in(cells)

    def fold_in(self, cells: Histories) -> Factors:
        sparse, left, right = self._filled(cells)
        return Factors.unbiased(sparse @ self.items.factors + left @ (right @ self.items.factors))

    def contributions(self, query: Queries, items: Ints) -> Floats:
        cells, vectors = query.histories.distinct, self.items.factors
        products = vectors[cells.items] @ vectors[items].T
        return np.asarray(self.data.strengths(cells)[:, None] * products)

    def output(self, scores: Floats) -> Floats:
        return scores

    def _default_rank(self, shorter: int) -> int:
        """Estimate how many singular values stand above the noise. Denser data has more."""
        multiple = 3 if self.task == "rating" else 5
        return min(shorter, max(2, round(multiple / noise_penalty(self.data))))

    def _filled(self, cells: Histories) -> tuple[csr_array, Floats, Floats]:
        """Return the filled matrix in three parts, such that it is sparse + left @ right."""
        left: Floats = np.ones(cells.n_users)
        right: Floats = np.ones(cells.n_items)
        match self.config.fill:
            case "zero":
                left *= 0
            case "mean":
                left *= self.data.scale.mean
            case "user-mean":
                left = _means(cells)
            case "item-mean":
                right = _means(self.data.by_item)
        observed = cells.ratings if self.task == "rating" else self.data.strengths(cells)
        values = observed - left[cells.users] * right[cells.items]
        sparse = csr_array((values, cells.items, cells.offsets), (cells.n_users, cells.n_items))
        return sparse, left[:, None], right[None]

    @classmethod
    def cost(cls, config: SVDConfig, task: Task, shape: Shape) -> Cost:
        if (config.n_factors or 0) <= (most := min(shape.n_users, shape.n_items)):
            width = config.n_factors or 3 * math.sqrt(
                shape.n_rows / (shape.n_users + shape.n_items)
            )
            a_fit = width * (1e-8 * shape.n_rows + 1e-8 * width * most)
            return factor_cost(shape, task, math.ceil(width), a_fit, (1, 1))
        size = f"{shape.n_users:,} users x {shape.n_items:,} items"
        return Cost(skip_reason=f"a matrix of {size} allows an n_factors of at most {most:,}")


def _means(cells: Histories) -> Floats:
    return np.bincount(cells.users, cells.ratings, cells.n_users) / np.maximum(cells.lengths, 1)
