"""A trained model as Python users meet it, with DataFrames in and out.

Reading a user's table of attributes or of later events takes the file readers. They are imported
only then, so that loading a model and listing its items do without them.
"""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from recolab.catalogue_files import read_catalogue
from recolab.data.ids import IdMap, as_ids, id_keys
from recolab.data.inventory import columns_of
from recolab.data.parsing.columns import plain
from recolab.data.request_features import Context, read_context
from recolab.data.rules import Filters, MaxPer, Rules
from recolab.data.side_tables import titles_of
from recolab.errors import FallbackWarning, InputError
from recolab.models import registry
from recolab.models.abilities import Forecasts
from recolab.ranking.lists import Lists, similar_lists, top_lists
from recolab.ranking.reasons import Explain, Reason, check_explain, neighbours_reasons, reasons
from recolab.ranking.request import Events, ItemSets, Request
from recolab.ranking.trained import INTERVAL_LEVEL, TrainedModel
from recolab.types import SIDES, Bools, Floats

if TYPE_CHECKING:
    from recolab.ingest.attributes import Attributes

Ids = Iterable[Any] | int


class Recommender(TrainedModel):
    """What `recolab.fit` and `recolab.load` return."""

    def __repr__(self) -> str:
        size = f"{len(self.users):,} users, {len(self.items):,} items"
        return f"<Recommender {self.name} for {self.task}: {size}>"

    def extend(
        self, users: "Attributes | None" = None, items: "Attributes | None" = None
    ) -> "Recommender":
        """Return a copy that also knows these users and items, by their attributes."""
        catalogue, tables = self.catalogue, {}
        for role, source in zip(SIDES, (users, items), strict=True):
            if source is not None:
                from recolab.ingest.requests import read_cold_attributes

                attributes, tables[role] = read_cold_attributes(source, role, self.catalogue)
                catalogue = catalogue.extended(role, attributes)
        model = self.over(catalogue) if tables else self
        if (table := tables.get("item")) is None:
            return model
        columns, headers = dict(self.item_columns), {plain(n): n for n in self.item_columns}
        for name, newer in columns_of(table, model.items).items():
            name = headers.get(plain(name), name)
            columns[name] = columns[name].updated(newer) if name in columns else newer
        return replace(model, titles=self.titles | titles_of(table), item_columns=columns)

    def with_catalogue(self, items: "Attributes") -> "Recommender":
        """Return a copy whose rules are tested on this table, which has every item on sale.

        Unlike with `extend`, an item that the table lacks passes no filter.
        """
        return self.restocked(read_catalogue(items, self.id_headers.get("item")))

    def predict(self, pairs: pd.DataFrame) -> Floats:
        """Return a rating, a click probability or a ranking score for each row's user and item."""
        users, items = self.numbered(pairs)
        context, notes = read_context(
            pairs, len(pairs), self.catalogue.features.encoders["context"]
        )
        if unknown := np.count_nonzero(~self.scorer.answers(users, items)):
            notes.append(
                f"{unknown:,} of {len(pairs):,} pairs have a user or an item that the model has "
                "not seen, and were scored by the fallback. is_fallback(pairs) marks them."
            )
        warn(notes)
        return self.scorer.pairs(users, items, context, self.days(pairs))

    def predict_interval(self, pairs: pd.DataFrame, level: float = INTERVAL_LEVEL) -> pd.DataFrame:
        """Return prediction, low, high and fallback. `level` of the ratings lie in the interval."""
        if not (isinstance(self.model, Forecasts) and self.task == "rating"):
            able = [n for n in registry.MODELS if issubclass(registry.model_class(n), Forecasts)]
            raise InputError(f"Intervals need {' or '.join(able)}, trained for rating.")
        if not isinstance(level, float) or not 0 < level < 1:
            raise InputError(f"level is {level!r}, and must be between 0 and 1, as in 0.9.")
        users, items = self.numbered(pairs)
        low, high = self.scorer.forecast(users, items).interval(level)
        columns = {"prediction": self.scorer.pairs(users, items), "low": low, "high": high}
        fallback = ~self.scorer.answers(users, items)
        return pd.DataFrame(columns | {"fallback": fallback}, index=pairs.index)

    def is_fallback(self, pairs: pd.DataFrame) -> Bools:
        """Mark the rows that `predict` leaves to the fallback."""
        return ~self.scorer.answers(*self.numbered(pairs))

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        candidates: ItemSets | None = None,
        *,
        exclude: ItemSets | None = None,
        filter: Filters = None,
        max_per: MaxPer = None,
        explain: Explain = False,
        history: pd.DataFrame | None = None,
        context: Context | None = None,
        titles: bool = False,
    ) -> pd.DataFrame:
        """Return each user's best k items, as a table of user, item, rank, score and fallback.

        In place of `users`, `history` holds interactions that came after training. `candidates`
        and `exclude` are item ids for all the users, or each user's own, as a dict by user or a
        table of user and item. `context` is a dict for all, or a table with a row for each user.
        `filter` has conditions on the items' table, and `max_per` is as in {"brand": 2}. `explain`
        adds the columns because, contributions and reason.
        """
        check_length(k)
        check_explain(explain)
        if users is not None and history is None:
            asking, events = as_ids(users), None
        elif history is not None and users is None:
            asking, events = self._read_history(history)
        else:
            raise InputError("Pass either users or history.")
        beside = isinstance(context, pd.DataFrame) and context.get("user")
        if isinstance(beside, pd.Series) and list(id_keys(beside)) != list(id_keys(asking)):
            raise InputError("The context's users must be those who ask, in the same order.")
        rules = Rules.of(filter, max_per)
        queries, notes = Request(asking, events, None, context, candidates, exclude, rules).queries(
            self
        )
        warn(notes)
        lists = top_lists(self.scorer, queries, k)
        why = reasons(self.scorer, queries, lists, explain, self.fallback_name) if explain else None
        return self.listing(self.users.spell(asking), lists, titles, why)

    def similar(
        self,
        items: Ids,
        k: int = 10,
        candidates: ItemSets | None = None,
        *,
        exclude: ItemSets | None = None,
        filter: Filters = None,
        max_per: MaxPer = None,
        explain: Explain = False,
        titles: bool = False,
    ) -> pd.DataFrame:
        """Return the k items most like each, as a table of item, similar, rank, score, fallback."""
        check_length(k)
        check_explain(explain)
        asked, rules = as_ids(items), Rules.of(filter, max_per)
        request = Request(asked, candidates=candidates, exclude=exclude, rules=rules)
        queries, notes = request.item_queries(self)
        warn(notes)
        lists = similar_lists(self.scorer, queries, k)
        why = neighbours_reasons(queries, lists, self.fallback_name) if explain else None
        table = self.listing(self.items.spell(asked), lists, titles, why)
        return table.rename(columns={"user": "item", "item": "similar"})

    def listing(
        self, users: pd.Series, lists: Lists, titles: bool, why: Iterable[Reason] | None = None
    ) -> pd.DataFrame:
        table = self.table(users.to_frame("user"), lists).reset_index(drop=True)
        if titles:
            table.insert(2, "title", id_keys(table["item"]).map(self.titles).astype("str"))
        if why is None:
            return table
        ids, found = self.items.ids.tolist(), list(why)
        return table.assign(
            because=pd.Series([[ids[n] for n in own.because] for own in found], dtype=object),
            contributions=pd.Series([own.contributions for own in found], dtype=object),
            reason=pd.Series([own.reason for own in found], dtype="str"),
        )

    def _read_history(self, history: pd.DataFrame) -> tuple[pd.Series, Events]:
        from recolab.ingest.requests import read_history

        rule = None if self.task == "rating" else self.rule.positive
        types = self.model.data.event_types
        asking, rows = read_history(history, rule, list(types.weights), self.provenance.anonymous)
        return asking, Events.of(IdMap(asking).find(rows["user"]), rows)


def warn(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, FallbackWarning, stacklevel=3)


def check_length(k: object) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k is {k!r}, and must be a whole number, 1 or more.")
