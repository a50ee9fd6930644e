"""The one request for lists, which Python, the command line, HTTP and evaluation all build."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.dataset import FIRST_REAL_YEAR
from recolab.data.histories import Histories
from recolab.data.ids import as_ids, id_key, id_keys
from recolab.data.parsing.columns import some_of
from recolab.data.request_features import Context, read_context, read_profile
from recolab.data.rules import Rules
from recolab.errors import InputError, about_field
from recolab.models.queries import Queries
from recolab.models.scaling import uses_ratings
from recolab.ranking.lists import item_queries
from recolab.ranking.scorer import Scorer
from recolab.ranking.trained import TrainedModel
from recolab.types import Array, Bools, Floats, Ints

IdColumn = pd.Series | list[Any]
# The same items for every user, or each user's own: a dict by user, or a table of user and item.
ItemSets = Iterable[Any] | Mapping[Any, Iterable[Any]] | pd.DataFrame | int
LISTED_UNKNOWN = 5
NO_RULES = Rules()


@dataclass(frozen=True)
class Events:
    """Interactions that came after training, oldest first. NaN is a missing rating or weight."""

    askers: Ints  # each event's place among the request's users
    items: IdColumn
    ratings: Floats
    weights: Floats
    positive: Bools
    times: Array | None = None  # NaT is the present
    baskets: Ints | None = None  # equal for the events of one order or session, or else -1
    names: list[str | None] | None = None  # of their types, such as view

    @classmethod
    def of(cls, askers: Ints, rows: pd.DataFrame) -> "Events":
        """Take a table of item and any of rating, weight, label, time, basket and event."""
        ratings, weights = rows.reindex(columns=["rating", "weight"]).to_numpy(float).T
        return cls(
            askers,
            rows["item"],
            ratings,
            weights,
            (rows["label"] == 1).to_numpy(bool) if "label" in rows else np.ones(len(rows), bool),
            rows["time"].to_numpy() if "time" in rows else None,
            pd.factorize(rows["basket"])[0] if "basket" in rows else None,
            rows["event"].tolist() if "event" in rows else None,
        )

    @property
    def in_cart(self) -> Bools:
        """Mark the events of each user's last basket, and any later ones that name none."""
        if self.baskets is None:
            return np.ones(len(self.askers), bool)
        named = pd.Series(self.baskets).where(self.baskets >= 0).groupby(self.askers)
        return np.asarray((named.transform("last") == self.baskets) | named.bfill().isna())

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
    rules: Rules = NO_RULES  # which add to the model's own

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
            if model.rule.scenario == "cart":
                carted = events.in_cart & (items >= 0)
                queries = queries.excluding(events.askers[carted], items[carted])
            kinds = None
            if types := model.model.data.event_types:
                kinds = types.numbers(events.names or [None] * len(items))
                items = np.where(kinds >= 0, items, -1)
                if (kinds < 0).any():
                    notes.append(
                        f"Left out {(kinds < 0).sum():,} event(s) of the history, whose type is "
                        f"none of these: {some_of(types.weights)}."
                    )
            queries = _with_events(model.scorer, queries, events, items, kinds)
        return self._narrowed(model, queries, notes)

    def item_queries(self, model: TrainedModel) -> tuple[Queries, list[str]]:
        """Return the queries for similar items, where `users` holds the items that are shown."""
        return self._narrowed(model, item_queries(model.scorer, model.items.find(self.users)), [])

    def _narrowed(
        self, model: TrainedModel, queries: Queries, notes: list[str]
    ) -> tuple[Queries, list[str]]:
        queries = model.ruled(queries, self.rules)
        if self.rules.filter:
            notes += model.inventory.narrowing(Rules(self.rules.filter)).notes
        if self.candidates is not None:
            rows, ids = self._item_sets(self.candidates, "candidates")
            known = (items := model.items.find(ids)) >= 0
            notes += _unknown(ids, ~known, "candidates")
            if rows is None:
                queries = queries.among(_marked(items, model))
            else:
                queries = replace(queries, candidates=queries.item_sets(rows[known], items[known]))
        if self.exclude is not None:
            rows, ids = self._item_sets(self.exclude, "exclude")
            known = (items := model.items.find(ids)) >= 0
            if not known.all():
                notes += model.inventory.misspelled(compress(ids, ~known))
            if rows is None and len(queries) == 1:  # a mask would take passes over the catalogue
                rows = np.zeros(len(items), np.int64)
            if rows is None:
                queries = queries.among(~_marked(items, model))
            else:
                queries = queries.excluding(rows[known], items[known])
        return queries, notes

    def unused(self, model: TrainedModel, query: Queries) -> list[str]:
        """Return notes on what one user's request gave, and their list will not show or use."""
        scorer, notes = model.scorer, []
        if isinstance(self.candidates, list):
            items = model.items.find(self.candidates)
            barred = [own.items for own in (scorer.seen(query), query.excluded) if own]
            is_seen = np.isin(items, np.concatenate([items[:0], *barred]))
            is_seen &= ~np.isin(items, model.items.find(as_ids(self.exclude or [])))
            if seen := list(dict.fromkeys(map(id_key, as_ids(self.candidates)[is_seen]))):
                notes.append(
                    f"Left out {len(seen):,} candidate(s) that the user already has or has rated "
                    f"low: {some_of(seen, LISTED_UNKNOWN)}."
                )
            named = np.unique(items[items >= 0])
            if query.allowed is not None and (n_barred := np.sum(~query.allowed[named])):
                notes.append(f"Left out {n_barred:,} candidate(s) that the rules bar.")
        elif query.allowed is not None and not query.allowed.any():
            notes.append(f"No item passes these rules: {model.rules + self.rules}.")
        if (events := self.history) is None:
            return notes
        if not scorer.serves_history:
            return [f"{model.name} does not adapt to a history.", *notes]
        if not uses_ratings(model.model) and not np.isnan(events.ratings).all():
            rule, n_low = model.rule.positive, np.count_nonzero(~events.positive)
            use = f"They only say which events count ({rule}), and {n_low:,} did not."
            if not (rule or "").startswith("rating"):
                use = "Every event counts as a choice, however low its rating."
            notes.append(f"{model.name} does not weigh a history's ratings. {use}")
        if scorer.data.weights is None and not np.isnan(events.weights).all():
            notes.append(f"{model.name} was trained without weights, and ignores a history's.")
        return notes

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


