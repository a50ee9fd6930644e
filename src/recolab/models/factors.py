"""What the factor models share: a score of b_u + c_i + p_uᵀq_i, and folding a new user in."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.products import block_scores, pair_scores
from recolab.kernels.simd import padded
from recolab.models.base import Model
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.models.scaling import (
    output,
)
from recolab.types import Array, Floats, Ints

C = TypeVar("C", bound=Config)


class Factors(NamedTuple):
    """The users' parameters, or the items'. The factors are `padded`."""

    factors: Floats
    bias: Floats

    @classmethod
    def random(cls, count: int, width: int, spread: float, rng: np.random.Generator) -> "Factors":
        factors = padded(spread * rng.standard_normal((count, width), np.float32))
        return cls(factors, np.zeros(count, np.float32))

    @classmethod
    def zeros(cls, count: int, width: int) -> "Factors":
        return cls.unbiased(np.zeros((count, width), np.float32))

    @classmethod
    def unbiased(cls, factors: Floats) -> "Factors":
        return cls(padded(factors), np.zeros(len(factors), np.float32))

    def take(self, rows: Ints) -> "Factors":
        return Factors(self.factors[rows], self.bias[rows])


def side_scores(own: Factors, others: Factors, rows: Ints, columns: Ints) -> Floats:
    return pair_scores(*own, *others, np.asarray(rows, np.int32), np.asarray(columns, np.int32))


class FactorModel(Model[C]):
    """Set `users` and `items` in training, and write `fold_in`."""

    users: Factors
    items: Factors

    @abstractmethod
    def fold_in(self, cells: Histories) -> Factors:
        """The parameters of users with these distinct cells, with the items held still."""

    @property
    def catalogue(self) -> Factors:
        """Every item that it scores."""
        return self.items

    def output(self, scores: Floats) -> Floats:
        return output(self, scores)

    def score(self, queries: Queries) -> Floats:
        return self.output(block_scores(*self.asking(queries), *self.catalogue))

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        return self.output(side_scores(self.asking(queries), self.catalogue, rows, items))

    def asking(self, queries: Queries) -> Factors:
        users = self.users.take(queries.users)
        if len(rows := self.with_new_history(queries)):
            users.factors[rows], users.bias[rows] = self.fold_in(
                queries.histories.take(rows).distinct
            )
        return users

    def with_new_history(self, queries: Queries) -> Ints:
        """The queries whose history is not the one that training saw."""
        trained = np.where(queries.users >= 0, self.data.lengths[queries.users], -1)
        return np.flatnonzero(queries.histories.lengths != trained)

    def probe_items(self, cells: Histories) -> Ints:
        """The cells' items, dealt out anew: uncertainty is greater off the fitted cells."""
        return np.random.default_rng([self.seed, 2]).permutation(cells.items)

    def item_vectors(self) -> Floats:
        return self.catalogue.factors

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {
            f"{role}_{part}": array
            for role, side in (("user", self.users), ("item", self.items))
            for part, array in side._asdict().items()
        }

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        self.users, self.items = (
            Factors(padded(arrays[f"{role}_factors"]), arrays[f"{role}_bias"])
            for role in ("user", "item")
        )
