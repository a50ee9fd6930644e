"""A trained model as users meet it: their own ids, no seen items, and a marked fallback."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recolab import storage
from recolab.data.columns import USUAL_NAMES, plain
from recolab.data.histories import Histories
from recolab.data.ids import IdMap, as_ids
from recolab.data.reading import read
from recolab.errors import FallbackWarning, InputError
from recolab.models import registry
from recolab.models.base import AnyModel, Config, Queries, Shape
from recolab.models.scorer import Lists, Scorer
from recolab.vocabulary import Bools, Floats, Ints, Task

Ids = Iterable[Any] | int
ANONYMOUS = "(new user)"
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

    def __post_init__(self) -> None:
        self.scorer = Scorer(self.model)

    @classmethod
    def untrained(
        cls,
        name: str,
        task: Task,
        config: Config,
        rows: pd.DataFrame,
        seed: int,
        skipped: pd.DataFrame | None = None,
    ) -> "Recommender":
        """Number the ids of `rows`, which are oldest first, and set a model up on them.

        `skipped` holds pairs that were shown and not chosen.
        """
        (users, user_rows), (items, item_rows) = IdMap.of(rows["user"]), IdMap.of(rows["item"])
        size, kind = (len(users), len(items)), registry.model_class(name)
        if reason := kind.obstacle(config, Shape(*size, len(rows))):
            raise InputError(f"{name} cannot run on this data: {reason}.")
        data = Histories.group(user_rows, item_rows, _ratings(rows), *size)
        recommender = cls(name, kind(config, task, data, seed), users, items)
        if skipped is not None:
            pairs = np.array(recommender.numbered(skipped))
            skippers, passed = pairs[:, (pairs >= 0).all(axis=0)]
            recommender.model.skipped = Histories.group(
                skippers, passed, np.zeros(len(passed)), *size
            )
        return recommender

    def __repr__(self) -> str:
        size = f"{len(self.users):,} users, {len(self.items):,} items"
        return f"<Recommender {self.name} for {self.task}: {size}>"

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model.config.model_dump(mode="json"))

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
        """Each user's best k unseen items: user, item, rank, score, fallback.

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
        data = self.model.data
        contents = storage.Contents(
            {
                "name": self.name,
                "task": self.task,
                "settings": self.settings,
                "seed": self.model.seed,
                "provenance": asdict(self.provenance),
            },
            {
                "users": self.users.ids.tolist(),
                "items": self.items.ids.tolist(),
                "titles": self.titles,
            },
            {"offsets": data.offsets, "items": data.items, "ratings": data.ratings},
            self.model.arrays(),
        )
        storage.write(Path(folder).expanduser(), contents)

    @classmethod
    def load(cls, folder: str | Path) -> "Recommender":
        contents = storage.read(Path(folder))
        facts, ids = contents.description, contents.ids
        name, task = facts["name"], facts["task"]
        config = registry.configure(name, task, facts["settings"])
        data = Histories(**contents.history, n_items=len(ids["items"]))
        model = registry.model_class(name)(config, task, data, facts["seed"])
        model.restore(contents.weights)
        users, items = IdMap(ids["users"]), IdMap(ids["items"])
        return cls(name, model, users, items, ids["titles"], Provenance(**facts["provenance"]))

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
        if not isinstance(history, pd.DataFrame):
            raise InputError('A history is a DataFrame, as in pd.DataFrame({"item": [1, 2]}).')
        if history.empty:
            return as_ids(ANONYMOUS), self.scorer.queries(np.array([-1], np.int32))
        names = {plain(column): column for column in history.columns}
        if not USUAL_NAMES["item"] & set(names):
            raise InputError("A history needs a column named item.")
        if not USUAL_NAMES["user"] & set(names):
            history = history.assign(user=ANONYMOUS)
        # An item with no rating was chosen, so it counts as well liked.
        liked = np.nan_to_num(self.model.data.ratings.max())
        column = next((names[name] for name in names if name in USUAL_NAMES["rating"]), "rating")
        given = history.get(column, pd.Series(np.nan, history.index))
        dataset = read(history.assign(**{column: given.astype(object).fillna(liked)}), order="file")
        rows = dataset.in_order(seed=0)
        if self.task == "ranking" and "label" in rows:
            rows = rows[rows["label"] == 1]
        asking = dataset.interactions["user"].drop_duplicates().reset_index(drop=True)
        users, items = self.users.find(asking), self._find_items(rows["item"])
        past, known = self.model.data.take(users), items >= 0
        histories = Histories.group(
            np.concatenate([past.users, IdMap(asking).find(rows["user"])[known]]),
            np.concatenate([past.items, items[known]]),
            np.concatenate([past.ratings, _ratings(rows)[known]]),
            len(asking),
            len(self.items),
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
    return rows["rating"].to_numpy() if "rating" in rows else np.full(len(rows), np.nan)
