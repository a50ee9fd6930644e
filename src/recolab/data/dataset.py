"""A log of interactions, with what is known about it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data.ids import id_hashes, id_keys
from recolab.errors import InputError
from recolab.files import read_json, write_json
from recolab.vocabulary import TASKS, Array, Ints, Task, Weighting

_TABLES = ("interactions", "users", "items", "rating_test")
_FACTS = ("name", "file_order", "simulated", "rating_range", "weighting", "notes")


@dataclass(frozen=True, eq=False)
class Dataset:
    """`interactions` has user, item and, where present, rating, weight, label, time and basket.

    A row with no rating holds NaN there.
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

    def __repr__(self) -> str:
        name = f"{self.name} (simulated)" if self.simulated else self.name
        return f"<Dataset {name}: {len(self.interactions):,} rows of {list(self.interactions)}>"

    @property
    def has_ratings(self) -> bool:
        return "rating" in self.interactions

    @property
    def has_order(self) -> bool:
        return self.file_order or "time" in self.interactions

    @cached_property
    def tie_share(self) -> float:
        """Of rows that have the time of an earlier row of their user's."""
        rows = self.interactions
        if "time" not in rows:
            return 0
        hashes = id_hashes(rows["user"]) + pd.util.hash_array(rows["time"].to_numpy())
        hashes.sort()  # on millions of rows, several times as quick as `duplicated`
        return int(np.count_nonzero(hashes[1:] == hashes[:-1])) / len(rows)

    @property
    def tasks(self) -> tuple[Task, ...]:
        return TASKS if self.has_ratings else ("ranking",)

    def in_order(self, seed: int) -> pd.DataFrame:
        """The rows, oldest first.

        Files are often sorted by id. If that settled equal times, a sequence model would learn to
        count ids, so a seeded hash settles them unless the user vouches for the file's order.
        """
        rows = self.interactions
        order = np.arange(len(rows))
        if not self.file_order:
            pairs = id_hashes(rows["user"], seed) * np.uint64(31) + id_hashes(rows["item"], seed)
            order = _stable_order(pd.util.hash_array(pairs))
        if "time" in rows:
            order = order[_stable_order(rows["time"].to_numpy().view(np.int64)[order])]
        return rows.take(order).reset_index(drop=True)

    def rows_for(self, task: Task, seed: int) -> pd.DataFrame:
        """What a task learns from, oldest first: each pair's last rating, or every positive."""
        if task not in self.tasks:
            raise InputError(
                f"{self.name} has no ratings, so it has no rating task. "
                "Name the column with --rating-col, or use --task ranking."
            )
        rows = self.in_order(seed)
        if task == "rating":
            rows = rows.dropna(subset="rating").drop_duplicates(["user", "item"], keep="last")
        elif "label" in rows:
            rows = rows[rows["label"] == 1]
            if rows.empty:
                raise InputError(f"{self.name}: every label is 0, so there is nothing to rank.")
        return rows.reset_index(drop=True)

    def skipped_up_to(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        """The rows labelled 0, but for any that lie in the future of the positive `rows`."""
        if "label" not in self.interactions:
            return None
        skipped = self.interactions[self.interactions["label"] == 0]
        if "time" not in skipped or len(rows) + len(skipped) == len(self.interactions):
            return skipped
        latest = rows.groupby("user")["time"].max().reindex(skipped["user"])
        return skipped[skipped["time"].to_numpy() <= latest.to_numpy()]

    def item_text(self, column: str) -> dict[str, str]:
        """An item attribute by id key; empty if there is no such attribute."""
        if self.items is None or column not in self.items:
            return {}
        known = self.items.dropna(subset=column)
        return dict(zip(id_keys(known["item"]), known[column].astype(str), strict=True))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for name in _TABLES:
            if (table := getattr(self, name)) is not None:
                table.to_parquet(folder / f"{name}.parquet", index=False)
        write_json(folder / "dataset.json", {name: getattr(self, name) for name in _FACTS})

    @classmethod
    def load(cls, folder: Path) -> "Dataset":
        tables = {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}
        dataset = cls(**tables, **read_json(folder / "dataset.json"))  # type: ignore[arg-type]
        return replace(dataset, notes=tuple(dataset.notes))


def _stable_order(keys: Array) -> Ints:
    """NumPy vectorises only its unstable sorts, and two of those beat one stable one."""
    order = np.argsort(keys)
    ranks = np.cumsum(np.diff(keys[order], prepend=keys[:1]) != 0)
    packed: Ints = ranks << 32 | order
    return np.sort(packed) & 0xFFFFFFFF
