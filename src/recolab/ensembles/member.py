"""One model inside `blend`: asked only what it can take, and with NaN for what it cannot say."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from recolab.data.catalogue import Features
from recolab.data.encoding import Encoded
from recolab.models.base import AnyModel
from recolab.models.config import EpochConfig
from recolab.models.queries import Queries
from recolab.ranking.scorer import LAST_PLACE, NO_EVIDENCE, Scorer, SeenRule
from recolab.types import Floats, Ints


class Member:
    def __init__(self, model: AnyModel) -> None:
        self.model = model

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model, SeenRule())

    def with_features(self, features: Features) -> "Member":
        return Member(self.model.with_features(features.only(self.model.features.roles)))

    def fit_to(self, merit: Callable[["Member"], float]) -> int | None:
        """Train until the merit has stopped rising. Returns the best epoch."""
        model, config = self.model, self.model.config
        if not isinstance(config, EpochConfig) or config.epochs:
            model.fit()
            return None
        best, highest = 0, -np.inf

        def on_epoch(epoch: int, loss: float) -> bool:
            nonlocal best, highest
            if (score := merit(self)) > highest:
                best, highest = epoch, score
            return bool(config.goes_on(epoch, best))

        model.fit(on_epoch)
        return best

    def fit_for(self, epochs: int | None) -> None:
        self.model.fit(lambda epoch, loss: epoch != epochs)

    def pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        """Ratings."""
        queries, scores = self._own(queries), np.full(len(rows), np.nan, np.float32)
        able = self.scorer.is_personal(queries)[rows] & self.scorer.can_score("item", items)
        if able.any():
            narrowed = replace(queries, histories=queries.histories.among(self.model.n_items))
            scores[able] = self.model.score_pairs(narrowed, rows[able], items[able])
        return scores

    def items(self, queries: Queries) -> Floats:
        """Ratings or, in ranking, each query's scores standardised."""
        queries = self._own(queries)
        scores = np.full((len(queries), self.scorer.n_items), np.nan, np.float32)
        if not len(rows := np.flatnonzero(self.scorer.is_personal(queries))):
            return scores
        block = self.scorer.block(queries.take(rows))
        scored = np.flatnonzero(block[0] != LAST_PLACE)
        block = block[:, scored]
        if self.model.task == "ranking":
            trained = block[:, : self.model.data.n_items]  # so that newcomers move no score
            spreads = trained.std(axis=1, keepdims=True)
            block -= trained.mean(axis=1, keepdims=True)
            block /= np.where(spreads > NO_EVIDENCE, spreads, np.nan)
        scores[np.ix_(rows, scored)] = block
        return scores

    def _own(self, queries: Queries) -> Queries:
        roles, blank = self.model.features.roles, Encoded.blank(len(queries))
        return replace(
            queries,
            attributes=queries.attributes if "user" in roles else blank,
            context=queries.context if "context" in roles else blank,
        )
