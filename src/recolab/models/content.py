"""Recommendations from attributes alone: the baseline for new users and new items.

For a user with a history, validation chooses the `method`:

    tf-idf    item j scores Σ_{i in the history} cos_ij / √(Σ_i cos_ij²). The second sum is over j
              and all trained items, so that an item that is like everything does not head every
              list. A term that an item has n times, and d of N trained items have, weighs
              (1 + log n) log((1 + N) / (1 + d))
    vectors   the same, with the cosines of the supplied vectors, centred and perhaps `whitened`
    both      the mean of those scores
    ridge     the user's 0/1 row is regressed on the items' features, and an item's score is the
              fitted value. The intercept has no penalty

For a user with none, each item's 0/1 column is regressed on the users' features. An item that
nobody has touched is scored from that predicted row, by ridge. Where items have no features, every
user is taken to have no history.

A list by cosines costs at most one pass over the descriptions. Ridge costs features³ once, and
features² for each list.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.errors import InputError
from recolab.models.abilities import Cost, Shape, pairs_from_blocks
from recolab.models.base import Model, Traits
from recolab.models.config import Config, Span
from recolab.models.costs import step_cost
from recolab.models.likeness import Likeness, TermSpace, VectorSpace
from recolab.models.queries import Queries
from recolab.models.search import Best, ItemTable, Search, is_small
from recolab.types import SIDES, Array, Floats, Ints, Role, Task

MOST_FEATURES = 3000  # for each side; the most common are kept
Method = Literal["tf-idf", "vectors", "both", "ridge"]


class ContentConfig(Config):
    method: Method | None = None  # None is chosen on validation
    whitened: bool | None = None  # of supplied vectors; None is chosen on validation
    regularization: float | None = Field(None, gt=0)  # None is √users or √items

    search = {"regularization": Span(1.0, 10_000)}


@dataclass(frozen=True)
class Ridge:
    """The part of a ridge regression on one side's features that all targets share."""

    columns: Ints  # each feature's column in the design matrix, or -1
    means: Floats
    inverse: Floats  # of the centred design's Gram matrix, plus the penalty

    @classmethod
    def fit(cls, rows: Encoded, n_codes: int, penalty: float | None) -> "Ridge":
        uses = np.bincount(rows.codes[rows.values != 0], minlength=n_codes)
        places = np.argsort(np.argsort(-uses, kind="stable"))
        columns = np.where(places < MOST_FEATURES, places, -1)
        design = _design(rows, columns).astype(np.float64)
        means = design.sum(axis=0) / len(rows)
        gram = (design.T @ design).toarray() - len(rows) * np.outer(means, means)
        inverse = np.linalg.inv(gram + (penalty or len(rows) ** 0.5) * np.eye(len(gram)))
        return cls(columns, means.astype(np.float32), inverse.astype(np.float32))


