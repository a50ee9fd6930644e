"""Folders that carry their files' checksums, so that a damaged one is never taken for a result."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from recolab.files import content_hash, new_folder, read_json, write_json

CHECKSUMS = ".checksums.json"


@contextmanager
def checksummed_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` on success, with a checksum of each file."""
    with new_folder(target) as draft:
        yield draft
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        checksums = {file.relative_to(draft).as_posix(): content_hash(file) for file in files}
        write_json(draft / CHECKSUMS, checksums)


def digest_of(folder: Path, subfolder: str) -> str:
    """Name the content of a subfolder, from the checksums that were written with it."""
    checksums = read_json(folder / CHECKSUMS).items()
    listing = [(name, checksum) for name, checksum in checksums if name.startswith(f"{subfolder}/")]
    return sha256(json.dumps(listing).encode()).hexdigest()


def is_intact(folder: Path) -> bool:
    """Say whether every file that the folder was written with is still there, and unchanged.

    Files that came later do not count, since under DVC one step's folder holds those of others.
    """
    try:
        checksums = dict(read_json(folder / CHECKSUMS))
        return bool(checksums) and all(
            content_hash(folder / name) == checksum for name, checksum in checksums.items()
        )
    except (OSError, ValueError, TypeError):
        return False
