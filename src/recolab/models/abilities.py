"""The optional methods of a model. It has an ability if it defines that ability's method.

The functions here call such a method if the model has it, and otherwise use a default.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

import numpy as np
import pandas as pd

from recolab.errors import TrainingError
from recolab.models.base import AnyModel, Traits
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.models.search import Best, ItemTable, Search
from recolab.types import Floats, Ints, Role, Task

if TYPE_CHECKING:
    from recolab.metrics.estimate import Estimate
    from recolab.training.hold_outs import HoldOut
    from recolab.training.trainer import Training


@dataclass(frozen=True)
class Forecast:
    """The predictive distribution of each rating in a batch."""

    quantile: Callable[[float], Floats]
    log_likelihood: Callable[[Floats], Floats]

    def interval(self, level: float) -> tuple[Floats, Floats]:
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)


@dataclass(frozen=True)
class Shape:
    """The size of the data, from which a model estimates its cost."""

    n_users: int
    n_items: int
    n_rows: int
    n_described_items: int = 0  # in the items' table, with or without a row
    has_features: bool = False


@dataclass(frozen=True)
class Cost:
    """What a model's step in a comparison usually takes on two cores, within a factor of three.

    `seconds` covers the validation, the refit and the test lists. `bytes` is the model's size.
    """

    seconds: float = 0
    bytes: float = 0
    skip_reason: str | None = None  # why the model cannot run on data of this size


@runtime_checkable
class ScoresPairs(Protocol):
    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        """Return the score of `items[n]` for query `rows[n]`, without scoring every item."""


@runtime_checkable
class FindsBest(Protocol):
    def find_best(self, queries: Queries, search: Search) -> Best | None:
        """Return each query's best items without scoring them all, or None to leave it to `score`.

        There may be thousands of queries. One whose list comes back short is left to `score` too.
        """


@runtime_checkable
class HasInnerProducts(Protocol):
    """The score is an inner product plus an item's bias. If it is more, add `find_best`."""

    @property
    def item_table(self) -> ItemTable | None:
        """Return the same object until the vectors change: cache it, and name it in `derived`."""

    def query_vectors(self, queries: Queries) -> Floats:
        """Return a vector for each query, as wide as those that `item_table` was given."""


@runtime_checkable
class Forecasts(Protocol):
    def forecast(self, users: Ints, items: Ints) -> Forecast:
        """Return the distribution of these known users' ratings of these known items."""


@runtime_checkable
class HasPosterior(Protocol):
    def draw_scores(self, queries: Queries, items: Ints, rng: np.random.Generator) -> Floats:
        """Return scores for queries x these known items, with each row a posterior sample."""


@runtime_checkable
class HasItemVectors(Protocol):
    def item_vectors(self) -> Floats:
        """Return a vector for each item. Similar items point the same way."""


@runtime_checkable
class HasSimilarities(Protocol):
    def similarities(self, items: Ints) -> Floats | None:
        """Return these items x all items, with -inf for an item that must not be listed."""


class IsLinear(Protocol):
    def contributions(self, query: Queries, items: Ints) -> Floats:
        """Split one query's scores of these items (columns) over its history's distinct items.

        The rows follow `query.histories.distinct`, and each column adds up to its item's score.
        """


@runtime_checkable
class HasInfluences(Protocol):
    def influences(self, query: Queries, items: Ints) -> Floats:
        """Like `contributions`, but only the order and the signs within a column mean anything."""


@runtime_checkable
class MayIgnoreIds(Protocol):
    def uses_ids(self, role: Role) -> bool:
        """Say whether the model uses a user's or an item's interactions, or only its features."""


class HasPenalty(Protocol):
    @property
    def penalty(self) -> float:
        """Return the regularization in use, on which an `Around` search range is centred."""


@runtime_checkable
class HasVariants(Protocol):
    def variants(self) -> Sequence[dict[str, Any]]:
        """Return the sets of hyperparameters among which validation chooses, on this data.

        The first wins a tie, and is what the model does where there is nothing to validate on.
        """


@runtime_checkable
class EstimatesCost(Protocol):
    @classmethod
    def cost(cls, config: Any, task: Task, shape: Shape) -> Cost: ...


@runtime_checkable
class HasConfigurableTraits(Protocol):
    @classmethod
    def traits_with(cls, config: Any) -> Traits:
        """Return the model's traits under these hyperparameters."""


@runtime_checkable
class LoadsLibraries(Protocol):
    @classmethod
    def load_libraries(cls) -> None:
        """Import whatever is slow to import, so that it is not counted as training time."""


