"""Keeping `.recolab/` under its size cap, by dropping the entries that were used longest ago."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import NonNegativeFloat, TypeAdapter, ValidationError

from recolab.errors import InputError
from recolab.files import PARTIAL

CAP_VARIABLE, DEFAULT_GIGABYTES = "RECOLAB_MAX_CACHE_GB", 10
# A DataFrame's file cannot be made again, so it may be dropped only while it has this mark.
EVICTABLE = ".evictable"
ENTRIES = ("steps/*", "frames/*", "retrain-*", "exchange/*")


@dataclass(frozen=True, order=True)
class CacheEntry:
    last_used: int  # when any of its files was last written or touched
    size: int
    path: Path

    @classmethod
    def of(cls, path: Path) -> Self:
        stats = [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
        last_used = max((stat.st_mtime_ns for stat in stats), default=0)
        return cls(last_used, sum(stat.st_size for stat in stats), path)

    @property
    def is_evictable(self) -> bool:
        return self.path.parent.name != "frames" or (self.path / EVICTABLE).exists()


@contextmanager
def capped(workspace: Path) -> Iterator[None]:
    """After the block, drop entries until the cache fits its cap, but none that the block used."""
    cap = _cap_in_bytes()
    (stamp := workspace / "last-run").touch()  # the file system's clock may not be this machine's
    started = stamp.stat().st_mtime_ns
    try:
        yield
    finally:
        paths = (path for pattern in ENTRIES for path in workspace.glob(pattern))
        entries = sorted(CacheEntry.of(path) for path in paths if not path.name.startswith(PARTIAL))
        excess = sum(entry.size for entry in entries) - cap
        for entry in entries:
            if excess > 0 and entry.last_used < started and entry.is_evictable:
                (shutil.rmtree if entry.path.is_dir() else Path.unlink)(entry.path)
                excess -= entry.size


def _cap_in_bytes() -> float:
    given = os.environ.get(CAP_VARIABLE) or DEFAULT_GIGABYTES
    try:
        return 1e9 * TypeAdapter(NonNegativeFloat).validate_python(given)
    except ValidationError:
        raise InputError(
            f"{CAP_VARIABLE} is {given!r}. Set it to a number of gigabytes, such as 10 or 0.5."
        ) from None
