"""A model with its fallback, which together score every pair and every query."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.data.positives import is_positive
from recolab.data.training_data import TrainingData
from recolab.errors import TrainingError
from recolab.models.abilities import (
    Forecast,
    Forecasts,
    HasPosterior,
    all_scores,
    find_best,
    pair_scores,
    traits_of,
    uses_ids,
)
from recolab.models.base import AnyModel
from recolab.models.bias import Bias, BiasConfig
from recolab.models.config import Config
from recolab.models.iterative import divergence, divergence_cure
from recolab.models.likelihoods import Gaussian
from recolab.models.popular import Popular, Trending
from recolab.models.queries import Queries
from recolab.models.scaling import uses_ratings
from recolab.models.search import Best, Search
from recolab.types import SIDES, Array, Bools, Floats, Ints, Role, Scenario, Task

NO_EVIDENCE = 1e-6  # a score this near to 0 says nothing about its item
PAIRS_AT_ONCE = 2**15
LAST_PLACE = np.finfo(np.float32).min  # the score of an item that the model cannot score


@dataclass(frozen=True)
class SeenRule:
    """Which events are positives, and which items a user's list may not hold."""

    allow_seen: bool = False  # whether a list may hold items of the user's history
    disliked: Histories | None = None  # items rated too low to be positives, which are never listed
    positive: str | None = None  # such as "rating>=3"; with none, every event is a positive
    scenario: Scenario = "for-you"  # in `cart`, the items of a request's cart are never listed


