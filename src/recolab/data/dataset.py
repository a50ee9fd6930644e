"""The dataset, and the rows that each task takes from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data.context import stored_as
from recolab.data.ids import id_hashes, id_keys
from recolab.data.options import NEGATIVES
from recolab.data.returns import replayed
from recolab.data.selection import duplicated_pairs, selected
from recolab.errors import InputError
from recolab.files import read_json, write_json
from recolab.types import SIDES, Array, Bools, Ints, Kind, Role, Task, Weighting

INTERACTIONS = "interactions.parquet"
_TABLES = (
    "users",
    "items",
    "rating_test",
    "user_features",
    "item_features",
    "trades",
)
_FACTS = (
    "name",
    "file_order",
    "simulated",
    "rating_range",
    "weighting",
    "notes",
    "kinds",
    "negatives",
    "positive",
    "event_weights",
    "target_events",
    "has_sessions",
    "is_anonymous",
    "is_research",
    "min_rows",
    "items_are_from_log",
    "item_headers",
    "rules",
)
FIRST_REAL_YEAR = 1972  # a column of positions is read as seconds since 1970, and ends before it
FEWEST_TO_RANK = 3  # a user's items: one each for training, validation and test


@dataclass(frozen=True, eq=False)
class Dataset:
    """A log of interactions, with any attribute tables.

    `interactions` has user and item, and may have rating, weight, label, time, basket, event,
    value and propensity. A missing rating is NaN.
    """

    interactions: pd.DataFrame
    users: pd.DataFrame | None = None
    items: pd.DataFrame | None = None
    name: str = "data"
    file_order: bool = False
    simulated: bool = False
    rating_range: tuple[float, float] | None = None
    weighting: Weighting = "log"
    notes: tuple[str, ...] = ()  # how the source was understood
    set_aside: pd.DataFrame | None = None  # the unusable rows, with their places and reasons
    rating_test: pd.DataFrame | None = None  # test ratings that were published with it
    negatives: int = NEGATIVES  # sampled for each row, if the click task has none
    positive: str | None = None  # the rule that was given, such as "rating>=4" or "all"
    event_weights: dict[str, float] = field(default_factory=dict)  # of each type of event
    target_events: list[str] = field(default_factory=list)  # the types that are scored
    has_sessions: bool = False  # its baskets are visits, whose events follow one another
    is_anonymous: bool = False  # it had no user column, so each basket is a user
    is_research: bool = False  # a named dataset, which keeps its literature's protocol
    # `before` needs these three to undo what later rows did.
    trades: pd.DataFrame | None = None  # the returns, and their pairs' purchases as they were made
    min_rows: dict[str, int] = field(default_factory=dict)  # that a "user" or an "item" must have
    items_are_from_log: bool = False  # `items` holds only the titles that the log's rows gave
    kinds: dict[Role, dict[str, Kind]] = field(default_factory=dict)  # the feature types
    user_features: pd.DataFrame | None = None  # the parsed feature columns, indexed by id
    item_features: pd.DataFrame | None = None
    item_headers: dict[str, str] = field(default_factory=dict)  # as written, where `items` differs
    rules: dict[str, list[str]] = field(default_factory=dict)  # as `Rules.of` takes them
    # The tables as they were given, until `with_attributes` chooses the features from them.
    attribute_tables: dict[Role, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        name = f"{self.name} (simulated)" if self.simulated else self.name
        return f"<Dataset {name}: {len(self.interactions):,} rows of {list(self.interactions)}>"

    @property
    def columns(self) -> list[str]:
        return list(self.interactions.columns)

    @property
    def has_ratings(self) -> bool:
        return "rating" in self.columns

    @property
    def has_order(self) -> bool:
        return self.file_order or "time" in self.columns

    @cached_property
    def period(self) -> tuple[pd.Timestamp, pd.Timestamp] | None:
        """Return the first and the last time, if the log has times."""
        times = self.interactions.get("time")
        return None if times is None else (times.min(), times.max())

    @cached_property
    def has_dates(self) -> bool:
        """Say whether the times are real ones, and not only numbers that give an order."""
        return self.period is not None and self.period[1].year >= FIRST_REAL_YEAR

    @cached_property
    def tie_share(self) -> float:
        """Return the share of rows that have the same user and time as another row."""
        rows = self.interactions
        if "time" not in rows:
            return 0
        hashes = id_hashes(rows["user"]) + pd.util.hash_array(rows["time"].to_numpy())
        hashes.sort()  # on millions of rows, several times as quick as `duplicated`
        same = _same_as_next(hashes)
        return int(np.count_nonzero(np.append(same, False) | np.append(False, same))) / len(rows)

    def with_positive(self, rule: str | None) -> "Dataset":
        return replace(self, positive=rule)

    def before(self, time: pd.Timestamp) -> "Dataset":
        """Return the log as it would have been exported just before `time`.

        Later returns cancel nothing, and later rows do not count towards a minimum of rows.
        """
        rows, trades = self.interactions, self.trades
        rows = selected(rows, rows["time"] < time)
        if trades is not None:
            trades = trades[trades["time"] < time]
            rows = replayed(rows, trades, self.target_events)
        if self.min_rows:
            rows = rows[have_enough_rows(rows, self.min_rows)]
        # These tables hold only the ids of the log, so they would show who is yet to come.
        tables = {}
        for role, table in self.feature_tables.items():
            if role in self.min_rows or (role == "item" and self.items_are_from_log):
                known = id_keys(rows[role].drop_duplicates())
                tables[f"{role}_features"] = table[id_keys(table.index.to_series()).isin(known)]
        if self.items is not None and self.items_are_from_log:
            known = id_keys(rows["item"].drop_duplicates())
            tables["items"] = self.items[id_keys(self.items["item"]).isin(known)]
        rows = rows.reset_index(drop=True)
        return replace(self, interactions=rows, trades=trades, **tables)  # type: ignore[arg-type]

    @property
    def feature_tables(self) -> dict[Role, pd.DataFrame]:
        tables = zip(SIDES, (self.user_features, self.item_features), strict=True)
        return {role: table for role, table in tables if table is not None}

    @property
    def has_attributes(self) -> bool:
        return any(self.kinds.get(role) for role in SIDES)

    @property
    def context_columns(self) -> list[str]:
        return list(map(stored_as, self.kinds.get("context", ())))

    def with_kinds(self, role: Role) -> list[str]:
        """Return NAME:TYPE for each feature, as the option that would select the same features."""
        return [f"{name}:{kind}" for name, kind in self.kinds.get(role, {}).items()]

    @property
    def draws_negatives(self) -> bool:
        """Say whether every row is a positive, so that the click task needs negative sampling."""
        if "label" in self.columns:
            return bool(self.interactions["label"].all())
        return not self.has_ratings

    @property
    def scale(self) -> tuple[float, float] | None:
        """Return the range of the ratings, as it was stated or else as it is in the data."""
        if self.rating_range or not self.has_ratings:
            return self.rating_range
        return self.interactions["rating"].min(), self.interactions["rating"].max()

    @property
    def tasks(self) -> tuple[Task, ...]:
        """Return the tasks that run when the user names none."""
        rows = self.interactions
        if self.has_ratings:
            return ("rating", "ranking")
        if self.draws_negatives or not rows["label"].any():
            return ("ranking",)
        most = rows[rows["label"] == 1].groupby("user")["item"].nunique().max()
        return ("ranking", "click") if most >= FEWEST_TO_RANK else ("click",)

    def in_order(self, seed: int) -> pd.DataFrame:
        """Return the rows, oldest first.

        Files are often sorted by id. If that order broke ties in time, a sequence model would learn
        to count ids. So a seeded hash breaks them, unless the user passes `--order file`.
        """
        rows = self.interactions
        times = (
            rows["time"].to_numpy().view(np.int64) if "time" in rows else np.zeros(len(rows), int)
        )
        if self.file_order and (times[1:] >= times[:-1]).all():
            return rows.reset_index(drop=True)
        order = _stable_order(times)
        if not self.file_order:
            same = _same_as_next(times[order])
            places = np.flatnonzero(np.append(same, False) | np.append(False, same))
            tied = order[places]
            users, items = (id_hashes(pd.Series(rows[side].array[tied]), seed) for side in SIDES)
            tied = tied[_stable_order(pd.util.hash_array(users * np.uint64(31) + items))]
            order[places] = tied[_stable_order(times[tied])]
        return pd.DataFrame({name: rows[name].array.take(order) for name in rows}, copy=False)

    def ordered(self, seed: int) -> "Dataset":
        """Return the log with its rows `in_order`, so that a cut in time copies none of them."""
        return replace(self, interactions=self.in_order(seed), file_order=True)

    def rows_for(self, task: Task, seed: int) -> pd.DataFrame:
        """Return the rows that a task splits, oldest first.

        Rating takes each pair's last rating, and ranking every row that is not labelled 0. Ratings
        become labels only after the split, since their scale must come from the training rows.
        If events have types, ranking marks in `target` those that are scored.
        """
        if task == "rating" and not self.has_ratings:
            raise InputError(
                f"{self.name} has no ratings, so it has no rating task. "
                "Name the column with --rating-col, or use --task ranking."
            )
        rows = self.in_order(seed)
        if task != "rating":
            rows = without_returned(rows)
        if "event" in rows and task != "rating":
            is_target = rows["event"].isin(self.target_events)
            rows = rows.assign(target=is_target) if task == "ranking" else rows[is_target]
        if task == "ranking":
            rows = selected(rows, rows["label"] == 1) if "label" in rows else rows
        elif task == "click" and self.draws_negatives:
            rows = rows.assign(label=np.int8(1))
        elif task == "rating" or self.clicks_are_ratings:
            rows = selected(rows, rows["rating"].notna())
            rows = selected(rows, ~duplicated_pairs(rows, keep_last=True))
        if task != "rating" and "label" in rows and not rows["label"].any():
            aim = "rank" if task == "ranking" else "predict (see --positive)"
            raise InputError(f"{self.name}: every label is 0, so there is nothing to {aim}.")
        return rows.reset_index(drop=True)

    @property
    def clicks_are_ratings(self) -> bool:
        """Say whether the click task's rows are ratings, so that each pair keeps only its last."""
        rows = self.interactions
        return self.has_ratings and ("label" not in rows or bool(rows["rating"].notna().all()))

    def skipped_up_to(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        """Return the rows labelled 0 that a model trained on the positive `rows` may know of."""
        if "label" not in self.columns:
            return None
        skipped = self.interactions[self.interactions["label"] == 0]
        if len(rows) + len(skipped) == len(self.interactions):
            return skipped
        skipped = skipped[
            skipped["user"].isin(rows["user"].unique())
            & skipped["item"].isin(rows["item"].unique())
        ]
        if "time" not in skipped:
            return skipped
        latest = rows.groupby("user")["time"].max().reindex(skipped["user"])
        return skipped[skipped["time"].to_numpy() <= latest.to_numpy()]

    @property
    def items_as_written(self) -> pd.DataFrame:
        """Return the items' table under its own headers, indexed by id, without any vectors."""
        if self.items is None:
            return pd.DataFrame()
        table = self.items.set_index("item").rename(columns=self.item_headers)
        vectors = [name for name, kind in self.kinds.get("item", {}).items() if kind == "vector"]
        return table.drop(columns=vectors, errors="ignore")

    def item_text(self, column: str) -> dict[str, str]:
        """Return one item attribute by id key, or an empty dict if there is no such column."""
        if self.items is None or column not in self.items:
            return {}
        known = self.items.dropna(subset=column)
        return dict(zip(id_keys(known["item"]), known[column].astype(str), strict=True))

    def save(self, folder: Path) -> None:
        from recolab.data.row_files import write_rows  # which needs Arrow, unlike serving

        folder.mkdir()
        write_rows(self.interactions, folder / INTERACTIONS)
        for name in _TABLES:
            if (table := getattr(self, name)) is not None:
                table.to_parquet(folder / f"{name}.parquet", index=name.endswith("_features"))
        write_json(folder / "dataset.json", {name: getattr(self, name) for name in _FACTS})

    @classmethod
    def load(cls, folder: Path, rows: pd.DataFrame | None = None) -> "Dataset":
        """Read a saved dataset. Any `rows` take the place of its interactions."""
        from recolab.data.row_files import read_rows

        files = (folder / f"{name}.parquet" for name in _TABLES)
        tables = {file.stem: pd.read_parquet(file) for file in files if file.exists()}
        rows = read_rows(folder / INTERACTIONS) if rows is None else rows
        dataset = cls(rows, **tables, **read_json(folder / "dataset.json"))  # type: ignore[arg-type]
        return replace(dataset, notes=tuple(dataset.notes))


def without_returned(rows: pd.DataFrame) -> pd.DataFrame:
    """Leave out the purchases that were returned in full, whose weight is 0."""
    if "weight" not in rows:
        return rows
    return selected(rows, (rows["weight"] > 0) | (rows.get("label", 1) == 0))


def have_enough_rows(rows: pd.DataFrame, least: dict[str, int]) -> Bools:
    """Mark the rows that remain if users and items with too few are left out, again and again."""
    codes = {role: pd.factorize(rows[role])[0] for role in least}
    kept, before = np.ones(len(rows), bool), -1
    while before != (before := int(kept.sum())):
        for role, count in least.items():
            kept &= np.bincount(codes[role], kept)[codes[role]] >= count
    return kept


def _stable_order(keys: Array) -> Ints:
    """Return a stable argsort, made of two unstable sorts, which NumPy runs faster with SIMD.

    Keys with a small range, such as whole seconds, serve as their own ranks and need only one.
    """
    steps = keys - keys.min() if len(keys) else keys.copy()
    if steps.max(initial=0) >= 2**31:
        steps //= np.gcd.reduce(steps)
    order: Array
    if steps.max(initial=0) < 2**31:
        order, packed = np.arange(len(keys), dtype=np.uint32), steps.astype(np.int64, copy=False)
    else:
        order = np.argsort(keys)
        packed = np.cumsum(np.append(False, ~_same_as_next(keys[order])))
    # Each rank is packed with its row's number. Working in place saves three copies.
    packed <<= 32
    packed |= order
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def _same_as_next(keys: Array) -> Bools:
    return np.asarray(keys[1:] == keys[:-1])


def spend(rows: pd.DataFrame) -> pd.Series:
    """Return each row's unit value times its quantity."""
    return rows["value"] * rows.get("weight", 1)
