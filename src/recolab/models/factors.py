"""What factor models share: the score b_u + c_i + p_uᵀq_i, ridge regression, and fold-in."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.least_squares import solve_rows
from recolab.kernels.products import block_scores, pair_scores
from recolab.kernels.simd import aligned, padded
from recolab.models.base import C, Model
from recolab.models.queries import Queries
from recolab.models.scaling import output
from recolab.models.search import Best, ItemTable, Search
from recolab.types import Array, Floats, Ints

Prior = tuple[Floats, Floats]  # a mean and a precision


class Factors(NamedTuple):
    """The parameters of the users or of the items. The factors are padded for SIMD."""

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

    def arrays(self, prefix: str) -> dict[str, Array]:
        return {f"{prefix}_factors": self.factors, f"{prefix}_bias": self.bias}

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> "Factors":
        return cls(aligned(arrays[f"{prefix}_factors"]), arrays[f"{prefix}_bias"])


def side_scores(own: Factors, others: Factors, rows: Ints, columns: Ints) -> Floats:
    return pair_scores(*own, *others, np.asarray(rows, np.int32), np.asarray(columns, np.int32))


def regress(
    cells: Histories,
    targets: Floats,
    others: Factors,
    n_factors: int,
    *,
    weights: Floats | float = 1,
    ridges: Floats | float = 0,
    prior: Prior | None = None,
    noise: Floats | None = None,
    biases: bool = True,
) -> Factors:
    """Minimise Σ weight (target - score)² + ridge ‖x‖² over each row's x = [factors, bias].

    A `prior` of a mean m and a precision Λ adds (x - m)ᵀΛ(x - m). With standard normal `noise`, the
    result is a draw from the Gaussian whose negative log density is half of that loss.
    """
    size, items = n_factors + 1, cells.items
    if len(cells) < len(others.bias):  # a request must not copy the whole catalogue
        others, items = others.take(items), np.arange(len(cells), dtype=np.int32)
    design = padded(others.factors[:, :n_factors], size)
    design[:, n_factors] = biases
    mean, precision = prior or (np.zeros(size), np.zeros((size, size)))
    solutions = padded(np.empty((cells.n_users, 0)) if noise is None else noise, size)
    solve_rows(
        cells.offsets,
        items,
        np.array(weights, np.float32, ndmin=1, copy=None),
        np.asarray(targets, np.float32),
        design,
        others.bias,
        padded(precision),
        (precision @ mean).astype(np.float32),
        np.full(cells.n_users, ridges, np.float32),
        solutions,
    )
    return Factors(padded(solutions[:, :n_factors]), solutions[:, n_factors] * np.float32(biases))


class FactorModel(Model[C]):
    """A model of factors. A subclass sets `users` and `items` in training, and has `fold_in`."""

    derived: ClassVar[tuple[str, ...]] = ("item_table",)
    users: Factors
    items: Factors

    @abstractmethod
    def fold_in(self, cells: Histories) -> Factors:
        """Fit the parameters of users who have these distinct cells, with the items held fixed."""

    @property
    def catalogue(self) -> Factors:
        """Return the parameters of every item that the model scores."""
        return self.items

    def output(self, scores: Floats) -> Floats:
        return output(self, scores)

    def score(self, queries: Queries) -> Floats:
        return self.output(block_scores(*self.asking(queries), *self.catalogue))

    @cached_property
    def item_table(self) -> ItemTable:
        return ItemTable(*self.catalogue)

    def query_vectors(self, queries: Queries) -> Floats:
        return self.asking(queries).factors

    def find_best(self, queries: Queries, search: Search) -> Best | None:
        if search.is_small:
            return None
        users = self.asking(queries)
        items, scores = search.by_products(users.factors, self.item_table)
        scores[items >= 0] = self.output((scores + users.bias[:, None])[items >= 0])
        return Best(items, scores)

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        return self.output(side_scores(self.asking(queries), self.catalogue, rows, items))

    def asking(self, queries: Queries) -> Factors:
        users = self.users.take(queries.users)
        if len(rows := self.with_new_history(queries)):
            cells = self.cells_of(queries.histories.take(rows))
            users.factors[rows], users.bias[rows] = self.fold_in(cells)
        return users

    def cells_of(self, histories: Histories) -> Histories:
        """Return the queries' histories as `fold_in` takes them."""
        return histories.distinct

    def with_new_history(self, queries: Queries) -> Ints:
        """Return the queries whose history differs from the one in training."""
        trained = np.where(queries.users >= 0, self.data.lengths[queries.users], -1)
        return np.flatnonzero(queries.histories.lengths != trained)

    def probe_items(self, cells: Histories) -> Ints:
        """Shuffle the cells' items into random pairs, where uncertainty is not understated."""
        return np.random.default_rng([self.seed, 2]).permutation(cells.items)

    def item_vectors(self) -> Floats:
        return self.catalogue.factors

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | self.users.arrays("user") | self.items.arrays("item")

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        self.users, self.items = (Factors.of_arrays(arrays, role) for role in ("user", "item"))