@runtime_checkable
class Ensemble(Protocol):
    def fit_members(self, training: "Training", rows: pd.DataFrame) -> None:
        """Replace `fit`, with access to the hold-out and the early stopping of `training`."""


@runtime_checkable
class ValidatesItself(Protocol):
    """The model learns from hold-outs, and so its validation does most of its refit's work."""

    def validate(
        self, training: "Training", rows: pd.DataFrame, windows: Sequence["HoldOut"]
    ) -> tuple[list[dict[str, "Estimate"]], dict[str, Any]]:
        """Return the scores in these last windows of `rows`, and its lessons as JSON values."""

    def refit(self, training: "Training", lessons: Mapping[str, Any]) -> None:
        """Replace `fit`, with the lessons that `validate` drew from the same rows."""


@runtime_checkable
class HasFindings(Protocol):
    findings: dict[str, Any]  # what its own validation found, as JSON values, for the report


def traits_of(kind: type[AnyModel], config: Config) -> Traits:
    return kind.traits_with(config) if issubclass(kind, HasConfigurableTraits) else kind.traits


def cost_of(kind: type[AnyModel], config: Config, task: Task, shape: Shape) -> Cost:
    return kind.cost(config, task, shape) if issubclass(kind, EstimatesCost) else Cost()


def uses_ids(model: AnyModel, role: Role) -> bool:
    return model.uses_ids(role) if isinstance(model, MayIgnoreIds) else True


def all_scores(model: AnyModel, queries: Queries) -> Floats:
    """Call `score`, check the shape, and return float32 that the caller may overwrite."""
    scores = model.score(queries)
    if (shape := np.shape(scores)) != (wanted := (len(queries), model.data.n_scored_items)):
        raise TrainingError(
            f"{type(model).__name__}.score returned the shape {shape}. It must return a "
            f"row for each query and a column for each item: {wanted}."
        )
    if isinstance(getattr(scores, "base", None), np.ndarray):  # perhaps a view of what it learned
        scores = scores.copy()
    return np.require(scores, np.float32, ["C", "W", "E"])


def find_best(model: AnyModel, queries: Queries, search: Search) -> Best | None:
    """Return the lists of a model that can find them without scoring every item, or else None."""
    if isinstance(model, FindsBest):
        return model.find_best(queries, search)
    if search.is_small or (table := item_table_of(model)) is None:
        return None
    return search.by_products(cast("HasInnerProducts", model).query_vectors(queries), table)


def item_table_of(model: AnyModel) -> ItemTable | None:
    return model.item_table if isinstance(model, HasInnerProducts) else None


def pair_scores(model: AnyModel, queries: Queries, rows: Ints, items: Ints) -> Floats:
    if isinstance(model, ScoresPairs):
        return model.score_pairs(queries, rows, items)
    return pairs_from_blocks(model, queries, rows, items)


def pairs_from_blocks(model: AnyModel, queries: Queries, rows: Ints, items: Ints) -> Floats:
    """Score pairs by scoring every item, for a block of queries at a time."""
    scores = np.empty(len(rows), np.float32)
    for block_rows, block in queries.blocks():
        inside = (rows >= block_rows[0]) & (rows <= block_rows[-1])
        scores[inside] = all_scores(model, block)[rows[inside] - block_rows[0], items[inside]]
    return scores


def block_from_pairs(model: ScoresPairs, queries: Queries) -> Floats:
    """Score every item for each query, as pairs."""
    n_items = queries.histories.n_items
    rows, items = np.divmod(np.arange(len(queries) * n_items), n_items)
    return model.score_pairs(queries, rows, items).reshape(len(queries), -1)


def contributions(model: AnyModel, query: Queries, items: Ints) -> Floats | None:
    """A predicted rating has a baseline too, so only a ranking score is a sum over the history."""
    is_sum = model.task == "ranking" and hasattr(model, "contributions")
    return cast("IsLinear", model).contributions(query, items) if is_sum else None


def similarities(model: AnyModel, items: Ints) -> Floats | None:
    """Return the model's own similarities, or else the cosines of its item vectors, or None."""
    if isinstance(model, HasSimilarities):
        return model.similarities(items)
    if not isinstance(model, HasItemVectors):
        return None
    vectors = model.item_vectors()
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    # The direction of a vector that is next to nothing is only rounding.
    directions = vectors / np.where(lengths > 1e-3 * lengths.mean(), lengths, np.inf)
    cosines: Floats = directions[items] @ directions.T
    return cosines
