"""Keeping the results in an output folder before a new run takes their place."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from recolab.files import new_folder

KEPT_NAME = re.compile(r"(.*)\.earlier-(\d+)")


def keep_earlier(out: Path, names: Iterable[str]) -> Path:
    """Copy these files of `out` to a new folder such as runs/demo.earlier-1, and return its path.

    They are copied, and not moved, so that one of the two folders is whole at every moment.
    """
    out = out.resolve()
    parent, stem = (out.parent, out.name) if _has_room_beside(out) else (out, "run")
    siblings = filter(None, (KEPT_NAME.fullmatch(path.name) for path in parent.iterdir()))
    last = max((int(match[2]) for match in siblings if match[1] == stem), default=0)
    kept = parent / f"{stem}.earlier-{last + 1}"
    with new_folder(kept) as draft:
        for name in names:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(out / name, draft / name)
    return kept.relative_to(Path.cwd()) if kept.is_relative_to(Path.cwd()) else kept


def _has_room_beside(out: Path) -> bool:
    """Return whether to write beside `out`: not if it is a mount or holds the working directory."""
    return os.access(out.parent, os.W_OK) and not (Path.cwd().is_relative_to(out) or out.is_mount())
