"""Build one model's replies. A known user's list avoids pandas, which would triple its time."""

from collections.abc import Iterator, Mapping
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
from recolab.ranking.lists import (
    BY_OVERLAP,
    Lists,
    has_similarities,
    ready_list,
    similar_lists,
    top_lists,
)
from recolab.ranking.reasons import Reason, neighbours_reasons, reasons
from recolab.ranking.request import Events, Request
from recolab.ranking.scorer import LAST_PLACE
from recolab.ranking.trained import TrainedModel
from recolab.serving.followed import ReadyLists
from recolab.serving.messages import Event, Json, Narrowed, Predict, Recommend, Similar

FROM_THE_TABLE = "table"


class Answers:
    def __init__(
        self,
        trained: TrainedModel,
        source: str,
        rule: str = "greedy",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.trained, self.scorer, self.source = trained, trained.scorer, source
        self.rule, self.settings, self.rng = rule, settings or {}, np.random.default_rng()
        explores = rule != "greedy" or self.settings
        self.policy = registry.around(trained, rule, self.settings) if explores else None
        self.item_ids = trained.items.ids.tolist()
        # A user and an item of which the model knows enough to give a personal list.
        rows = self.scorer.positives
        user = int(np.argsort(rows.lengths)[len(rows.lengths) * 9 // 10])
        item = int(np.bincount(rows.items[: 2**20], minlength=1).argmax())
        self.example = trained.users.ids[[user]].tolist()[0], self.item_ids[item]

    def __str__(self) -> str:
        return f"{self.source} ({self.trained.name}, for {self.trained.task})"

    def warm_up(self) -> None:
        """Compile and cache what a first request would, and prove that the model answers."""
        user, item = self.example
        bodies: list[Json] = [{"user": user, "explain": True}, {"history": [item]}, {"history": []}]
        for body in bodies:
            self.listing(Recommend.model_validate(body))
        self.predict(Predict.model_validate({"pairs": [{"user": user, "item": item}]}))
        self.listing(Similar.model_validate({"item": item}))

    def listing(self, body: Recommend | Similar) -> Json:
        return self.recommend(body) if isinstance(body, Recommend) else self.similar(body)

    def recommend(self, body: Recommend) -> Json:
        request, queries, notes = self._asked(body)
        notes += request.unused(self.trained, queries)
        propensities: list[float] = []
        if self.policy:
            registry.check_caps(self.rule, request.rules)
            with about_field("k"):
                check_length(body.k)
            turn, fallback = Turn.of(self.scorer, queries.users, queries)
            slates, probabilities = self.policy.choose(turn, body.k, self.rng)
            lists = Lists(slates, turn.scores[:, slates[0]], fallback)
            propensities = probabilities[0].tolist()
        else:
            lists = top_lists(self.scorer, queries, body.k)
        why = reasons(self.scorer, queries, lists, body.explain, self.trained.fallback_name)
        reply = self._reply(body, lists, why, notes)
        for listed, propensity in zip(reply["items"], propensities, strict=False):
            listed["propensity"] = propensity
        return reply

    def _asked(self, body: Recommend | Similar) -> tuple[Request, Queries, list[str]]:
        narrowing = body.candidates, body.exclude, body.rules
        if isinstance(body, Similar):
            request = Request([body.item], None, None, None, *narrowing)
            return request, *request.item_queries(self.trained)
        events = self._events(body.history) if body.history else None
        request = Request([body.user], events, body.attributes, body.context, *narrowing)
        return request, *request.queries(self.trained)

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

    def similar(self, body: Similar) -> Json:
        _, queries, notes = self._asked(body)
        lists = similar_lists(self.scorer, queries, body.k)
        if not len(queries.histories):
            notes.append(f"The model has not seen item {body.item}, so these are popular items.")
        elif not (lists.fallback[0] or has_similarities(self.scorer)):
            notes.append(f"{self.trained.name} {BY_OVERLAP}")
        why = neighbours_reasons(queries, lists, self.trained.fallback_name)
        return self._reply(body, lists, why, notes)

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

    def _reply(self, body: Narrowed, lists: Lists, why: Iterator[Reason], notes: list[str]) -> Json:
        """`why` is lazy, and costs nothing unless the request asks for reasons."""
        fallback, titles, items = bool(lists.fallback[0]), self.trained.titles, []
        for number, score in zip(lists.items[0].tolist(), lists.scores[0].tolist(), strict=True):
            if number >= 0:
                item, value = self.item_ids[number], _score(score)
                listed = {"item": item, "score": value, "fallback": fallback or value is None}
                if titles:
                    listed["title"] = titles.get(id_key(item))
                items.append(listed | self._said(next(why)) if body.explain else listed)
        return {"items": items, "fallback": fallback, "model": self.source, "notes": notes}

    def _said(self, reason: Reason) -> Json:
        if not reason.because:
            return {"reason": reason.reason}
        said: Json = {"because": [self.item_ids[number] for number in reason.because]}
        return said | ({"contributions": reason.contributions} if reason.contributions else {})


class TableAnswers(Answers):
    """Answers from a table of lists. `trained` gives only the rules, titles and fallback."""

    def __init__(self, trained: TrainedModel, source: str, table: ReadyLists) -> None:
        super().__init__(trained, source)
        self.table, self.numbers = table, trained.items.find(table.items.ids.to_series())

    def __str__(self) -> str:
        return f"{self.source} (a table of {len(self.table.owners):,} lists)"

    def listing(self, body: Recommend | Similar) -> Json:
        request, query, notes = self._asked(body)
        own = self.numbers[self.table.of(next(iter(request.users)))]
        lists, popular = ready_list(self.scorer, query, own, body.k), self.trained.fallback_name
        if not len(own):
            notes.append("The table has no list for this request, so these are popular items.")
        is_own = (lists.scores[0] > LAST_PLACE) & ~lists.fallback[0]
        why = (Reason([], reason=FROM_THE_TABLE if listed else popular) for listed in is_own)
        return self._reply(body, lists, why, notes)


def _score(score: float) -> float | None:
    return None if score == LAST_PLACE else float(score)
