"""One model inside an ensemble. It returns NaN for a user or an item that it cannot score."""

from dataclasses import replace

import numpy as np

from recolab.data.encoding import Encoded
from recolab.models import registry
from recolab.models.abilities import pair_scores, traits_of
from recolab.models.base import AnyModel
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.ranking.scorer import LAST_PLACE, NO_EVIDENCE, Scorer, SeenRule, narrowed
from recolab.types import Bools, Floats, Ints


class Member:
    def __init__(self, name: str, config: Config, ensemble: AnyModel) -> None:
        """The member gets the ensemble's rows, with only the weights and features that it takes."""
        kind, data = registry.model_class(name), ensemble.data
        traits = traits_of(kind, config)
        weights = data.weights if traits.uses_weights else None
        data = replace(data, weights=weights, features=data.features.only(traits.learns_from))
        self.model = kind(config, ensemble.task, data, ensemble.seed)
        self.scorer = Scorer(self.model, SeenRule())

    def pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        queries, scores = self._own(queries), np.full(len(rows), np.nan, np.float32)
        able = self.scorer.is_personal(queries)[rows] & self.scorer.can_score("item", items)
        if able.any():
            own = narrowed(queries, self.model)
            scores[able] = pair_scores(self.model, own, rows[able], items[able])
        return scores

    def answers(self, queries: Queries) -> Bools:
        """Mark the queries whose user, attributes or history this member can use."""
        return self.scorer.is_personal(self._own(queries))

    def scores(self, queries: Queries) -> Floats:
        """Return the model's own scores, or 0, which is no evidence, for a query it cannot use."""
        queries = self._own(queries)
        if (able := self.scorer.is_personal(queries) | self.scorer.is_own_fallback).all():
            return self.scorer.block(queries)
        scores = np.zeros((len(queries), self.scorer.n_items), np.float32)
        if able.any():
            scores[able] = self.scorer.block(queries.take(np.flatnonzero(able)))
        return scores

    def block(self, queries: Queries) -> Floats:
        """Return ratings or, in ranking, each query's standardised scores."""
        queries = self._own(queries)
        scores = np.full((len(queries), self.scorer.n_items), np.nan, np.float32)
        if not len(rows := np.flatnonzero(self.scorer.is_personal(queries))):
            return scores
        block = self.scorer.block(queries.take(rows))
        scored = np.flatnonzero(block[0] != LAST_PLACE)
        block = block[:, scored]
        if self.model.task == "ranking":
            trained = block[:, : self.model.data.n_items]  # so that cold items move no score
            spreads = trained.std(axis=1, keepdims=True)
            block -= trained.mean(axis=1, keepdims=True)
            block /= np.where(spreads > NO_EVIDENCE, spreads, np.nan)
        scores[np.ix_(rows, scored)] = block
        return scores

    def _own(self, queries: Queries) -> Queries:
        roles, blank = self.model.data.features.roles, Encoded.blank(len(queries))
        return replace(
            queries,
            attributes=queries.attributes if "user" in roles else blank,
            context=queries.context if "context" in roles else blank,
        )
