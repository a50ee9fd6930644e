"""A model with its fallback: an answer to every pair and every query, still in integers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.data.positives import is_positive
from recolab.kernels.products import sparse_product
from recolab.kernels.top_k import top_k
from recolab.models.base import AnyModel, Forecast
from recolab.models.bias import Bias, BiasConfig
from recolab.models.config import Config
from recolab.models.likelihoods import Gaussian
from recolab.models.popular import Popular
from recolab.models.queries import Queries
from recolab.types import SIDES, Array, Bools, Floats, Ints, Role, Task

NO_EVIDENCE = 1e-6
PAIRS_AT_ONCE = 2**15
LAST_PLACE = np.finfo(np.float32).min


@dataclass(frozen=True)
class Lists:
    """Queries x k. Item -1 pads a list that runs out."""

    items: Ints
    scores: Floats
    fallback: Bools  # for each query

    @property
    def unscored(self) -> Bools:
        """The places that hold an item of which the model knows nothing."""
        return np.asarray(self.scores == LAST_PLACE)


@dataclass(frozen=True)
class SeenRule:
    """Which events are positives, and which items a user's list may not hold."""

    allow_seen: bool = False  # it may hold any; otherwise none of their history
    disliked: Histories | None = None  # nor these: rated, but not well enough to be positives
    positive: str | None = None  # such as "rating>=3"; with none, every event is a positive


