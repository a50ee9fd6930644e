"""What a server takes up anew while it runs: a model behind an alias, and a table in a file.

Workers that have the same `shared` folder keep the last good version there. A new worker starts
with it, even if the registry is down or the file is broken just then.
"""

import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from filelock import FileLock

from recolab.catalogue_files import read_catalogue
from recolab.data.ids import IdMap, id_key, id_keys
from recolab.data.parsing.columns import plain, some_of
from recolab.errors import InputError
from recolab.files import new_folder, read_json, replacing, write_json
from recolab.ranking.trained import TrainedModel
from recolab.tracking.folders import model_folder
from recolab.tracking.location import ALIASED

if TYPE_CHECKING:
    from recolab.tracking.registry import Registry

T = TypeVar("T")
SETTLING_SECONDS = 0.25  # a file must stay unchanged for this long, and while it is read
MOST_LOST, MOST_LOST_FROM_THE_END = 0.5, 0.1  # shares of the last good table's ids
LINED_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")


class Followed(ABC, Generic[T]):
    value: T
    problem: str | None = None  # why the newest version is not the one in use

    @abstractmethod
    def refresh(self, use: Callable[[], None]) -> None:
        """Take up a newer version if there is one. `use` serves it, or raises an error."""

    def _try(self, newer: T, use: Callable[[], None]) -> None:
        former, self.value = self.value, newer
        try:
            use()
        except Exception:
            self.value = former
            raise


class Version(NamedTuple):
    source: str
    trained: TrainedModel


class FollowedModel(Followed[Version]):
    def __init__(self, model: str, shared: Path | None) -> None:
        self.model, self.alias, self.shared = model, ALIASED.fullmatch(model), shared
        self.value = self._load(self._copied_source() or self._source())

    def refresh(self, use: Callable[[], None]) -> None:
        if self.alias and (source := self._source()) != self.value.source:
            self._try(self._load(source), use)

    def _source(self) -> str:
        return self._registry.champion(*self.alias.groups()).uri if self.alias else self.model

    @cached_property
    def _registry(self) -> "Registry":
        from recolab.tracking.registry import Registry

        return Registry()

    def _copied_source(self) -> str | None:
        if self.shared and (record := self.shared / "copy" / "source.json").exists():
            return str(read_json(record))
        return None

    def _load(self, source: str) -> Version:
        if self.shared is None:
            with model_folder(source) as folder:
                return Version(source, TrainedModel.load(folder))
        with FileLock(self.shared / "lock"):
            if source != self._copied_source():
                # A process that still serves the last version keeps its files open.
                with model_folder(source) as folder, new_folder(self.shared / "copy") as copy:
                    TrainedModel.load(folder)  # a damaged version must not replace a good one
                    shutil.copytree(folder, copy / "model")
                    write_json(copy / "source.json", source)
            # Only a private copy is safe to map, since a user may overwrite a file in place.
            return Version(source, TrainedModel.load(self.shared / "copy" / "model", mapped=True))


class FollowedFile(Followed[T]):
    """A writer that stops halfway leaves a valid table, so each is compared with the last."""

    def __init__(self, path: Path, shared: Path | None) -> None:
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        self.path, self.copy = path, shared and shared / path.name
        first = self.copy if self.copy and self.copy.exists() else path
        self._stamp = _stamp(first)  # of the last version that was read, whether good or not
        self._ends_a_line, self.value = _ends_a_line(first), self.read(first)
        self._refusal: Exception | None = None
        if first == path:
            self._share()

    @abstractmethod
    def read(self, path: Path) -> T: ...

    @abstractmethod
    def check(self, newer: T) -> None:
        """Raise an error if a newer table seems to be incomplete."""

    def refresh(self, use: Callable[[], None]) -> None:
        if (stamp := _stamp(self.path)) != self._stamp:
            time.sleep(SETTLING_SECONDS)
            try:
                ends_a_line, newer = _ends_a_line(self.path), self.read(self.path)
                if _stamp(self.path) != stamp:
                    return
                if self._ends_a_line and not ends_a_line:
                    raise InputError(
                        f"{self.path} seems to end in the middle of a line. If it is whole, add a "
                        "line break at its end."
                    )
                self.check(newer)
                self._try(newer, use)
            except Exception as error:
                self._stamp, self._refusal = stamp, error.with_traceback(None)
            else:
                self._stamp, self._refusal, self._ends_a_line = stamp, None, ends_a_line
                self._share()
        if self._refusal:
            raise InputError(f"The last good {self.path.name} is still in use. {self._refusal}")

    def _share(self) -> None:
        if self.copy:
            with suppress(InterruptedError), replacing(self.copy) as draft:
                shutil.copyfile(self.path, draft)
                if _stamp(self.path) != self._stamp:
                    raise InterruptedError

    def _check_ids(self, old: pd.Index, new: pd.Index, noun: str) -> None:
        before, now = (list(map(id_key, ids.tolist())) for ids in (old, new))
        most_lost = MOST_LOST_FROM_THE_END if before[: len(now)] == now else MOST_LOST
        if (n_kept := len(set(before).intersection(now))) < len(before) * (1 - most_lost):
            raise InputError(
                f"{self.path} has only {n_kept:,} of the {len(before):,} {noun} that it had, so it "
                "seems to be incomplete. If it is whole, restart the server."
            )


class FollowedCatalogue(FollowedFile[pd.DataFrame]):
    def __init__(self, path: Path, shared: Path | None, id_header: str | None) -> None:
        self.id_header = id_header
        super().__init__(path, shared)

    def read(self, path: Path) -> pd.DataFrame:
        return read_catalogue(path, self.id_header)

    def check(self, newer: pd.DataFrame) -> None:
        had, has = (table.columns[table.notna().any()] for table in (self.value, newer))
        if lost := [name for name in had if plain(name) not in map(plain, has)]:
            raise InputError(
                f"{self.path} no longer has any value in the column(s) {some_of(lost)}. "
                "If that is meant, restart the server."
            )
        self._check_ids(self.value.index, newer.index, "items")


class ReadyLists:
    """The lists of a table. Its owners are users or, beside an item, those items."""

    def __init__(self, table: pd.DataFrame) -> None:
        if (n_partial := int(table.isna().any(axis=1).sum())) or table.empty:
            raise InputError(f"{n_partial:,} row(s) of the lists lack an id, a rank or a score.")
        owners, ids = pd.factorize(id_keys(table["user"]))
        self.owners, (self.items, items) = IdMap(ids), IdMap.of(table["item"])
        places = table["rank"] if "rank" in table else -table["score"]
        self._items = items[np.lexsort((places.to_numpy(float), owners))]
        self._offsets = np.append(0, np.bincount(owners).cumsum())

    def of(self, owner: object) -> np.ndarray:
        """Return an owner's list, best first, as numbers in `items`."""
        (row,) = self.owners.find([owner])
        return self._items[self._offsets[row] : self._offsets[row + 1] if row >= 0 else 0]


class FollowedLists(FollowedFile[ReadyLists]):
    def __init__(self, path: Path, shared: Path | None, of_items: bool) -> None:
        self.of_items = of_items
        super().__init__(path, shared)

    def read(self, path: Path) -> ReadyLists:
        from recolab.ingest.lists import read_lists

        return ReadyLists(read_lists(path, self.of_items))

    def check(self, newer: ReadyLists) -> None:
        self._check_ids(self.value.owners.ids, newer.owners.ids, "lists")


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _ends_a_line(path: Path) -> bool:
    if path.suffix.lower() not in LINED_SUFFIXES:
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2, 0))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))  # UTF-16 pads it with a zero