class Content(Model[ContentConfig]):
    """Nearest neighbours or ridge regression, on the attributes of items and users."""

    configs = {"ranking": ContentConfig}
    traits = Traits(
        needs_attributes=True,
        learns_from=SIDES,
        serves_histories=("ranking",),
        stochastic=False,
    )

    @classmethod
    def traits_with(cls, config: ContentConfig) -> Traits:
        return replace(cls.traits, compares_items=config.method != "ridge")

    def variants(self) -> list[dict[str, Any]]:
        if self.config.method not in (None, self.method):
            raise InputError(
                f"The items' attributes do not allow the method {self.config.method} of content. "
                f"They allow {', '.join(self._methods)}."
            )
        methods = [self.method] if self.config.method else self._methods
        variants: list[dict[str, Any]] = []
        for method in methods:
            if method in ("vectors", "both") and self.config.whitened is None:
                variants += [{"method": method, "whitened": each} for each in (False, True)]
            else:
                variants.append({"method": method})
        return variants

    @property
    def method(self) -> Method:
        """An early window of a backtest may lack the attributes that the chosen method needs."""
        asked, able = self.config.method, self._methods
        return asked if asked in able else able[0]

    @property
    def _methods(self) -> list[Method]:
        """Return the methods that these attributes allow, the likeliest to win first."""
        features = self.data.features
        terms, vectors = features.descriptions.terms, features.descriptions.vectors
        able: dict[Method, Any] = {"both": terms and vectors, "vectors": vectors, "tf-idf": terms}
        cosines = [method for method, has_columns in able.items() if has_columns]
        is_rich = {"text", "vector"} & set(features.encoders["item"].kinds.values())
        return [*cosines, "ridge"] if is_rich else ["ridge", *cosines]

    def fit(self) -> None:
        encoders, penalty = self.data.features.encoders, self.config.regularization
        roles = SIDES if self.method == "ridge" or encoders["user"] else ()
        self.ridges = {r: Ridge.fit(self._trained(r), encoders[r].n_codes, penalty) for r in roles}

    @classmethod
    def cost(cls, config: ContentConfig, task: Task, shape: Shape) -> Cost:
        """It validates a few methods. Each describes the items anew, with about twenty terms."""
        n_items = max(shape.n_items, shape.n_described_items)
        n_features = min(n_items // 10, MOST_FEATURES)
        fitting = 1e-4 * n_items + 5e-11 * n_features**3
        return step_cost(shape, fitting, 4 * n_features**2 + 200 * n_items, 3e-9 * n_items, 2)

    def uses_ids(self, role: Role) -> bool:
        return role == ("user" if self.data.features.encoders["item"] else "item")

    def score(self, queries: Queries) -> Floats:
        if not self.data.features.encoders["item"]:
            return self._predicted_rows(queries.attributes)
        score = self._fitted if self.method == "ridge" else self._likeness.scores
        scores = score(_rows(queries))
        if self.ridges and len(new := np.flatnonzero(queries.histories.lengths == 0)):
            rows = self._predicted_rows(queries.attributes.take(new))
            n_cold = self.data.n_scored_items - self.data.n_items
            scores[new] = self._fitted(np.pad(rows, ((0, 0), (0, n_cold))))
            scores[new, : self.data.n_items] = rows
        return scores

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self._compares(queries) and (sums := self._likeness.sums(_rows(queries))):
            return sums.at(rows, items)
        return pairs_from_blocks(self, queries, rows, items)

    def find_best(self, queries: Queries, search: Search) -> Best | None:
        if not self._compares(queries):
            return None
        if table := self.item_table:
            return search.by_products(self.query_vectors(queries), table)
        sums = self._likeness.sums(_rows(queries))
        return None if sums is None else sums.best(search)

    @property
    def item_table(self) -> ItemTable | None:
        return self._likeness.item_table if self._has_cosines else None

    def query_vectors(self, queries: Queries) -> Floats:
        return np.asarray(_rows(queries) @ self._likeness.spaces[0].rows)

    @property
    def _has_cosines(self) -> bool:
        return bool(self.data.features.encoders["item"]) and self.method != "ridge"

    def _compares(self, queries: Queries) -> bool:
        """Say whether all these queries are scored by cosines, in a catalogue worth searching."""
        all_have_a_past = not self.ridges or queries.histories.lengths.all()
        return bool(
            self._has_cosines and all_have_a_past and not is_small(self.data.n_scored_items)
        )

    def similarities(self, items: Ints) -> Floats | None:
        """Return the cosine similarity of the items' features."""
        if not self.data.features.encoders["item"]:
            return None
        if self.method != "ridge":
            return self._plain_likeness.cosines(items)
        lengths = np.sqrt(np.maximum(self._catalogue.power(2).sum(axis=1), 1e-9))
        products = (self._catalogue[items] @ self._catalogue.T).toarray()
        return np.asarray(products / lengths / lengths[items, None], np.float32)

    def _fitted(self, rows: csr_array | Floats) -> Floats:
        ridge, design = self.ridges["item"], self._catalogue
        totals, sums = rows.sum(axis=1)[:, None], csr_array(rows @ design).toarray()
        weights = (sums - totals * ridge.means) @ ridge.inverse
        intercepts = totals / self.data.n_items - (weights @ ridge.means)[:, None]
        return np.asarray(weights @ design.T + intercepts, np.float32)

    def _predicted_rows(self, attributes: Encoded) -> Floats:
        ridge = self.ridges["user"]
        weights = (_design(attributes, ridge.columns).toarray() - ridge.means) @ ridge.inverse
        sums, shares = self._audiences
        rows = weights @ sums + shares * (1 - self.data.n_users * weights @ ridge.means)[:, None]
        return np.asarray(rows, np.float32)

    @cached_property
    def _likeness(self) -> Likeness:
        return self._compared(whitened=True) if self.config.whitened else self._plain_likeness

    @cached_property
    def _plain_likeness(self) -> Likeness:
        """Similar items are never whitened: with no history to average over, noise would rule."""
        return self._compared(whitened=False)

    def _compared(self, whitened: bool) -> Likeness:
        described, n_trained = self.data.features.descriptions, self.data.n_items
        spaces: list[TermSpace | VectorSpace] = []
        if self.method != "vectors":
            spaces.append(TermSpace.of(list(described.terms.values()), n_trained))
        if self.method != "tf-idf":
            vectors = described.vectors.values()
            spaces += [VectorSpace.of(own, n_trained, whitened) for own in vectors]
        return Likeness(spaces)

    @cached_property
    def _catalogue(self) -> csr_array:
        return _design(self.data.features.tables["item"], self.ridges["item"].columns)

    @cached_property
    def _audiences(self) -> tuple[csr_array, Floats]:
        """Return, for each item, the sum of its users' features and its share of all users."""
        design = _design(self._trained("user"), self.ridges["user"].columns)
        return design.T @ _ones(self.data.distinct), self.data.by_item.lengths / self.data.n_users

    def _trained(self, role: Role) -> Encoded:
        count = self.data.n_users if role == "user" else self.data.n_items
        return self.data.features.tables[role].take(np.arange(count))

    def arrays(self) -> dict[str, Array]:
        parts = ((role, vars(ridge)) for role, ridge in self.ridges.items())
        return {f"{role}_{name}": array for role, own in parts for name, array in own.items()}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        self.ridges = {
            role: Ridge(*(arrays[f"{role}_{name}"] for name in Ridge.__annotations__))
            for role in SIDES
            if f"{role}_means" in arrays
        }


def _design(rows: Encoded, columns: Ints) -> csr_array:
    places = columns[rows.codes]
    filled = (rows.values != 0) & (places >= 0)
    entries = rows.values[filled], (np.nonzero(filled)[0], places[filled])
    return csr_array(entries, (len(rows), np.count_nonzero(columns >= 0)))


def _rows(queries: Queries) -> csr_array:
    return _ones(queries.histories.distinct)


def _ones(cells: Histories) -> csr_array:
    entries = np.ones(len(cells), np.float32), cells.items, cells.offsets.astype(np.int32)
    return csr_array(entries, (cells.n_users, cells.n_items))
