"""A trained model as users meet it: their own ids, a rule on seen items, and a marked fallback."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recolab import storage
from recolab.data.histories import Histories
from recolab.data.ids import IdMap, as_ids
from recolab.data.requests import read_history
from recolab.errors import FallbackWarning, InputError
from recolab.models import registry
from recolab.models.base import AnyModel, Config, Queries, Shape
from recolab.models.scorer import Lists, Scorer, SeenRule
from recolab.vocabulary import Bools, Floats, Ints, Task, Weighting

Ids = Iterable[Any] | int
INTERVAL_LEVEL = 0.9


@dataclass(frozen=True)
class Provenance:
    epochs: int | None = None
    simulated: bool = False  # it learned from simulated data
    held_out: bool = False  # a comparison kept test rows from it


@dataclass(eq=False, repr=False)
class Recommender:
    """What `recolab.fit` and `recolab.load` return."""

    name: str
    model: AnyModel
    users: IdMap
    items: IdMap
    titles: dict[str, str] = field(default_factory=dict)  # by id key
    provenance: Provenance = Provenance()
    rule: SeenRule = field(default_factory=SeenRule)

    def __post_init__(self) -> None:
        self.scorer = Scorer(self.model, self.rule)

    @classmethod
    def untrained(
        cls,
        name: str,
        task: Task,
        config: Config,
        rows: pd.DataFrame,
        seed: int,
        skipped: pd.DataFrame | None = None,
        weighting: Weighting = "log",
        allow_seen: bool = False,
    ) -> "Recommender":
        """Number the ids of `rows`, which are oldest first, and set a model up on them.

        `skipped` holds pairs that were shown and not chosen.
        """
        (users, user_rows), (items, item_rows) = IdMap.of(rows["user"]), IdMap.of(rows["item"])
        size, kind = (len(users), len(items)), registry.model_class(name)
        if reason := kind.obstacle(config, Shape(*size, len(rows))):
            raise InputError(f"{name} cannot run on this data: {reason}.")
        weights = rows["weight"].to_numpy() if "weight" in rows and kind.uses_weights else None
        data = Histories.group(user_rows, item_rows, _ratings(rows), *size, weights)
        model, disliked = kind(config, task, data, seed), None
        model.weighting = weighting
        if skipped is not None:
            model.skipped = _known_pairs(skipped, users, items)
            if "rating" in skipped and not allow_seen:
                disliked = _known_pairs(skipped.dropna(subset="rating"), users, items)
        return cls(name, model, users, items, rule=SeenRule(allow_seen, disliked))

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

    def predict(self, pairs: pd.DataFrame) -> Floats:
        """A rating, or a ranking score, for each row's user and item."""
        users, items = self.numbered(pairs)
        if unknown := np.count_nonzero((users < 0) | (items < 0)):
            warnings.warn(
                f"{unknown:,} of {len(pairs):,} pairs have a user or an item that the model has "
                "not seen, and were scored by the fallback. is_fallback(pairs) marks them.",
                FallbackWarning,
                stacklevel=2,
            )
        return self.scorer.pairs(users, items)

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
        return pd.DataFrame(columns | {"fallback": (users < 0) | (items < 0)}, index=pairs.index)

    def is_fallback(self, pairs: pd.DataFrame) -> Bools:
        """Which rows `predict` leaves to the fallback."""
        users, items = self.numbered(pairs)
        return (users < 0) | (items < 0)

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        candidates: Ids | None = None,
        *,
        history: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """Each user's best k items, unseen unless `allow_seen`: user, item, rank, score, fallback.

        In place of `users`, `history` holds interactions that came after training.
        """
        _check_length(k)
        if users is not None and history is None:
            asking = as_ids(users)
            queries = self.scorer.queries(self.users.find(asking))
        elif history is not None and users is None:
            asking, queries = self._with_history(history)
        else:
            raise InputError("Pass either users or history.")
        allowed = None
        if candidates is not None:
            allowed = np.isin(np.arange(len(self.items)), self._find_items(as_ids(candidates)))
        return self.table(self.users.spell(asking), self.scorer.lists(queries, k, allowed))

    def similar(self, items: Ids, k: int = 10) -> pd.DataFrame:
        """The k items most like each: item, similar, rank, score, fallback."""
        _check_length(k)
        asked = as_ids(items)
        table = self.table(self.items.spell(asked), self.scorer.similar(self.items.find(asked), k))
        return table.rename(columns={"user": "item", "item": "similar"})

    def save(self, folder: str | Path) -> None:
        history = self.model.data.arrays()
        if self.rule.disliked is not None:
            history |= self.rule.disliked.arrays("disliked_")
        contents = storage.Contents(
            {
                "name": self.name,
                "task": self.task,
                "settings": self.settings,
                "seed": self.model.seed,
                "weighting": self.model.weighting,
                "allow_seen": self.allow_seen,
                "provenance": asdict(self.provenance),
            },
            {
                "users": self.users.ids.tolist(),
                "items": self.items.ids.tolist(),
                "titles": self.titles,
            },
            history,
            self.model.arrays(),
        )
        storage.write(Path(folder).expanduser(), contents)

    @classmethod
    def load(cls, folder: str | Path) -> "Recommender":
        contents = storage.read(Path(folder))
        facts, ids = contents.description, contents.ids
        name, task = facts["name"], facts["task"]
        config = registry.configure(name, task, facts["settings"])
        users, items, history = IdMap(ids["users"]), IdMap(ids["items"]), contents.history
        data = Histories.of_arrays(history, len(items))
        model = registry.model_class(name)(config, task, data, facts["seed"])
        model.weighting = facts.get("weighting", model.weighting)
        model.restore(contents.weights)
        disliked = None
        if "disliked_items" in history:
            disliked = Histories.of_arrays(history, len(items), "disliked_")
        rule = SeenRule(facts.get("allow_seen", False), disliked)
        return cls(
            name, model, users, items, ids["titles"], Provenance(**facts["provenance"]), rule
        )

    def numbered(self, pairs: pd.DataFrame) -> tuple[Ints, Ints]:
        if not isinstance(pairs, pd.DataFrame) or not {"user", "item"} <= set(pairs.columns):
            raise InputError("Pairs are a DataFrame with the columns user and item.")
        return self.users.find(pairs["user"]), self.items.find(pairs["item"])

    def table(self, users: pd.Series, lists: Lists) -> pd.DataFrame:
        rows, places = np.nonzero(lists.items >= 0)
        return pd.DataFrame(
            {
                "user": users.iloc[rows].reset_index(drop=True),
                "item": self.items.ids[lists.items[rows, places]],
                "rank": places + 1,
                "score": lists.scores[rows, places],
                "fallback": lists.fallback[rows],
            }
        )

    def _with_history(self, history: pd.DataFrame) -> tuple[pd.Series, Queries]:
        """A user whom the model knows keeps their past, and gains these rows."""
        data = self.model.data
        asking, rows = read_history(history, data)
        if self.task == "ranking" and "label" in rows:
            rows = rows[rows["label"] == 1]
        users, items = self.users.find(asking), self._find_items(rows["item"])
        past, rows = data.take(users), rows[items >= 0]
        histories = Histories.group(
            np.concatenate([past.users, IdMap(asking).find(rows["user"])]),
            np.concatenate([past.items, items[items >= 0]]),
            np.concatenate([past.ratings, rows["rating"]]),
            len(asking),
            len(self.items),
            None if past.weights is None else np.concatenate([past.weights, rows["weight"]]),
        )
        return asking, Queries(users, histories)

    def _find_items(self, ids: pd.Series) -> Ints:
        items = self.items.find(ids)
        if unknown := ids[items < 0].drop_duplicates().tolist():
            shown = ", ".join(map(str, unknown[:5]))
            message = f"Left out {len(unknown):,} item(s) that the model has not seen: {shown}"
            warnings.warn(message, FallbackWarning, stacklevel=3)
        return items


def _check_length(k: object) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise InputError(f"k is {k!r}, and must be a whole number, 1 or more.")


def _ratings(rows: pd.DataFrame) -> Floats:
    """To a model that ranks by predicted rating, a row with no rating has the mean."""
    ratings = rows.get("rating", pd.Series(np.nan, rows.index))
    return ratings.fillna(ratings.mean()).to_numpy()


def _known_pairs(rows: pd.DataFrame, users: IdMap, items: IdMap) -> Histories:
    pairs = np.array([users.find(rows["user"]), items.find(rows["item"])])
    own, theirs = pairs[:, (pairs >= 0).all(axis=0)]
    return Histories.group(own, theirs, np.zeros(len(own)), len(users), len(items))
