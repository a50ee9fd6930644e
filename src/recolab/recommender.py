"""A trained model as users meet it: their own ids, a rule on seen items, and a marked fallback."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recolab import storage
from recolab.data.catalogue import Catalogue
from recolab.data.context import days_of
from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.data.ids import IdMap, as_ids, id_keys
from recolab.data.request_features import Context, read_context
from recolab.errors import FallbackWarning, InputError
from recolab.ingest.attributes import Attributes
from recolab.ingest.requests import read_arrivals, read_history
from recolab.models import registry
from recolab.models.base import AnyModel
from recolab.models.queries import Queries
from recolab.ranking.scorer import Lists, Scorer, SeenRule
from recolab.types import SIDES, Array, Bools, Floats, Ints, Kind, Role, Task

Ids = Iterable[Any] | int
INTERVAL_LEVEL = 0.9


@dataclass(frozen=True)
class Provenance:
    epochs: int | None = None
    simulated: bool = False  # it learned from simulated data
    held_out: bool = False  # a comparison kept test rows from it

    @property
    def notes(self) -> list[str]:
        """What anyone who uses its lists should know."""
        simulated = "This model was trained on simulated data."
        held_out = "This model has not seen its run's test rows; `recolab promote` refits on all."
        return [simulated] * self.simulated + [held_out] * self.held_out


@dataclass(eq=False, repr=False)
class Recommender:
    """What `recolab.fit` and `recolab.load` return."""

    name: str
    model: AnyModel
    catalogue: Catalogue
    titles: dict[str, str] = field(default_factory=dict)  # by id key
    provenance: Provenance = Provenance()
    rule: SeenRule = field(default_factory=SeenRule)
    popularity: dict[str, Array] | None = None  # of the fallback, where it was saved

    def __post_init__(self) -> None:
        self.scorer = Scorer(self.model, self.rule, self.popularity)
        self.users, self.items = self.catalogue.ids["user"], self.catalogue.ids["item"]

    def __repr__(self) -> str:
        size = f"{len(self.users):,} users, {len(self.items):,} items"
        return f"<Recommender {self.name} for {self.task}: {size}>"

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model.config.model_dump(mode="json"))

    @property
    def allow_seen(self) -> bool:
        return self.rule.allow_seen

    @property
    def features(self) -> dict[Role, dict[str, Kind]]:
        """The columns that it learned from, and their kinds."""
        features = self.catalogue.features
        return {role: features.encoders[role].kinds for role in features.roles}

    def extend(
        self, users: Attributes | None = None, items: Attributes | None = None
    ) -> "Recommender":
        """This model, with users and items that came after training, from their attributes."""
        grown = self
        for role, source in zip(SIDES, (users, items), strict=True):
            if source is not None:
                table, titles = read_arrivals(source, role, self.catalogue)
                grown = grown._with_rows(role, table)
                grown.titles = grown.titles | (titles if role == "item" else {})
        return grown

    def knowing(self, role: Role, ids: pd.Series) -> "Recommender":
        """With all these ids in its catalogue, described or not."""
        return self._with_rows(role, pd.DataFrame(index=pd.Index(ids.drop_duplicates())))

    def _with_rows(self, role: Role, table: pd.DataFrame) -> "Recommender":
        catalogue = self.catalogue.extended(role, table)
        return replace(
            self, model=self.model.with_features(catalogue.features), catalogue=catalogue
        )

    def predict(self, pairs: pd.DataFrame) -> Floats:
        """A rating, a chance of a click or a ranking score, for each row's user and item."""
        users, items = self.numbered(pairs)
        if unknown := np.count_nonzero(~self.scorer.answers(users, items)):
            warnings.warn(
                f"{unknown:,} of {len(pairs):,} pairs have a user or an item that the model has "
                "not seen, and were scored by the fallback. is_fallback(pairs) marks them.",
                FallbackWarning,
                stacklevel=2,
            )
        return self.scorer.pairs(users, items, self.context(pairs, len(pairs)), self.days(pairs))

    def predict_interval(self, pairs: pd.DataFrame, level: float = INTERVAL_LEVEL) -> pd.DataFrame:
        """prediction, low, high and fallback: a rating lies between with a chance of `level`."""
        if not (self.model.forecasts and self.task == "rating"):
            able = [name for name in registry.MODELS if registry.model_class(name).forecasts]
            raise InputError(f"Intervals need {' or '.join(able)}, trained for rating.")
        if not isinstance(level, float) or not 0 < level < 1:
            raise InputError(f"level is {level!r}, and must be between 0 and 1, as in 0.9.")
        users, items = self.numbered(pairs)
        low, high = self.scorer.forecast(users, items).interval(level)
        columns = {"prediction": self.scorer.pairs(users, items), "low": low, "high": high}
        fallback = ~self.scorer.answers(users, items)
        return pd.DataFrame(columns | {"fallback": fallback}, index=pairs.index)

    def is_fallback(self, pairs: pd.DataFrame) -> Bools:
        """Which rows `predict` leaves to the fallback."""
        return ~self.scorer.answers(*self.numbered(pairs))

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        candidates: Ids | None = None,
        *,
        history: pd.DataFrame | None = None,
        context: Context | None = None,
        titles: bool = False,
    ) -> pd.DataFrame:
        """Each user's best k items, unseen unless `allow_seen`: user, item, rank, score, fallback.

        In place of `users`, `history` holds interactions that came after training. `context` is
        one value of each column for all, or a DataFrame with a row for each user.
        """
        _check_length(k)
        if users is not None and history is None:
            asking = as_ids(users)
            queries = self.scorer.queries(self.users.find(asking))
        elif history is not None and users is None:
            asking, queries = self._with_history(history)
        else:
            raise InputError("Pass either users or history.")
        beside = isinstance(context, pd.DataFrame) and context.get("user")
        if isinstance(beside, pd.Series) and list(id_keys(beside)) != list(id_keys(asking)):
            raise InputError("The context's users must be those who ask, in the same order.")
        if (encoded := self.context({} if context is None else context, len(asking))) is not None:
            queries = replace(queries, context=encoded)
        allowed = None if candidates is None else self.among(as_ids(candidates))
        lists = self.scorer.lists(queries, k, allowed)
        table = self.table(self.users.spell(asking).to_frame("user"), lists)
        return self._titled(table, "item") if titles else table

    def similar(self, items: Ids, k: int = 10, *, titles: bool = False) -> pd.DataFrame:
        """The k items most like each: item, similar, rank, score, fallback."""
        _check_length(k)
        asked = as_ids(items)
        lists = self.scorer.similar(self.items.find(asked), k)
        table = self.table(self.items.spell(asked).to_frame("user"), lists)
        table = table.rename(columns={"user": "item", "item": "similar"})
        return self._titled(table, "similar") if titles else table

    def save(self, folder: str | Path) -> None:
        ids, encoded = self.catalogue.saved()
        history = self.model.data.arrays() | encoded
        history |= {storage.FALLBACK + n: a for n, a in self.scorer.popular.arrays().items()}
        if self.rule.disliked is not None:
            history |= self.rule.disliked.arrays("disliked_")
        description = {
            "name": self.name,
            "task": self.task,
            "settings": self.settings,
            "seed": self.model.seed,
            "weighting": self.model.weighting,
            "allow_seen": self.allow_seen,
            "positive": self.rule.positive,
            "n_trained_items": self.model.data.n_items,
            "provenance": asdict(self.provenance),
        }
        ids["titles"] = self.titles
        contents = storage.Contents(description, ids, history, self.model.arrays())
        storage.write(Path(folder).expanduser(), contents)

    @classmethod
    def load(cls, folder: str | Path) -> "Recommender":
        contents = storage.read(Path(folder))
        facts, ids, history = contents.description, contents.ids, contents.history
        name, task, n_items = facts["name"], facts["task"], facts["n_trained_items"]
        config = registry.configure(name, task, facts["settings"])
        catalogue, data = Catalogue.restored(ids, history), Histories.of_arrays(history, n_items)
        model = registry.model_class(name)(config, task, data, facts["seed"])
        model.weighting = facts.get("weighting", model.weighting)
        model.features = catalogue.features
        model.restore(contents.weights)
        disliked = None
        if "disliked_items" in history:
            disliked = Histories.of_arrays(history, n_items, "disliked_")
        rule = SeenRule(facts.get("allow_seen", False), disliked, facts.get("positive"))
        popularity = {
            key.removeprefix(storage.FALLBACK): array
            for key, array in history.items()
            if key.startswith(storage.FALLBACK)
        }
        provenance = Provenance(**facts["provenance"])
        return cls(name, model, catalogue, ids["titles"], provenance, rule, popularity)

    def numbered(self, pairs: pd.DataFrame) -> tuple[Ints, Ints]:
        if not isinstance(pairs, pd.DataFrame) or not {"user", "item"} <= set(pairs.columns):
            raise InputError("Pairs are a DataFrame with the columns user and item.")
        return self.users.find(pairs["user"]), self.items.find(pairs["item"])

    def context(self, given: Context, n_rows: int, aloud: bool = True) -> Encoded | None:
        """None for a model that takes none."""
        encoded, doubts = read_context(given, n_rows, self.catalogue.features.encoders["context"])
        for doubt in doubts if aloud else ():
            warnings.warn(doubt, FallbackWarning, stacklevel=3)
        return encoded

    def days(self, pairs: pd.DataFrame) -> Floats | None:
        """None for a model that takes no time."""
        return days_of(pairs) if self.model.uses_days else None

    def among(self, candidates: pd.Series) -> Bools:
        return np.isin(np.arange(len(self.items)), self._find_items(candidates))

    def table(self, requests: pd.DataFrame, lists: Lists) -> pd.DataFrame:
        rows, places = np.nonzero(lists.items >= 0)
        return (
            requests.iloc[rows]
            .reset_index(drop=True)
            .assign(
                item=self.items.ids[lists.items[rows, places]].infer_objects(),
                rank=places + 1,
                score=lists.scores[rows, places],
                fallback=lists.fallback[rows] | lists.unscored[rows, places],
            )
        )

    def _titled(self, table: pd.DataFrame, column: str) -> pd.DataFrame:
        table.insert(2, "title", id_keys(table[column]).map(self.titles).astype("str"))
        return table

    def _with_history(self, history: pd.DataFrame) -> tuple[pd.Series, Queries]:
        """A user whom the model knows keeps their past, and gains these rows."""
        asking, rows = read_history(history, None if self.task == "rating" else self.rule.positive)
        positive = (rows["label"] == 1).to_numpy() | (self.task == "rating")
        self._find_items(rows["item"][positive])  # which warns of those that it does not know
        queries = self.scorer.queries(self.users.find(asking))
        askers, items = IdMap(asking).find(rows["user"]), self.items.find(rows["item"])
        ratings, weights = rows.reindex(columns=["rating", "weight"]).to_numpy(float).T
        return asking, self.scorer.continued(queries, askers, items, ratings, weights, positive)

    def _find_items(self, ids: pd.Series) -> Ints:
        items = self.items.find(ids)
        if unknown := ids[items < 0].drop_duplicates().tolist():
            shown = ", ".join(map(str, unknown[:5]))
            message = f"Left out {len(unknown):,} item(s) that the model has not seen: {shown}"
            warnings.warn(message, FallbackWarning, stacklevel=4)
        return items


def _check_length(k: object) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k is {k!r}, and must be a whole number, 1 or more.")
