"""One model inside an ensemble.

A query that it cannot use scores 0, which is no evidence. An item that it cannot score has
`LAST_PLACE`.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.models import registry
from recolab.models.abilities import (
    ScoresPairs,
    pair_scores,
    traits_of,
)
from recolab.models.base import AnyModel
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.models.search import Best, is_small
from recolab.ranking.lists import model_lists
from recolab.ranking.scorer import LAST_PLACE, Scorer, SeenRule, narrowed
from recolab.types import Bools, Floats, Ints


class Member:
    def __init__(self, name: str, config: Config, ensemble: AnyModel) -> None:
        """The member gets the ensemble's rows, with only the weights and features that it takes."""
        kind, data = registry.model_class(name), ensemble.data
        traits = traits_of(kind, config)
        weights = data.weights if traits.uses_weights else None
        data = replace(data, weights=weights, features=data.features.only(traits.learns_from))
        self.model = kind(config, ensemble.task, data, ensemble.seed)
        self.scorer = Scorer(self.model, SeenRule(allow_seen=True))  # the ensemble bars items

    @cached_property
    def is_sparse(self) -> bool:
        """Say whether, once trained, it gives `lists` and `pairs` without scoring every item."""
        if is_small(self.scorer.n_items) or not isinstance(self.model, ScoresPairs):
            return False
        return self.scorer.shortcut(self.scorer.queries(np.zeros(1, np.int32)), 1) is not None

    def answers(self, queries: Queries) -> Bools:
        """Mark the queries whose user, attributes or history this member can use."""
        return self.scorer.is_personal(self._own(queries))

    def serves(self, queries: Queries) -> Bools:
        """Mark the queries that it scores: those that it answers, or all if it only counts."""
        return self.answers(queries) | self.scorer.is_own_fallback

    def scores(self, queries: Queries) -> Floats:
        """Return the score of every item of the catalogue."""
        queries, able = self._own(queries), self.serves(queries)
        if able.all():
            return self.scorer.block(queries)
        scores = np.zeros((len(queries), self.scorer.n_items), np.float32)
        if able.any():
            scores[able] = self.scorer.block(queries.take(np.flatnonzero(able)))
        return scores

    def pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        """Return the score of `items[n]` for query `rows[n]`."""
        served = self.serves(queries)[rows]
        scores = np.where(served, LAST_PLACE, np.float32(0))
        if (able := served & self.scorer.can_score("item", items)).any():
            own = narrowed(self._own(queries), self.model)
            scores[able] = pair_scores(self.model, own, rows[able], items[able])
        return scores

    def lists(self, queries: Queries, barred: Histories, k: int) -> Best:
        """Return the best k items outside `barred`. A query that it cannot use gets none."""
        best, asking = Best.empty(len(queries), k), replace(self._own(queries), excluded=barred)
        if len(rows := np.flatnonzero(self.serves(queries))):
            asking = asking if len(rows) == len(asking) else asking.take(rows)
            best.put(rows, model_lists(self.scorer, asking, k))
        return best

    def _own(self, queries: Queries) -> Queries:
        roles, blank = self.model.data.features.roles, Encoded.blank(len(queries))
        return replace(
            queries,
            attributes=queries.attributes if "user" in roles else blank,
            context=queries.context if "context" in roles else blank,
        )
