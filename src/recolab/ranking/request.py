"""The one request for lists, which Python, the command line, HTTP and evaluation all build."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.histories import Histories
from recolab.data.ids import as_ids, id_key, id_keys
from recolab.data.parsing.columns import some_of
from recolab.data.request_features import Context, read_context, read_profile
from recolab.errors import InputError, about_field
from recolab.models.queries import Queries
from recolab.models.scaling import uses_ratings
from recolab.ranking.scorer import Scorer
from recolab.ranking.trained import TrainedModel
from recolab.types import Bools, Floats, Ints

IdColumn = pd.Series | list[Any]
# The same items for every user, or each user's own: a dict by user, or a table of user and item.
ItemSets = Iterable[Any] | Mapping[Any, Iterable[Any]] | pd.DataFrame | int
LISTED_UNKNOWN = 5


@dataclass(frozen=True)
class Events:
    """Interactions that came after training, oldest first. NaN is a missing rating or weight."""

    askers: Ints  # each event's place among the request's users
    items: IdColumn
    ratings: Floats
    weights: Floats
    positive: Bools

    @classmethod
    def chosen(cls, items: list[Any]) -> "Events":
        """Return one user's choices of these items, with no ratings or weights."""
        missing = np.full(len(items), np.nan)
        return cls(np.zeros(len(items), int), items, missing, missing, np.ones(len(items), bool))


@dataclass(frozen=True)
class Request:
    """Asks for one list for each of `users`, who need not be known to the model."""

    users: IdColumn
    history: Events | None = None  # a known user keeps their past, and gains these
    attributes: Mapping[str, Any] | None = None  # of the one user who asks
    context: Context | None = None
    candidates: ItemSets | None = None  # given for each user, one who has none gets no list
    exclude: ItemSets | None = None

    def queries(self, model: TrainedModel) -> tuple[Queries, list[str]]:
        """Return the request in the model's numbers, with notes on what was left out or assumed."""
        encoders = model.catalogue.features.encoders
        with about_field("context"):
            given = {} if self.context is None else self.context
            context, notes = read_context(given, len(self.users), encoders["context"])
        queries = model.scorer.queries(model.users.find(self.users), context)
        if self.attributes:
            with about_field("attributes"):
                own, doubts = read_profile(self.attributes, queries.attributes, encoders["user"])
            queries, notes = replace(queries, attributes=own), notes + doubts
        if (events := self.history) is not None:
            items = model.items.find(events.items)
            notes += _unknown(events.items, (items < 0) & events.positive, "history")
            queries = _with_events(model.scorer, queries, events, items)
        if self.candidates is not None:
            rows, ids = self._item_sets(self.candidates, "candidates")
            known = (items := model.items.find(ids)) >= 0
            notes += _unknown(ids, ~known, "candidates")
            if rows is None:
                queries = replace(queries, allowed=_marked(items, model))
            else:
                queries = replace(queries, candidates=queries.item_sets(rows[known], items[known]))
        if self.exclude is not None:
            rows, ids = self._item_sets(self.exclude, "exclude")
            known = (items := model.items.find(ids)) >= 0
            if rows is None:
                allowed = True if queries.allowed is None else queries.allowed
                queries = replace(queries, allowed=allowed & ~_marked(items, model))
            else:
                queries = queries.excluding(rows[known], items[known])
        return queries, notes

    def _item_sets(self, given: ItemSets, field: str) -> tuple[Ints | None, IdColumn]:
        """Return the query that each item is for, or None if they are for all, and the items."""
        is_nested = isinstance(given, list | tuple | pd.Series) and any(
            map(pd.api.types.is_list_like, islice(given, 1))
        )
        if is_nested and not isinstance(given, pd.Series):
            raise InputError(f"To give each user their own {field}, pass a dict by user.")
        if isinstance(given, Mapping) or (is_nested and isinstance(given, pd.Series)):
            pairs = [(user, item) for user, items in given.items() for item in as_ids(items)]
            given = pd.DataFrame(pairs, columns=["user", "item"], dtype=object)
        if not isinstance(given, pd.DataFrame):
            return None, given if isinstance(given, list) else as_ids(given)
        if not {"user", "item"} <= set(given.columns):
            raise InputError(f"A table of {field} needs the columns user and item.")
        asking = id_keys(as_ids(self.users)).rename("user").reset_index()
        own = asking.merge(given[["item"]].assign(user=id_keys(given["user"])))
        return own["index"].to_numpy(np.int64), own["item"]


def _marked(items: Ints, model: TrainedModel) -> Bools:
    marks = np.zeros(len(model.items) + 1, bool)  # the last is for item -1
    marks[items] = True
    return marks[:-1]


def _unknown(ids: IdColumn, unknown: Bools, field: str) -> list[str]:
    if not unknown.any():
        return []
    keys = dict.fromkeys(map(id_key, as_ids(ids)[unknown]))
    shown = some_of(keys, LISTED_UNKNOWN)
    return [f"Left out {len(keys):,} item(s) of the {field} that the model has not seen: {shown}."]


def _with_events(scorer: Scorer, queries: Queries, events: Events, items: Ints) -> Queries:
    """Add later events to the histories, as training would have. Those of item -1 are dropped."""
    askers, positive, kept, past = events.askers, events.positive, items >= 0, queries.histories
    if scorer.model.task != "rating" and not positive.all():
        low = kept & ~positive & ~np.isnan(events.ratings)
        if not scorer.rule.allow_seen:
            queries = queries.excluding(askers[low], items[low])
        if uses_ratings(scorer.model) and scorer.positives is not scorer.data:
            kept &= positive | low  # it learned from low ratings too
        else:  # a low rating withdraws the earlier positives of its item
            width = scorer.n_items + 1
            pairs = askers.astype(np.int64) * width + items
            past = past.where(
                ~np.isin(past.users.astype(np.int64) * width + past.items, pairs[low])
            )
            rated = pd.Series(np.where(low | positive, low, np.nan)).groupby(pairs)
            kept &= positive & (rated.transform("last") != 1).to_numpy()
    best, usual = scorer.implied
    ratings = np.nan_to_num(events.ratings[kept], nan=best)
    weights = np.nan_to_num(events.weights[kept], nan=usual)
    histories = Histories.group(
        np.concatenate([past.users, askers[kept]]),
        np.concatenate([past.items, items[kept]]),
        np.concatenate([past.ratings, ratings]),
        len(queries),
        scorer.n_items,
        None if past.weights is None else np.concatenate([past.weights, weights]),
    )
    return replace(queries, histories=histories)