def _with_events(
    scorer: Scorer, queries: Queries, events: Events, items: Ints, kinds: Ints | None
) -> Queries:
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
    (best, usual), types = scorer.implied, scorer.data.event_types
    added: dict[str, Array] = {"items": items, "ratings": np.nan_to_num(events.ratings, nan=best)}
    added["weights"] = np.nan_to_num(events.weights, nan=1 if types else usual)
    if kinds is not None:
        added |= {"events": kinds, "weights": added["weights"] * types.weigh(kinds)}
    if past.times is not None:
        added["times"] = _times(events, scorer.data.last_time)
    if past.baskets is not None:  # a history that names no basket is one visit
        own = np.zeros(len(items), int) if events.baskets is None else events.baskets
        added["baskets"] = np.where(own < 0, -1, own + past.baskets.max(initial=0) + 1)
    columns = {
        name: np.concatenate([array, added[name][kept]])
        for name, array in past.arrays().items()
        if name != "offsets"
    }
    users = np.concatenate([past.users, askers[kept]])
    histories = Histories.group(users, n_users=len(queries), n_items=scorer.n_items, **columns)
    return replace(queries, histories=histories)


def _times(events: Events, last_trained: np.datetime64) -> Array:
    """Return the events' times. One with none is as late as any that the model knows of."""
    if events.times is None:
        return np.full(len(events.askers), last_trained)
    times = events.times.astype(last_trained.dtype)
    # Numbers that only give an order were read as seconds since 1970. They follow the training.
    since = times - np.datetime64(0, "s")
    times = np.where(times < np.datetime64(str(FIRST_REAL_YEAR)), last_trained + since, times)
    latest, given = np.full(events.askers.max(initial=0) + 1, last_trained), ~np.isnat(times)
    np.maximum.at(latest, events.askers[given], times[given])
    return np.where(given, times, latest[events.askers])
