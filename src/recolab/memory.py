"""Finding how much more memory this process can use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from recolab.errors import InputError

MEMBERSHIPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroups 2 and 1, by controller: the limit, the usage, and the part of it that is only a cache.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_bytes() -> int:
    """Return the least of what the machine, a container and `ulimit -v` leave free."""
    free = [psutil.virtual_memory().available, *_free_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS"):  # macOS and Windows have no such limit
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return max(min(free), 0)


def require_memory(needed: int, source: str) -> None:
    """Refuse to read a source that needs more bytes than are free."""
    if needed > (free := free_bytes()):
        raise InputError(
            f"Memory is short: {source} may need {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB "
            "is free. Use a part of it, or a larger machine."
        )


def _free_in_cgroups() -> Iterator[int]:
    """Yield the free bytes in this process's cgroup and in each cgroup that encloses it."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in CGROUP_FILES:
            continue
        limit, usage, cache = CGROUP_FILES[controller]
        group = PurePosixPath(path.lstrip("/"))
        for folder in (CGROUPS / controller / step for step in (group, *group.parents)):
            # A container sees only some of these folders, and "max" means no limit.
            with suppress(OSError, ValueError):
                left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                figures = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield left + int(figures.get(cache, 0))
