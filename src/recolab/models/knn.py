"""Nearest neighbours, of users or of items (Koren 2010).

    rating       baseline + Σ s r / (Σ s + damping),  over the n_neighbors most similar users who
                 rated the item (or items that the user rated); r is a residual from `bias`
    ranking      Σ s,  over those of the user's n_neighbors who have the item (or those of the
                 item's that the user has)
    similarity   cosine or Pearson, of residuals or of strengths, shrunk towards 0 by the overlap

In ranking, the similarity of a scored item j to an item i of the history is more general:

    Σ_u x_uj x_ui / (u's items)^a / (‖x_j‖^2b ‖x_i‖),  which is the cosine at a = 0 and b = 1/2

An item is also its own neighbour there, which matters only where seen items may be listed.

Finding all neighbours costs Σ_u (the user's items)² for items, and the converse for users. Only the
best n_candidates of each are kept. With no neighbour, a rating is the baseline's. A user's
neighbours are found at request time, so both models serve any history.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, cast

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.kernels.grouping import by_group
from recolab.kernels.neighbours import nearest, weighted_averages
from recolab.models.abilities import Cost, Shape, block_from_pairs
from recolab.models.base import Traits
from recolab.models.bias import Bias, BiasConfig
from recolab.models.config import Choice, Config, DecayConfig, Span
from recolab.models.config import Search as Ranges
from recolab.models.costs import FITS_WITH_A_HALF_LIFE, step_cost
from recolab.models.queries import Queries
from recolab.models.scaling import noise_penalty
from recolab.models.search import Best, Search
from recolab.models.strengths import StrengthModel
from recolab.models.sums import SumModel, Sums, SumTable, tie_breaks
from recolab.types import Floats, Ints, Task

NEIGHBOURS_AT_ONCE = 2**22
# Where most overlaps are one or two users, the cosine favours rare items that met by chance.
DENSE_ITEMS = {"n_neighbors": 20, "shrinkage": 10, "popularity_scaling": 0.5}
SPARSE_ITEMS = {"n_neighbors": 300, "shrinkage": 0.5, "popularity_scaling": 0.25}
SPARSE_NOISE = 1 / 3  # which users and items reach with 36 cells each
# For the estimates of cost: Σ (a user's rows)² over its value for equal histories, and the part of
# Σ (an item's share of the rows)² that stays however many items there are.
HISTORIES_SKEW, BESTSELLERS_SQUARED = 2.5, 0.001


class KNNConfig(Config):
    n_neighbors: int = Field(40, ge=1)
    shrinkage: float = Field(10, ge=0)  # the overlap at which a similarity is halved

    search: ClassVar[Ranges] = {"n_neighbors": Span(5, 400), "shrinkage": Span(1.0, 500)}


class KNNRankingConfig(KNNConfig, DecayConfig):
    pass


class ItemRankingConfig(DecayConfig):
    """An unset hyperparameter takes its value from `DENSE_ITEMS` or `SPARSE_ITEMS`."""

    n_neighbors: int | None = Field(None, ge=1)
    shrinkage: float | None = Field(None, ge=0)
    user_scaling: float = Field(0.5, ge=0, le=1)  # a
    popularity_scaling: float | None = Field(None, ge=0, le=1)  # b

    search = {**KNNConfig.search, "user_scaling": Span(0, 1.0), "popularity_scaling": Span(0, 0.7)}


class KNNRatingConfig(KNNConfig):
    n_neighbors: int = Field(30, ge=1)
    shrinkage: float = Field(25, ge=0)
    similarity: Literal["cosine", "pearson"] = "cosine"
    n_candidates: int = Field(500, ge=1)  # the neighbours kept, of which those with a rating count
    damping: float = Field(0.1, ge=0)  # weak neighbours move a rating less

    search = {
        **KNNConfig.search,
        "similarity": Choice(("cosine", "pearson")),
        "damping": Span(0.01, 2),
    }


class Neighbourhood(StrengthModel[Any], SumModel[Any]):
    configs = {"rating": KNNRatingConfig, "ranking": KNNRankingConfig}
    traits = Traits(uses_weights=True, serves_histories=("rating", "ranking"), stochastic=False)

    @cached_property
    def baseline(self) -> Bias:
        model = Bias(BiasConfig(), "rating", self.data, self.seed)
        model.fit()
        return model

    @property
    def _tie_breaks(self) -> Floats:
        return tie_breaks(self.data.by_item.lengths, self.data)

    def cells_of(self, histories: Histories) -> Histories:
        """Return the distinct cells with their strengths or, in rating, their residuals."""
        if self.task == "ranking":
            return super().cells_of(histories)
        cells = histories.distinct
        expected = self.baseline.expected(self.baseline.fold_in(cells)[cells.users], cells.items)
        return replace(cells, ratings=cells.ratings - expected)

    @cached_property
    def by_user(self) -> Histories:
        return super().by_user if self.task == "ranking" else self.cells_of(self.data)

    def neighbours(
        self, config: KNNConfig, queries: Histories, selves: Ints, columns: Histories, norms: Floats
    ) -> Histories:
        """Return each query's neighbours, best first, with their similarities as `ratings`."""
        pearson, kept = False, config.n_neighbors
        if isinstance(config, KNNRatingConfig):
            pearson, kept = config.similarity == "pearson", max(config.n_candidates, kept)
        # One rating in common gives a correlation of ±1, and so is no evidence.
        free_overlap = np.float32(self.task == "rating")
        kept, parts = min(kept, len(norms)), []
        size = max(1, NEIGHBOURS_AT_ONCE // kept)
        for start in range(0, len(selves), size):
            rows = np.arange(start, min(start + size, len(selves)))
            found, similarities = nearest(
                queries.take(rows).sparse,
                selves[rows].astype(np.int32),
                columns.sparse,
                norms,
                pearson,
                np.float32(config.shrinkage),
                free_overlap,
                kept,
            )
            real = found >= 0
            parts.append((real.sum(axis=1), found[real], similarities[real]))
        counts, others, weights = map(np.concatenate, zip(*parts, strict=True))
        return Histories(np.concatenate([[0], np.cumsum(counts)]), others, weights, len(norms))

    def score(self, queries: Queries) -> Floats:
        return super().score(queries) if self.task == "ranking" else block_from_pairs(self, queries)

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self.task == "ranking":
            return super().score_pairs(queries, rows, items)
        return self.baseline.score_pairs(queries, rows, items) + self.residuals(
            queries, rows, items
        )

    def find_best(self, queries: Queries, search: Search) -> Best | None:
        return super().find_best(queries, search) if self.task == "ranking" else None

    @abstractmethod
    def residuals(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        """Return what the neighbours add to the baseline's rating of each pair."""

    def averages(
        self, neighbours: Histories, anchors: Ints, values: Histories, holders: Ints
    ) -> Floats:
        """For pair n, average the values of `holders[n]` over the neighbours of `anchors[n]`."""
        config = cast("KNNRatingConfig", self.config)
        order, offsets = by_group(holders.astype(np.int32), values.n_users)
        averages = np.empty(len(order), np.float32)
        averages[order] = weighted_averages(
            neighbours.sparse,
            values.sparse,
            values.n_items,
            offsets,
            anchors[order].astype(np.int32),
            min(config.n_neighbors, values.n_items),
            float(config.damping),
        )
        return averages


class UserKNN(Neighbourhood):
    """Nearest neighbours among users: what the most similar users rated or chose."""

    @classmethod
    def cost(cls, config: Any, task: Task, shape: Shape) -> Cost:
        """The fit is nothing, and a request reads the users of each of its items."""
        n_read = shape.n_rows**2 * (2 / shape.n_items + BESTSELLERS_SQUARED) / shape.n_users
        a_request = 1e-5 + 1e-9 * n_read
        return step_cost(shape, 0, 0, a_request, FITS_WITH_A_HALF_LIFE if task == "ranking" else 3)

    def fit(self) -> None:
        """The training rows are the whole model."""

    @cached_property
    def _norms(self) -> Floats:
        return _norms(self.by_user)

    def _neighbours(self, queries: Queries) -> Histories:
        own = self.cells_of(queries.histories)
        return self.neighbours(self.config, own, queries.users, self.by_item, self._norms)

    @cached_property
    def _table(self) -> SumTable:
        return SumTable(self.by_user, self._tie_breaks, is_sorted=True)

    def sums(self, queries: Queries) -> Sums:
        return Sums(self._table, self._neighbours(queries))

    def residuals(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        return self.averages(self._neighbours(queries), rows, self.by_item, items)


class ItemKNN(Neighbourhood):
    """Nearest neighbours among items: the items most like those that the user rated or chose."""

    configs = {"rating": KNNRatingConfig, "ranking": ItemRankingConfig}
    learned = ("offsets", "others", "weights")

    def fit(self) -> None:
        items, norms = np.arange(self.data.n_items), _norms(self.by_item)
        if self.task == "rating":
            graph = self.neighbours(self.config, self.by_item, items, self.by_user, norms)
        else:
            graph = self._ranking_graph(norms)
        self.offsets, self.others, self.weights = graph.sparse

    @classmethod
    def cost(cls, config: Any, task: Task, shape: Shape) -> Cost:
        n_pairs = HISTORIES_SKEW * shape.n_rows**2 / shape.n_users
        if task == "rating":
            kept, n_fits = max(config.n_candidates, config.n_neighbors), 2
        else:
            is_sparse = shape.n_rows < 36 * (shape.n_users + shape.n_items) / 2
            kept = config.n_neighbors or (SPARSE_ITEMS if is_sparse else DENSE_ITEMS)["n_neighbors"]
            n_fits = FITS_WITH_A_HALF_LIFE
        n_kept = min(shape.n_items * min(kept, shape.n_items), n_pairs / 2)
        a_fit = 1e-9 * n_pairs + 1e-7 * (n_kept + shape.n_rows)
        return step_cost(shape, n_fits * a_fit, 8 * n_kept, 2e-5, n_fits - 1)

    def _ranking_graph(self, norms: Floats) -> Histories:
        usual = SPARSE_ITEMS if noise_penalty(self.data) > SPARSE_NOISE else DENSE_ITEMS
        settings, cells = usual | self.config.model_dump(exclude_none=True), self.by_user
        shares = cells.lengths[cells.users].astype(np.float32) ** -settings["user_scaling"]
        # No item is left out of its own neighbours, so it has one more of them.
        config = KNNConfig(n_neighbors=settings["n_neighbors"] + 1, shrinkage=settings["shrinkage"])
        columns, nobody = replace(cells, ratings=cells.ratings * shares), np.full(len(norms), -1)
        graph = self.neighbours(config, self.by_item, nobody, columns, norms)
        boosts = norms ** (1 - 2 * settings["popularity_scaling"])
        return replace(graph, ratings=graph.ratings * np.repeat(boosts, graph.lengths))

    @cached_property
    def graph(self) -> Histories:
        return Histories(self.offsets, self.others, self.weights, self.data.n_items)

    @cached_property
    def _table(self) -> SumTable:
        return SumTable(self.graph.transposed(), self._tie_breaks, is_sorted=True)

    def sums(self, queries: Queries) -> Sums:
        return Sums(self._table, self.cells_of(queries.histories))

    def residuals(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        return self.averages(self.graph, items, self.cells_of(queries.histories), rows)

    def contributions(self, query: Queries, items: Ints) -> Floats:
        return self.sums(query).by_row(items)

    def similarities(self, items: Ints) -> Floats:
        neighbours = self.graph.take(items)
        return neighbours.dense(neighbours.ratings, elsewhere=-np.inf)


def _norms(rows: Histories) -> Floats:
    return np.sqrt(np.bincount(rows.users, np.square(rows.ratings), rows.n_users), dtype=np.float32)
