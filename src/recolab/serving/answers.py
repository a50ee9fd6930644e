"""Build one model's replies. A known user's list avoids pandas, which would triple its time."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.context import times_of
from recolab.data.ids import id_key
from recolab.data.positives import is_positive
from recolab.data.request_features import read_context
from recolab.errors import about_field
from recolab.exploration.policies import registry
from recolab.exploration.policies.base import Turn, check_length
from recolab.models.queries import Queries
from recolab.ranking.lists import Lists, similar_lists, top_lists
from recolab.ranking.request import Events, Request
from recolab.ranking.scorer import LAST_PLACE
from recolab.ranking.trained import TrainedModel
from recolab.serving.messages import Event, Predict, Recommend, Similar
from recolab.serving.slates import Exploring

Json = dict[str, Any]


class Answers:
    def __init__(self, trained: TrainedModel, source: str, exploring: Exploring | None) -> None:
        self.trained, self.scorer, self.source = trained, trained.scorer, source
        self.exploring, self.rng = exploring, np.random.default_rng()
        if exploring:
            self.policy = registry.around(trained, exploring.rule, exploring.settings)
        self.item_ids = trained.items.ids.tolist()

    def warm_up(self) -> None:
        """Compile and cache what a first request would, and prove that the model answers."""
        user, item = self.trained.users.ids[:1].tolist()[0], self.item_ids[0]
        bodies: list[Json] = [{"user": user}, {"history": [item]}, {"history": []}]
        for body in bodies:
            self.recommend(Recommend.model_validate(body))
        self.predict(Predict.model_validate({"pairs": [{"user": user, "item": item}]}))
        self.similar(Similar(item=item))

    def recommend(self, body: Recommend) -> Json:
        events = self._events(body.history) if body.history else None
        sets = body.candidates, body.exclude
        request = Request([body.user], events, body.attributes, body.context, *sets)
        queries, notes = request.queries(self.trained)
        if events and not self.scorer.serves_history:
            notes.insert(0, f"{self.trained.name} does not adapt to a history.")
        if self.exploring:
            return self._slate(queries, body.k, notes)
        return self._listing(top_lists(self.scorer, queries, body.k), notes)

    def _events(self, history: list[Event]) -> Events:
        events = Events.chosen([event.item for event in history])
        if any(event.event or event.time or event.basket is not None for event in history):
            baskets = [None if e.basket is None else id_key(e.basket) for e in history]
            with about_field("history"):
                times = times_of(pd.DataFrame({"time": [e.time for e in history]}, dtype="str"))
            events = replace(
                events,
                times=None if times is None else times.to_numpy(),
                baskets=pd.factorize(pd.Series(baskets))[0],
                names=[event.event for event in history],
            )
        ratings, weights = np.array([(event.rating, event.weight) for event in history], float).T
        if (np.isnan(ratings) & np.isnan(weights)).all():
            return events
        amounts = pd.DataFrame({"rating": ratings, "weight": weights})
        positive = is_positive(self.scorer.rule.positive, amounts) | (self.trained.task == "rating")
        return replace(events, ratings=ratings, weights=weights, positive=positive)

    def _slate(self, queries: Queries, k: int, notes: list[str]) -> Json:
        with about_field("k"):
            check_length(k)
        turn, fallback = Turn.of(self.scorer, queries.users, queries)
        slates, probabilities = self.policy.choose(turn, k, self.rng)
        reply = self._listing(Lists(slates, turn.scores[:, slates[0]], fallback), notes)
        for listed, probability in zip(reply["items"], probabilities[0].tolist(), strict=False):
            listed["propensity"] = probability
        return reply

    def similar(self, body: Similar) -> Json:
        items = self.trained.items.find([body.item])
        return self._listing(similar_lists(self.scorer, items, body.k), [])

    def predict(self, body: Predict) -> Json:
        trained, pairs, given = self.trained, body.pairs, body.context or {}
        users = trained.users.find([pair.user for pair in pairs])
        items = trained.items.find([pair.item for pair in pairs])
        encoder = trained.catalogue.features.encoders["context"]
        uses_days = trained.model.traits.uses_days
        with about_field("context"):
            context, notes = read_context(given, len(pairs), encoder)
            day = trained.days(pd.DataFrame([given])) if given and uses_days else None
        days = None if day is None else day.repeat(len(pairs))
        scores = self.scorer.pairs(users, items, context, days)
        predictions = [
            dict(pair) | {"prediction": _score(score), "fallback": not answered}
            for pair, score, answered in zip(
                pairs, scores, self.scorer.answers(users, items), strict=True
            )
        ]
        return {"predictions": predictions, "model": self.source, "notes": notes}

    def _listing(self, lists: Lists, notes: list[str]) -> Json:
        fallback, titles, items = bool(lists.fallback[0]), self.trained.titles, []
        for number, score in zip(lists.items[0].tolist(), lists.scores[0].tolist(), strict=True):
            if number >= 0:
                item, value = self.item_ids[number], _score(score)
                listed = {"item": item, "score": value, "fallback": fallback or value is None}
                items.append(listed | ({"title": titles.get(id_key(item))} if titles else {}))
        return {"items": items, "fallback": fallback, "model": self.source, "notes": notes}


def _score(score: float) -> float | None:
    return None if score == LAST_PLACE else float(score)
