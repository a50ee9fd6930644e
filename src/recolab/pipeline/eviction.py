"""Keep `.recolab/` under its size cap, by dropping the least recently used entries."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import NonNegativeFloat, TypeAdapter, ValidationError

from recolab.errors import InputError
from recolab.files import PARTIAL

CAP_VARIABLE, DEFAULT_GIGABYTES = "RECOLAB_MAX_CACHE_GB", 10
# A DataFrame's file cannot be made again, so it may be dropped only while it has this mark.
EVICTABLE = ".evictable"
ENTRIES = ("steps/*", "frames/*", "snapshots/*", "retrain-*", "exchange/*")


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
        entries = sorted((*_usage(p), p) for p in paths if not p.name.startswith(PARTIAL))
        excess = sum(size for _, size, _ in entries) - cap
        for last_used, size, path in entries:
            is_evictable = path.parent.name != "frames" or (path / EVICTABLE).exists()
            if excess > 0 and last_used < started and is_evictable:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
                excess -= size


def _usage(entry: Path) -> tuple[int, int]:
    """Return when any of an entry's files was last written or touched, and their total size."""
    stats = [file.stat() for file in (entry, *entry.rglob("*")) if file.is_file()]
    return max((stat.st_mtime_ns for stat in stats), default=0), sum(stat.st_size for stat in stats)


def _cap_in_bytes() -> float:
    given = os.environ.get(CAP_VARIABLE) or DEFAULT_GIGABYTES
    try:
        return 1e9 * TypeAdapter(NonNegativeFloat).validate_python(given)
    except ValidationError:
        raise InputError(
            f"{CAP_VARIABLE} is {given!r}. Set it to a number of gigabytes, such as 10 or 0.5."
        ) from None