class Scorer:
    """Scores with a model, or where it cannot, with `bias` for ratings and popularity for the rest.

    Users and items are numbered as in the catalogue, where those with interactions come first.
    """

    def __init__(
        self, model: AnyModel, rule: SeenRule, popularity: Mapping[str, Array] | None = None
    ) -> None:
        """`popularity` is what the fallback has counted. Without it, it counts all the rows."""
        self._popularity = popularity
        self.model = model
        self.rule = rule
        self.data = data = model.data
        self.tables = data.features.tables
        self.n_items = len(self.tables["item"])
        self.trained = {"user": data.n_users, "item": data.n_items}
        self.traits = traits_of(type(model), model.config)
        self.serves_history = model.task in self.traits.serves_histories
        # These need no history, so they give a new user their own list.
        self.is_own_fallback = type(model) in (Popular, Trending)

    def as_trained(self, role: Role, numbers: Ints) -> Ints:
        """Replace the number of each user or item that has no training row by -1."""
        return np.where(numbers < self.trained[role], numbers, -1)

    def can_score(self, role: Role, numbers: Ints) -> Bools:
        """Mark the users or items that the model knows, by their rows or by their features."""
        return self._scorable[role][numbers]

    def answers(self, users: Ints, items: Ints) -> Bools:
        return self.can_score("user", users) & self.can_score("item", items)

    def is_personal(self, queries: Queries) -> Bools:
        """Mark the queries whose user, attributes or history the model can use."""
        personal, histories = queries.attributes.described, queries.histories
        if self._uses_ids["user"]:
            personal |= queries.users >= 0
            if self.serves_history:
                personal[histories.users[self.can_score("item", histories.items)]] = True
        return personal

    def queries(
        self, users: Ints, context: Encoded | None = None, days: Floats | None = None
    ) -> Queries:
        """Return a query for each user, with what training knew of them."""
        trained = self.as_trained("user", users)
        histories = self._histories.take(trained).among(self.n_items)
        attributes = self.tables["user"].take(users)
        if context is None:
            context = self._usual_context.take(np.zeros(len(users), int))
        days = np.full(len(users), np.nan) if days is None else days
        if (disliked := self.rule.disliked) is not None:
            disliked = disliked.take(np.where(users < disliked.n_users, users, -1))
        return Queries(trained, histories, attributes, context, days, excluded=disliked)

    def as_read(self, rows: Histories) -> Histories:
        """Drop the times and baskets, which are large, unless the model reads them."""
        return rows if self.traits.uses_times else replace(rows, times=None, baskets=None)

    def seen(self, queries: Queries) -> Histories:
        """Return the rows of the histories whose items a list may not hold."""
        rows = queries.histories
        if self.rule.allow_seen:
            return Histories.empty(len(queries), rows.n_items)
        if rows.events is None:
            return rows
        return rows.where(self.data.event_types.are_targets(rows.events))

    def block(self, queries: Queries) -> Floats:
        """Return the model's own scores. An item that it cannot score has `LAST_PLACE`."""
        scores = all_scores(self.model, narrowed(queries, self.model))
        return self.widened(self.only_scorable(self._finite(scores)))

    def shortcut(self, queries: Queries, k: int) -> Best | None:
        """Return the model's own lists, if it can find them without scoring every item."""
        n_scored, allowed = self.data.n_scored_items, queries.allowed
        if not self._scores_all:
            scorable = self._scorable["item"][:-1]
            allowed = scorable if allowed is None else allowed & scorable
        if (search := self._search(replace(queries, allowed=allowed), k, n_scored)) is None:
            return None
        if (best := find_best(self.model, narrowed(queries, self.model), search)) is not None:
            self._finite(best.scores[best.items >= 0])
        return best

    def fallback_shortcut(self, queries: Queries, k: int) -> Best | None:
        search = self._search(queries, k, len(self.popular.counts))
        return None if search is None else self.popular.find_best(queries, search)

    def _search(self, queries: Queries, k: int, n_items: int) -> Search | None:
        """Return what the lists may hold of the first `n_items`, if a search can fill them."""
        if queries.candidates is not None or k > n_items:
            return None
        barred, allowed = self.seen(queries), queries.allowed
        if excluded := queries.excluded:
            rows = np.append(barred.users, excluded.users), np.append(barred.items, excluded.items)
            barred = queries.item_sets(*rows)
        return Search(k, barred.among(n_items), None if allowed is None else allowed[:n_items])

    def pairs(
        self, users: Ints, items: Ints, context: Encoded | None = None, days: Floats | None = None
    ) -> Floats:
        """Return ratings in the range seen in training, click probabilities, or ranking scores."""
        scores, answered = np.full(len(users), LAST_PLACE), self.answers(users, items)
        trained = self.as_trained("item", items)
        self._score_pairs(self.model, scores, answered, users, items, context, days)
        self._finite(scores)
        rates, left = uses_ratings(self.model), ~answered
        if not rates and self.model.task == "ranking":  # as in a list, an unknown item comes last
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
        """Fill in the chosen scores. Without a context, a user's pairs of a day share a query."""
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
            scores[run] = pair_scores(model, narrowed(queries, model), rows, items[run])

    def forecast(self, users: Ints, items: Ints) -> Forecast:
        """Return the ratings' distributions. The fallback's is normal, with the overall spread."""
        assert isinstance(self.model, Forecasts)
        known = self.answers(users, items)
        own, scale = self.model.forecast(users[known], items[known]), self.data.scale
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

    def drawn_scores(self, queries: Queries, items: Ints, rng: np.random.Generator) -> Floats:
        """Draw from the posterior. An unknown item takes the draw of a random known one."""
        assert isinstance(self.model, HasPosterior)
        n_scored, asking = self.data.n_scored_items, narrowed(queries, self.model)
        if (known := items < n_scored).all():
            return self.model.draw_scores(asking, items, rng)
        every = self.model.draw_scores(asking, np.arange(n_scored), rng)
        stand_ins = rng.integers(n_scored, size=(len(queries), len(items)))
        return np.take_along_axis(every, np.where(known, items, stand_ins), axis=1)

    def widened(self, scores: Floats) -> Floats:
        """Add a column of `LAST_PLACE` for each item of the catalogue that has no score."""
        if missing := self.n_items - scores.shape[1]:
            scores = np.pad(scores, ((0, 0), (0, missing)), constant_values=LAST_PLACE)
        return scores

    def only_scorable(self, scores: Floats) -> Floats:
        scorable = self._scorable["item"][: scores.shape[1]]
        return scores if scorable.all() else np.where(scorable, scores, LAST_PLACE)

    @cached_property
    def positives(self) -> TrainingData:
        """Return the training events without low ratings, which only a model of ratings has."""
        if not uses_ratings(self.model):
            return self._chosen
        positive = is_positive(self.rule.positive, pd.DataFrame({"rating": self.data.ratings}))
        return self.data if positive.all() else self.data.where(positive)

    @cached_property
    def implied(self) -> tuple[float, float]:
        """Return the rating and the weight to assume for an event: the highest and the median."""
        weights = self.data.weights
        usual = 1 if weights is None else float(np.median(weights))
        return float(np.nan_to_num(self.data.ratings.max())), usual

    @cached_property
    def popular(self) -> Popular:
        if self.is_own_fallback:
            return cast("Popular", self.model)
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
    def _uses_ids(self) -> dict[Role, bool]:
        return {role: uses_ids(self.model, role) for role in SIDES}

    @cached_property
    def _scorable(self) -> dict[Role, Bools]:
        """Mark the users and items that can be scored. An extra last entry is False, for -1."""
        scorable = {role: np.append(self.tables[role].described, False) for role in SIDES}
        if self.traits.compares_items and (descriptions := self.data.features.descriptions):
            scorable["item"][:-1] = descriptions.described  # even if all its words are rare
        for role in filter(self._uses_ids.get, SIDES):
            scorable[role][: self.trained[role]] = True
        return scorable

    @cached_property
    def _scores_all(self) -> bool:
        return bool(self._scorable["item"][: self.data.n_scored_items].all())

    @cached_property
    def _chosen(self) -> TrainingData:
        """Return the rows of the histories, without items that were shown and not clicked."""
        return self.data.where(self.data.ratings > 0) if self.model.task == "click" else self.data

    @cached_property
    def _histories(self) -> Histories:
        return self.as_read(self._chosen)

    @cached_property
    def _usual_context(self) -> Encoded:
        encoder = self.data.features.encoders["context"]
        return encoder.encode(encoder.usual())

    @cached_property
    def _rating_range(self) -> tuple[float, float]:
        return self.data.ratings.min(), self.data.ratings.max()

    def _finite(self, scores: Floats) -> Floats:
        if np.isfinite(scores).all():
            return scores
        # Scores that are finite but for some -inf come from masking items, not from divergence.
        if divergence_cure(self.model.config) and not (scores < np.inf).all():
            raise divergence(self.model.config, "to scores that are not finite")
        raise TrainingError(
            f"{type(self.model).__name__} returned a score that is NaN or infinite. Every score "
            "must be finite, also for an item that the user has seen, which recolab removes itself."
        )


def narrowed(queries: Queries, model: AnyModel) -> Queries:
    """Drop from the histories the items that this model does not score."""
    return replace(queries, histories=queries.histories.among(model.data.n_scored_items))
