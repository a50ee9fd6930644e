"""Atomic writes of files and folders, and the content hashes that DVC uses."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

PARTIAL = ".partial-"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path. The file or folder written there becomes `target` on success."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=f"{PARTIAL}{os.getpid()}-") as scratch:
        draft = Path(scratch, "new")
        yield draft
        if target.is_dir():  # a rename cannot overwrite a folder
            target.rename(Path(scratch, "old"))
        draft.replace(target)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` on success."""
    with replacing(target) as draft:
        draft.mkdir()
        yield draft


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_json(target: Path, value: object) -> None:
    write_text(target, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def content_hash(path: Path) -> str:
    """Return the hash that `dvc add` records for this file or folder."""
    if path.is_file():
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "md5").hexdigest()
    return listing_hash({f.relative_to(path).as_posix(): f for f in path.rglob("*") if f.is_file()})


def listing_hash(files: dict[str, Path]) -> str:
    """Return DVC's hash of a folder that holds these files under these names."""
    listing = [{"md5": content_hash(files[name]), "relpath": name} for name in sorted(files)]
    return hashlib.md5(json.dumps(listing, sort_keys=True).encode()).hexdigest() + ".dir"