class Scorer:
    """What the model cannot score goes to a baseline: ratings to `bias`, the rest to `popular`.

    Users and items are numbered as in the catalogue, where those with interactions come first.
    """

    def __init__(
        self, model: AnyModel, rule: SeenRule, popularity: Mapping[str, Array] | None = None
    ) -> None:
        """`popularity` is what the fallback of a saved model has learned."""
        self._popularity = popularity
        self.model = model
        self.rule = rule
        self.data = data = model.data
        self.tables = model.features.tables
        self.n_items = len(self.tables["item"])
        self.trained = {"user": data.n_users, "item": data.n_items}

    def as_trained(self, role: Role, numbers: Ints) -> Ints:
        """-1 for those that have no interactions."""
        return np.where(numbers < self.trained[role], numbers, -1)

    def can_score(self, role: Role, numbers: Ints) -> Bools:
        """The model has met them, or has a use for something that describes them."""
        return self._scorable[role][numbers]

    def answers(self, users: Ints, items: Ints) -> Bools:
        return self.can_score("user", users) & self.can_score("item", items)

    def queries(
        self, users: Ints, context: Encoded | None = None, days: Floats | None = None
    ) -> Queries:
        trained = self.as_trained("user", users)
        histories = self._chosen.take(trained).among(self.n_items)
        attributes = self.tables["user"].take(users)
        if context is None:
            context = self._usual_context.take(np.zeros(len(users), int))
        days = np.full(len(users), np.nan) if days is None else days
        if (disliked := self.rule.disliked) is not None:
            disliked = disliked.take(np.where(users < disliked.n_users, users, -1))
        return Queries(trained, histories, attributes, context, days, disliked)

    def continued(
        self,
        queries: Queries,
        askers: Ints,
        items: Ints,
        ratings: Floats,
        weights: Floats,
        positive: Bools,
    ) -> Queries:
        """Add later events to the histories, as training would have, but for those of item -1.

        An item with no rating was chosen, so it counts as well liked. No weight is the usual one.
        """
        known, (liked, usual) = items >= 0, self._implied
        if self.model.task != "rating" and not positive.all():
            low = known & ~positive & ~np.isnan(ratings)
            queries = self._disliking(queries, askers[low], items[low])
            if self._learns_low_ratings:
                known &= positive | low
            else:  # of a request's ratings of one item, the last decides
                pairs = askers.astype(np.int64) * (self.n_items + 1) + items
                rated = pd.Series(np.where(low | positive, low, np.nan)).groupby(pairs)
                known &= positive & (rated.transform("last") != 1).to_numpy()
        past = queries.histories
        ratings, weights = np.nan_to_num(ratings, nan=liked), np.nan_to_num(weights, nan=usual)
        histories = Histories.group(
            np.concatenate([past.users, askers[known]]),
            np.concatenate([past.items, items[known]]),
            np.concatenate([past.ratings, ratings[known]]),
            len(queries),
            self.n_items,
            None if past.weights is None else np.concatenate([past.weights, weights[known]]),
        )
        return replace(queries, histories=histories)

    def _disliking(self, queries: Queries, askers: Ints, items: Ints) -> Queries:
        """A low rating makes its item seen, and withdraws any positive that training had of it."""
        past, earlier = queries.histories, queries.disliked
        if not self._learns_low_ratings:
            pairs = past.users.astype(np.int64) * self.n_items + past.items
            past = past.where(~np.isin(pairs, askers.astype(np.int64) * self.n_items + items))
        if earlier is not None:
            askers, items = np.append(earlier.users, askers), np.append(earlier.items, items)
        disliked = Histories.group(askers, items, np.zeros(len(items)), len(queries), self.n_items)
        return replace(queries, histories=past, disliked=disliked)

    def pairs(
        self, users: Ints, items: Ints, context: Encoded | None = None, days: Floats | None = None
    ) -> Floats:
        """Ratings within the range seen in training, chances of a click, or ranking scores."""
        scores, answered = np.full(len(users), LAST_PLACE), self.answers(users, items)
        trained = self.as_trained("item", items)
        self._score_pairs(self.model, scores, answered, users, items, context, days)
        self._finite(scores)
        rates = self.model.uses_ratings
        left = ~answered
        if not rates and self.model.task == "ranking":  # as in a list, a strange item comes last
            left &= (trained >= 0) & ~self.can_score("user", users)
        if left.any():
            self._score_pairs(self._bias if rates else self.popular, scores, left, users, trained)
        if self.model.task == "rating":
            return np.clip(scores, *self._rating_range)
        return scores

    def _score_pairs(
        self,
        model: AnyModel,
        scores: Floats,
        chosen: Bools,
        users: Ints,
        items: Ints,
        context: Encoded | None = None,
        days: Floats | None = None,
    ) -> None:
        """A user's pairs of one day share a query. With a context, each has its own."""
        pairs = np.flatnonzero(chosen)
        size = max(len(pairs), 1) if context is None else PAIRS_AT_ONCE
        for start in range(0, len(pairs), size):
            run = pairs[start : start + size]
            askers = users[run].astype(np.int64) if context is None else run
            if days is not None:
                askers = askers * len(run) + np.unique(days[run], return_inverse=True)[1]
            _, firsts, rows = np.unique(askers, return_index=True, return_inverse=True)
            asking = run[firsts]
            when = None if days is None else days[asking]
            where = None if context is None else context.take(asking)
            queries = self.queries(users[asking], where, when)
            scores[run] = model.score_pairs(self._narrowed(queries, model), rows, items[run])

    def forecast(self, users: Ints, items: Ints) -> Forecast:
        """The fallback's is a normal around its rating, as wide as all the ratings."""
        known = self.answers(users, items)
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
        return self._best(queries, self.is_personal(queries), self.block, k, self.rule, allowed)

    def every_score(self, queries: Queries, allowed: Bools | None = None) -> tuple[Floats, Bools]:
        """What `lists` ranks, with -inf for what it may not hold; and which rows fell back."""
        scores = np.empty((len(queries), self.n_items), np.float32)

        def fill(group: Bools, score: Callable[[Queries], Floats]) -> None:
            if len(members := np.flatnonzero(group)):
                asking = queries.take(members)
                scores[members] = self._barring(score(asking), asking, self.rule, allowed)
                if not self.rule.allow_seen:
                    scores[members[asking.histories.users], asking.histories.items] = -np.inf

        fallback = ~self.is_personal(queries)
        fill(~fallback, self.block)
        tops = scores[~fallback].max(axis=1)
        fallback[~fallback] = _is_blank(tops)
        fill(fallback, self.popular.score_items)
        return scores, fallback

    def drawn_scores(self, queries: Queries, items: Ints, rng: np.random.Generator) -> Floats:
        """From the model's posterior. An item that it has not met may be like any that it has."""
        known, asking = items < self.model.n_items, self._narrowed(queries, self.model)
        if known.all():
            return self.model.draw_scores(asking, items, rng)
        every = self.model.draw_scores(asking, np.arange(self.model.n_items), rng)
        stand_ins = rng.integers(self.model.n_items, size=(len(queries), len(items)))
        return np.take_along_axis(every, np.where(known, items, stand_ins), axis=1)

    def is_personal(self, queries: Queries) -> Bools:
        """Whether the model knows anything of who is asking."""
        personal, histories = queries.attributes.described, queries.histories
        if self.model.uses_ids("user"):
            personal |= queries.users >= 0
            if self.model.serves_history:
                personal[histories.users[self.can_score("item", histories.items)]] = True
        return personal

    def block(self, queries: Queries) -> Floats:
        """The model's own scores. An item that it cannot score has `LAST_PLACE`."""
        scores = self.model.score_items(self._narrowed(queries, self.model))
        return self._widened(self._only_scorable(self._finite(scores)))

    def similar(self, items: Ints, k: int) -> Lists:
        """The k items most like each. A model with no notion of it falls back on who has both."""
        known, alike = self.can_score("item", items), self.model.similarities
        if lacks_one := alike(items[:0]) is None:
            known, alike = self.as_trained("item", items) >= 0, self._shared_audience
        rows = np.flatnonzero(items >= 0)
        alone = Histories.group(rows, items[rows], np.ones(len(rows)), len(items), self.n_items)
        queries = replace(self.queries(np.full(len(items), -1)), histories=alone)

        def score(block: Queries) -> Floats:
            scores = cast("Floats", alike(block.histories.items))
            return scores if lacks_one else self._only_scorable(scores)

        best = self._best(queries, known, score, k, SeenRule())
        if (isolated := known & (best.items[:, 0] < 0)).any():  # it has no neighbour at all
            best = self._best(queries, known & ~isolated, score, k, SeenRule())
        return replace(best, fallback=best.fallback | lacks_one)

    def _best(
        self,
        queries: Queries,
        answerable: Bools,
        score: Callable[[Queries], Floats],
        k: int,
        rule: SeenRule,
        allowed: Bools | None = None,
    ) -> Lists:
        k = min(k, self.n_items)
        items = np.full((len(queries), k), -1, np.int32)
        scores = np.zeros((len(queries), k), np.float32)

        def fill(group: Bools, score: Callable[[Queries], Floats]) -> None:
            members = np.flatnonzero(group)
            asking = queries if group.all() else queries.take(members)
            for rows, block in asking.blocks(self.model.queries_at_once):
                block_scores = self._barring(score(block), block, rule, allowed)
                seen = Histories.empty(*block_scores.shape) if rule.allow_seen else block.histories
                best = top_k(block_scores, seen.offsets, seen.items, k)
                items[members[rows]] = best
                scores[members[rows]] = np.take_along_axis(block_scores, best, axis=1)

        fill(answerable, score)
        blank = ((items < 0) | _is_blank(scores)).all(axis=1)
        fallback = ~answerable | (blank & (items[:, 0] >= 0))
        if fallback.any():
            fill(fallback, self.popular.score_items)
        return Lists(items, scores, fallback)

    def _barring(
        self, scores: Floats, queries: Queries, rule: SeenRule, allowed: Bools | None
    ) -> Floats:
        """With -inf for the items that are not allowed, or are disliked."""
        scores = self._widened(np.require(scores, np.float32, ["C", "W"]))
        if allowed is not None:
            scores[:, ~allowed] = -np.inf
        if (disliked := queries.disliked) is not None and not rule.allow_seen:
            scores[disliked.users, disliked.items] = -np.inf
        return scores

    def _narrowed(self, queries: Queries, model: AnyModel) -> Queries:
        """Without the items that are beyond this model."""
        return replace(queries, histories=queries.histories.among(model.n_items))

    def _widened(self, scores: Floats) -> Floats:
        """With every item of the catalogue. Those that have no score come last."""
        if missing := self.n_items - scores.shape[1]:
            scores = np.pad(scores, ((0, 0), (0, missing)), constant_values=LAST_PLACE)
        return scores

    def _only_scorable(self, scores: Floats) -> Floats:
        scorable = self._scorable["item"][: scores.shape[1]]
        return scores if scorable.all() else np.where(scorable, scores, LAST_PLACE)

    @cached_property
    def _scorable(self) -> dict[Role, Bools]:
        """With a last entry for -1."""
        scorable = {role: np.append(self.tables[role].described, False) for role in SIDES}
        for role in filter(self.model.uses_ids, SIDES):
            scorable[role][: self.trained[role]] = True
        return scorable

    @cached_property
    def _chosen(self) -> Histories:
        """An item that was shown and not clicked is in no history."""
        return self.data.where(self.data.ratings > 0) if self.model.task == "click" else self.data

    @cached_property
    def positives(self) -> Histories:
        """The training events without the low ratings, which only a model of ratings has."""
        if not self.model.uses_ratings:
            return self._chosen
        positive = is_positive(self.rule.positive, pd.DataFrame({"rating": self.data.ratings}))
        return self.data if positive.all() else self.data.where(positive)

    @property
    def _learns_low_ratings(self) -> bool:
        return self.model.uses_ratings and self.positives is not self.data

    @cached_property
    def _implied(self) -> tuple[float, float]:
        weights = self.data.weights
        usual = 1 if weights is None else float(np.median(weights))
        return float(np.nan_to_num(self.data.ratings.max())), usual

    @cached_property
    def _usual_context(self) -> Encoded:
        encoder = self.model.features.encoders["context"]
        return encoder.encode(encoder.usual())

    def _shared_audience(self, items: Ints) -> Floats:
        """The cosine of two items' sets of users."""
        cells, audiences = self.positives.distinct, self.positives.by_item.take(items)
        shares = (np.maximum(self.positives.by_item.lengths, 1) ** -0.5).astype(np.float32)
        left = audiences.offsets, audiences.items, shares[items[audiences.users]]
        return sparse_product(
            left, (cells.offsets, cells.items, shares[cells.items]), cells.n_items
        )

    @cached_property
    def popular(self) -> Popular:
        task: Task = "click" if self.model.task == "click" else "ranking"
        if self._popularity:
            model = Popular(Config(), task, self.data, seed=0)
            model.restore(self._popularity)
        else:
            model = Popular(Config(), task, self.data if task == "click" else self.positives, 0)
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


def _is_blank(scores: Floats) -> Bools:
    """A history that nothing else connects to scores 0 everywhere, and that order means nothing."""
    return np.asarray((np.abs(scores) < NO_EVIDENCE) | (scores == LAST_PLACE))
