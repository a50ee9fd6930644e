"""Listing and reading the files behind a path: one file, a folder, a pattern or an archive.

Nothing is ever extracted to disk, and nothing may expand past a limit. A file stays on disk until
its part is read. What had to be expanded is kept in memory, under a quick compression.
"""

import bz2
import glob
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any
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
MEMORY_PER_BYTE = 5  # bytes of memory that a comparison needs for each byte of a text file
BLOCK_BYTES, OPENING_BYTES = 2**22, 2**12
CORRUPT = (OSError, EOFError, BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Part:
    name: str  # within its folder or archive, and without any compression's suffix
    open: Callable[[], IO[bytes]]

    @classmethod
    def of_file(cls, name: str, file: Path) -> "Part":
        return cls(name, lambda: file.open("rb"))

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            while block := stream.read(BLOCK_BYTES):
                yield block

    @cached_property
    def opening(self) -> bytes:
        """Return the first bytes, which are enough to tell the format."""
        with self.open() as stream:
            return stream.read(OPENING_BYTES)

    def seekable(self) -> IO[bytes]:
        """Open the part for a format that is not read from start to end."""
        if (stream := self.open()).seekable():
            return stream
        with stream:
            return BytesIO(stream.read())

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
    """Return the files in order, by their names within the root."""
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
    return files


def parts_of(path: Path) -> list[Part]:
    files = files_of(path)
    size = sum(file.stat().st_size for file in files.values())
    require_memory(MEMORY_PER_BYTE * size, str(path))
    budget, parts = ExpansionBudget(str(path), size), []
    for name, file in files.items():
        try:
            file.open("rb").close()  # so that a file that may not be read is refused here
            part = _decompressed(Part.of_file(name, file), budget)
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


def _decompressed(part: Part, budget: ExpansionBudget) -> Part:
    if part.suffix == ".tgz":
        part = replace(part, name=part.name[:-4] + ".tar.gz")
    if part.suffix not in DECOMPRESSORS:
        return part
    with part.open() as source, DECOMPRESSORS[part.suffix](source) as stream:
        return _held(part.name[: -len(part.suffix)], stream, budget)


def _held(name: str, stream: IO[bytes], budget: ExpansionBudget | None = None) -> Part:
    """Keep a stream in memory. A reader passes over it several times, which bzip2 makes slow."""
    store = pa.BufferOutputStream()
    with pa.CompressedOutputStream(store, "zstd") as packing:
        while block := stream.read(BLOCK_BYTES):
            if budget:
                budget.take(len(block))
            packing.write(block)
    content = store.getvalue()
    return Part(name, lambda: pa.CompressedInputStream(pa.BufferReader(content), "zstd"))


def _members(archive: Part, prefix: str, budget: ExpansionBudget) -> list[Part]:
    members = []
    for name, size, open_member in _listing(archive):
        path = PureWindowsPath(name)  # it understands both kinds of slash
        if path.anchor or ".." in path.parts:
            raise InputError(
                f"{archive.name} holds {name!r}, a path that leads outside it. "
                "Pack the files again, with plain names."
            )
        budget.take(size)
        if _visible(name):
            with open_member() as stream:
                member = _held(prefix + PurePosixPath(name).as_posix(), stream)
            members.append(member)
    return [_decompressed(member, budget) for member in sorted(members, key=lambda m: m.name)]


def _listing(archive: Part) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    """Yield each file's name and size, and a way to open it before the next is yielded."""
    if archive.suffix == ".zip":
        with archive.seekable() as stream, ZipFile(stream) as zipped:
            files = (member for member in zipped.infolist() if not member.is_dir())
            yield from ((f.filename, f.file_size, partial(zipped.open, f)) for f in files)
    else:
        with archive.open() as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            yield from ((f.name, f.size, partial(tar.extractfile, f)) for f in tar if f.isfile())


def _visible(name: str) -> bool:
    """Return False for the files that a file manager, Spark or Excel leaves beside the data."""
    steps = PurePosixPath(name).parts
    return not any(step.startswith((".", "_", "~$")) for step in steps)
