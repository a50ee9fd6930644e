"""One model's replies. A known user's list touches no DataFrame, which would triple its time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.context import days_of
from recolab.data.encoding import Encoded
from recolab.data.ids import id_key
from recolab.data.parsing.columns import some_of
from recolab.data.positives import is_positive
from recolab.data.request_features import read_context, read_profile
from recolab.errors import InputError
from recolab.exploration.policies import registry
from recolab.exploration.policies.base import Turn, check_length
from recolab.models.queries import Queries
from recolab.ranking.scorer import LAST_PLACE, Lists
from recolab.recommender import Recommender
from recolab.serving.messages import Predict, Recommend, Similar
from recolab.serving.slates import Exploring
from recolab.types import Bools, Ints

Json = dict[str, Any]


class FieldError(InputError):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field


@contextmanager
def _about(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise FieldError(field, str(error)) from None


class Answers:
    def __init__(self, recommender: Recommender, source: str, exploring: Exploring | None) -> None:
        self.recommender, self.scorer, self.source = recommender, recommender.scorer, source
        self.exploring, self.rng = exploring, np.random.default_rng()
        if exploring:
            self.policy = registry.around(recommender, exploring.rule, exploring.settings)
        self.encoders = recommender.catalogue.features.encoders
        self.item_ids = recommender.items.ids.tolist()
        self.items = {id_key(item): n for n, item in enumerate(self.item_ids)}
        self.users = {id_key(user): n for n, user in enumerate(recommender.users.ids.tolist())}

    def warm_up(self) -> None:
        """Compile and cache what a first request would, and prove that the model answers."""
        user, item = self.recommender.users.ids[:1].tolist()[0], self.item_ids[0]
        requests: list[Json] = [{"user": user}, {"history": [item]}, {"history": []}]
        for asking in requests:
            self.recommend(Recommend.model_validate(asking))
        self.predict(Predict.model_validate({"pairs": [{"user": user, "item": item}]}))
        self.similar(Similar(item=item))

    def recommend(self, request: Recommend) -> Json:
        notes: list[str] = []
        queries = self._asking(request, notes)
        if request.attributes:
            with _about("attributes"):
                profile, doubts = read_profile(
                    request.attributes, queries.attributes, self.encoders["user"]
                )
            queries = replace(queries, attributes=profile)
            notes += doubts
        if (context := self._context(request.context, 1, notes)) is not None:
            queries = replace(queries, context=context)
        allowed = self._allowed(request, notes)
        if self.exploring:
            return self._slate(queries, request.k, allowed, notes)
        return self._listing(self.scorer.lists(queries, request.k, allowed), notes)

    def _slate(self, queries: Queries, k: int, allowed: Bools | None, notes: list[str]) -> Json:
        with _about("k"):
            check_length(k)
        turn, fallback = Turn.of(self.scorer, queries.users, queries, allowed)
        slates, chances = self.policy.choose(turn, k, self.rng)
        reply = self._listing(Lists(slates, turn.scores[:, slates[0]], fallback), notes)
        for listed, chance in zip(reply["items"], chances[0].tolist(), strict=False):
            listed["propensity"] = chance
        return reply

    def similar(self, request: Similar) -> Json:
        return self._listing(self.scorer.similar(self._numbers([request.item]), request.k), [])

    def predict(self, request: Predict) -> Json:
        notes: list[str] = []
        pairs = request.pairs
        users = np.array([self.users.get(id_key(pair.user), -1) for pair in pairs], np.int32)
        items = self._numbers([pair.item for pair in pairs])
        context, days = self._context(request.context, len(pairs), notes), None
        if self.recommender.model.uses_days and request.context:
            with _about("context"):
                day = days_of(pd.DataFrame([request.context]))
            days = None if day is None else day.repeat(len(pairs))
        scores = self.scorer.pairs(users, items, context, days)
        predictions = [
            dict(pair) | {"prediction": _score(score), "fallback": not answered}
            for pair, score, answered in zip(
                pairs, scores, self.scorer.answers(users, items), strict=True
            )
        ]
        return {"predictions": predictions, "model": self.source, "notes": notes}

    def _asking(self, request: Recommend, notes: list[str]) -> Queries:
        number = -1 if request.user is None else self.users.get(id_key(request.user), -1)
        queries = self.scorer.queries(np.array([number], np.int32))
        if not (events := request.history):
            return queries
        if not self.recommender.model.serves_history:
            notes.append(f"{self.recommender.name} does not adapt to a history.")
        items = self._known([event.item for event in events], "history", notes)
        ratings, weights = np.array([(e.rating, e.weight) for e in events], float).T
        positive = np.ones(len(events), bool)
        if not (np.isnan(ratings) & np.isnan(weights)).all():
            amounts = pd.DataFrame({"rating": ratings, "weight": weights})
            positive = is_positive(self.recommender.rule.positive, amounts)
        askers = np.zeros(len(events), int)
        return self.scorer.continued(queries, askers, items, ratings, weights, positive)

    def _context(self, given: Json | None, n_rows: int, notes: list[str]) -> Encoded | None:
        with _about("context"):
            encoded, doubts = read_context(given or {}, n_rows, self.encoders["context"])
        notes += doubts
        return encoded

    def _allowed(self, request: Recommend, notes: list[str]) -> Bools | None:
        if request.candidates is None and not request.exclude:
            return None
        allowed = np.full(len(self.item_ids) + 1, request.candidates is None)  # the last is for -1
        allowed[self._known(request.candidates or [], "candidates", notes)] = True
        allowed[self._numbers(request.exclude or [])] = False
        return allowed[:-1]

    def _numbers(self, items: list[Any]) -> Ints:
        return np.array([self.items.get(id_key(item), -1) for item in items], np.int32)

    def _known(self, items: list[Any], field: str, notes: list[str]) -> Ints:
        numbers = self._numbers(items)
        if unknown := [str(item) for item, n in zip(items, numbers, strict=True) if n < 0]:
            notes.append(
                f"Left out of {field}, as the model has not seen them: {some_of(unknown)}."
            )
        return numbers

    def _listing(self, lists: Lists, notes: list[str]) -> Json:
        fallback, titles, items = bool(lists.fallback[0]), self.recommender.titles, []
        for number, score in zip(lists.items[0].tolist(), lists.scores[0].tolist(), strict=True):
            if number >= 0:
                item, value = self.item_ids[number], _score(score)
                listed = {"item": item, "score": value, "fallback": fallback or value is None}
                items.append(listed | ({"title": titles.get(id_key(item))} if titles else {}))
        return {"items": items, "fallback": fallback, "model": self.source, "notes": notes}


def _score(score: float) -> float | None:
    return None if score == LAST_PLACE else float(score)
