"""Listing and reading the files behind a path: one file, a folder, a pattern or an archive.

Nothing is ever extracted to disk, and nothing may expand past a limit.
"""

import bz2
import glob
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from recolab.errors import InputError
from recolab.memory import free_bytes, require_memory

DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
}
LARGEST_EXPANSION_BYTES = 4 * 2**30
LARGEST_EXPANSION_RATIO = 200
HARMLESS_BYTES = 64 * 2**20  # any file may expand to this size
MEMORY_PER_BYTE = 5  # bytes of memory for each byte of a text file, while it is read
CORRUPT = (OSError, EOFError, BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Part:
    name: str  # within its folder or archive, and without any compression's suffix
    content: bytes

    @property
    def file_name(self) -> str:
        return PurePosixPath(self.name).name.lower()

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.file_name).suffix


def is_pattern(path: Path) -> bool:
    return not path.exists() and glob.has_magic(str(path))


def root_of(path: Path) -> Path:
    """Return the path without any glob pattern at its end."""
    return next(folder for folder in (path, *path.parents) if not is_pattern(folder))


def files_of(path: Path) -> dict[str, Path]:
    """Return the files in order, by their names within the root. Raise if memory is too short."""
    root = root_of(path)
    if path.is_file():
        files = {path.name: path}
    elif root.is_dir():
        found = root.glob(str(path.relative_to(root)) if root != path else "**/*")
        files = {file.relative_to(root).as_posix(): file for file in sorted(found)}
        files = {name: file for name, file in files.items() if file.is_file() and _visible(name)}
        if not files:
            raise InputError(f"{path} {'holds' if root == path else 'matches'} no files.")
    else:
        raise InputError(f"{path} is missing. Check its spelling, and the working directory.")
    require_memory(MEMORY_PER_BYTE * sum(file.stat().st_size for file in files.values()), str(path))
    return files


def parts_of(path: Path) -> list[Part]:
    files = files_of(path)
    budget = ExpansionBudget(str(path), sum(file.stat().st_size for file in files.values()))
    parts = []
    for name, file in files.items():
        try:
            part = _decompressed(name, file.read_bytes(), budget)
            prefix = "" if path.is_file() else f"{name}/"
            parts += _members(part, prefix, budget) if part.suffix in (".zip", ".tar") else [part]
        except PermissionError:
            raise InputError(f"{name} may not be read. Check its permissions.") from None
        except CORRUPT as error:
            raise InputError(f"{name} is damaged or cut short ({error}). Copy it again.") from None
        except RuntimeError as error:  # it has a password, or a compression that zipfile lacks
            raise InputError(f"{name} cannot be opened ({error}). Extract it yourself.") from None
    if not parts:
        raise InputError(f"{path} holds no files.")
    return parts


def matches(name: str, pattern: str) -> bool:
    """Return whether the pattern matches this file or a folder above it, ignoring case."""
    name, pattern = f"/{name.casefold()}/", pattern.casefold().strip("/")
    return f"/{pattern}/" in name or fnmatch(name, f"*/{pattern}/*")


class ExpansionBudget:
    """The bytes that a compressed source may still expand to. This stops decompression bombs."""

    def __init__(self, source: str, size: int) -> None:
        self.source = source
        ratio_bytes = max(HARMLESS_BYTES, LARGEST_EXPANSION_RATIO * size)
        self.left = self.limit = min(ratio_bytes, LARGEST_EXPANSION_BYTES)
        self.fitting = free_bytes() // MEMORY_PER_BYTE

    def take(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise InputError(
                f"{self.source} expands past {self.limit / 2**20:,.0f} MiB. The limit is "
                f"{LARGEST_EXPANSION_RATIO} times a file's size, and "
                f"{LARGEST_EXPANSION_BYTES // 2**30} GiB. If you trust it, extract it yourself."
            )
        if (taken := self.limit - self.left) > self.fitting:
            require_memory(MEMORY_PER_BYTE * taken, self.source)


def _decompressed(name: str, content: bytes, budget: ExpansionBudget) -> Part:
    part = Part(name[:-4] + ".tar.gz" if name.lower().endswith(".tgz") else name, content)
    if part.suffix not in DECOMPRESSORS:
        return part
    expanded = BytesIO()
    with DECOMPRESSORS[part.suffix](BytesIO(content)) as stream:
        while block := stream.read(2**24):
            budget.take(expanded.write(block))
    return Part(part.name[: -len(part.suffix)], expanded.getvalue())


def _members(archive: Part, prefix: str, budget: ExpansionBudget) -> list[Part]:
    stream = BytesIO(archive.content)
    listing: list[tuple[str, int, Callable[[], bytes]]]
    if archive.suffix == ".zip":
        zipped = ZipFile(stream)
        files = [member for member in zipped.infolist() if not member.is_dir()]
        listing = [(f.filename, f.file_size, partial(zipped.read, f)) for f in files]
    else:
        tarred: Any = tarfile.TarFile(fileobj=stream)
        listing = [(f.name, f.size, tarred.extractfile(f).read) for f in tarred if f.isfile()]
    for name, size, _ in listing:
        path = PureWindowsPath(name)  # it understands both kinds of slash
        if path.anchor or ".." in path.parts:
            raise InputError(
                f"{archive.name} holds {name!r}, a path that leads outside it. "
                "Pack the files again, with plain names."
            )
        budget.take(size)
    listing.sort(key=lambda member: member[0])
    return [
        _decompressed(prefix + PurePosixPath(name).as_posix(), read(), budget)
        for name, _, read in listing
        if _visible(name)
    ]


def _visible(name: str) -> bool:
    """Return False for the files that a file manager, Spark or Excel leaves beside the data."""
    steps = PurePosixPath(name).parts
    return not any(step.startswith((".", "_", "~$")) for step in steps)
