"""A model with its fallback: an answer to every pair and every query, still in integers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.products import sparse_product
from recolab.kernels.top_k import top_k
from recolab.models.base import AnyModel, Config, Forecast, Queries
from recolab.models.bias import Bias, BiasConfig
from recolab.models.likelihoods import Gaussian
from recolab.models.popular import Popular
from recolab.vocabulary import Bools, Floats, Ints

NO_EVIDENCE = 1e-6
LAST_PLACE = np.finfo(np.float32).min


@dataclass(frozen=True)
class Lists:
    """Queries x k. Item -1 pads a list that runs out."""

    items: Ints
    scores: Floats
    fallback: Bools  # for each query


@dataclass(frozen=True)
class SeenRule:
    """Which items a user's list may not hold."""

    allow_seen: bool = False  # it may hold any; otherwise none of their history
    disliked: Histories | None = None  # nor these: rated, but not well enough to be positives


class Scorer:
    """What the model cannot score goes to a baseline: ratings to `bias`, the rest to `popular`."""

    def __init__(self, model: AnyModel, rule: SeenRule) -> None:
        self.model = model
        self.rule = rule
        self.data = model.data

    def queries(self, users: Ints) -> Queries:
        return Queries(users, self.data.take(users))

    def pairs(self, users: Ints, items: Ints) -> Floats:
        """Predicted ratings, within the range seen in training, or else ranking scores."""
        rates = self.model.uses_ratings
        scores = np.full(len(users), LAST_PLACE)
        known = (users >= 0) & (items >= 0)
        for chosen, by_model in ((known, True), (~known & (rates | (items >= 0)), False)):
            if chosen.any():
                model = self.model if by_model else self._bias if rates else self._popular
                asking, rows = np.unique(users[chosen], return_inverse=True)
                scores[chosen] = self._finite(
                    model.score_pairs(self.queries(asking), rows, items[chosen])
                )
        if self.model.task == "rating":
            return np.clip(scores, *self._rating_range)
        return scores

    def forecast(self, users: Ints, items: Ints) -> Forecast:
        """The fallback's is a normal around its rating, as wide as all the ratings."""
        known = (users >= 0) & (items >= 0)
        own, scale = self.model.forecast(users[known], items[known]), self.model.scale
        centres = scale.standardise(self.pairs(users[~known], items[~known]))
        other = Gaussian(centres, scale).forecast(centres, np.ones_like(centres))

        def joined(of_known: Floats, of_others: Floats) -> Floats:
            values = np.empty(len(known))
            values[known], values[~known] = of_known, of_others
            return values

        return Forecast(
            lambda p: np.clip(joined(own.quantile(p), other.quantile(p)), *self._rating_range),
            lambda y: joined(own.log_likelihood(y[known]), other.log_likelihood(y[~known])),
        )

    def lists(self, queries: Queries, k: int, allowed: Bools | None = None) -> Lists:
        """Each query's best k items, of those that `allowed` and the rule on seen items leave."""
        personal = queries.users >= 0
        if self.model.task in self.model.serves_histories:
            personal |= queries.histories.lengths > 0

        def score(block: Queries) -> Floats:
            return self._finite(self.model.score_items(block))

        return self._best(queries, personal, score, k, self.rule, allowed)

    def similar(self, items: Ints, k: int) -> Lists:
        """The k items most like each. A model with no notion of it falls back on who has both."""
        known, alike = items >= 0, self.model.similarities
        if lacks_one := alike(items[:0]) is None:
            alike = self._shared_audience
        rows = np.flatnonzero(known)
        alone = Histories.group(
            rows, items[rows], np.ones(len(rows)), len(items), self.data.n_items
        )
        queries = Queries(np.full(len(items), -1), alone)
        best = self._best(queries, known, lambda block: alike(block.histories.items), k, SeenRule())
        return replace(best, fallback=best.fallback | lacks_one)

    def _best(
        self,
        queries: Queries,
        answerable: Bools,
        score: Callable[[Queries], Floats | None],
        k: int,
        rule: SeenRule,
        allowed: Bools | None = None,
    ) -> Lists:
        k = min(k, self.data.n_items)
        items = np.full((len(queries), k), -1, np.int32)
        scores = np.zeros((len(queries), k), np.float32)

        def fill(group: Bools, score: Callable[[Queries], Floats | None]) -> None:
            members = np.flatnonzero(group)
            for rows, block in (queries if group.all() else queries.take(members)).blocks():
                block_scores = np.require(score(block), np.float32, ["C", "W"])
                if allowed is not None:
                    block_scores[:, ~allowed] = -np.inf
                if rule.disliked is not None:
                    disliked = rule.disliked.take(block.users)
                    block_scores[disliked.users, disliked.items] = -np.inf
                seen = Histories.empty(*block_scores.shape) if rule.allow_seen else block.histories
                best = top_k(block_scores, seen.offsets, seen.items, k)
                items[members[rows]] = best
                scores[members[rows]] = np.take_along_axis(block_scores, best, axis=1)

        fill(answerable, score)
        # A history that nothing else connects to scores 0 everywhere, and that order means nothing.
        blank = ((items < 0) | (np.abs(scores) < NO_EVIDENCE)).all(axis=1)
        fallback = ~answerable | (blank & (items[:, 0] >= 0))
        fill(fallback, self._popular.score_items)
        return Lists(items, scores, fallback)

    def _shared_audience(self, items: Ints) -> Floats:
        """The cosine of two items' sets of users."""
        cells, audiences = self.data.distinct, self.data.by_item.take(items)
        shares = (self.data.by_item.lengths**-0.5).astype(np.float32)
        left = audiences.offsets, audiences.items, shares[items[audiences.users]]
        return sparse_product(
            left, (cells.offsets, cells.items, shares[cells.items]), cells.n_items
        )

    @cached_property
    def _popular(self) -> Popular:
        model = Popular(Config(), "ranking", self.data, seed=0)
        model.fit()
        return model

    @cached_property
    def _bias(self) -> Bias:
        model = Bias(BiasConfig(), "rating", self.data, seed=0)
        model.fit()
        return model

    @cached_property
    def _rating_range(self) -> tuple[float, float]:
        return self.data.ratings.min(), self.data.ratings.max()

    def _finite(self, scores: Floats) -> Floats:
        if not np.isfinite(scores).all():
            raise self.model.diverged("to scores that are not finite")
        return scores
