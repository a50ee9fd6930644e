"""The slate log: a line of JSON for each item that was shown, and for each piece of feedback.

Any number of processes append to it under one lock. A full file is renamed FILE.1, the next one
FILE.2 and so on, and none is renamed twice, so a reader can never meet a line in two places.
"""

import gzip
import json
import logging
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from io import BufferedIOBase, FileIO
from itertools import groupby
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from recolab.errors import InputError
from recolab.terminal import printable

FORMAT, SUFFIX, DEFAULT_NAME = 2, ".jsonl", "slates.jsonl"
LINE_START = b'{"slate": '
SLATE_ID = re.compile(r"s[0-9a-f]{32}")  # with a letter first, no reader takes it for a number
ROTATION_BYTES = 100 * 10**6
Line = dict[str, Any]

log = logging.getLogger("uvicorn.error")


@dataclass
class SlateLog:
    path: Path
    rotation_bytes: int = ROTATION_BYTES
    problem: str | None = field(default=None, init=False)  # why the last write failed

    def __post_init__(self) -> None:
        if self.path.suffix.lower() != SUFFIX or self.path.is_dir():
            raise InputError(f"--log {self.path}: name a file that ends in {SUFFIX}.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(0)
            if not LINE_START.startswith(file.read(len(LINE_START))):
                raise InputError(f"--log {self.path} holds something other than slates.")

    @cached_property
    def _lock(self) -> FileLock:
        return FileLock(f"{self.path}.lock", poll_interval=0.001)

    def add_slate(self, user: Any, items: list[Line], facts: Line) -> str | None:
        """Log a slate and return its id, or None if that fails. The user still gets the list."""
        slate = f"s{uuid4().hex}"
        asked = {"slate": slate, "time": _now(), "user": user}
        how = {"length": len(items), "recolab_format": FORMAT, **facts}
        rows = [
            {"position": position, "item": listed["item"], "propensity": listed["propensity"]}
            for position, listed in enumerate(items, start=1)
        ]
        if not rows and facts.get("arm"):  # an arm must answer for its empty lists too
            rows = [{"position": 0, "item": None, "propensity": None}]
        return slate if self._write([asked | row | how for row in rows]) else None

    def add_feedback(self, slate: str, item: Any, value: float | None) -> bool:
        line = {"slate": slate, "time": _now(), "feedback": True, "item": item, "value": value}
        return self._write([line | {"recolab_format": FORMAT}])

    def _write(self, lines: list[Line]) -> bool:
        try:
            with self._lock:
                self._append("".join(json.dumps(line) + "\n" for line in lines).encode())
        except OSError as error:
            if (problem := f"Slates are not being logged: {error}") != self.problem:
                log.warning(printable(problem))
            self.problem = problem
            return False
        self.problem = None
        return True

    def _append(self, lines: bytes) -> None:
        """Append all of these lines or none. The file is reopened, as it may have been moved."""
        with FileIO(self.path, "a+") as file:
            end = _drop_unfinished(file)
            if end == 0 or end + len(lines) <= self.rotation_bytes:
                if file.write(lines) != len(lines):
                    file.truncate(end)
                    raise OSError(f"there is no room for {self.path}")
                return
        self.path.rename(f"{self.path}.{max(_rotated(self.path), default=0) + 1}")
        self._append(lines)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _drop_unfinished(file: FileIO) -> int:
    """Remove what a killed writer left of a slate, which no user got. Return the file's size."""
    if (size := file.seek(0, os.SEEK_END)) == 0:
        return 0
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.rfind(b"\n") + 1
        with suppress(ValueError, AttributeError):  # a line that a user added is left to them
            last = json.loads(text[text.rfind(b"\n", 0, max(end - 1, 0)) + 1 : end])
            if last.get("position", 0) < last.get("length", 0):
                for _ in range(last["position"]):
                    end = text.rfind(b"\n", 0, max(end - 1, 0)) + 1
    return end if end == size else file.truncate(end)


def _rotated(path: Path) -> dict[int, Path]:
    """Return the files that the log has left behind, by number. Users may have gzipped them."""
    pattern = re.compile(rf"{re.escape(path.name)}\.(\d+)(\.gz)?")
    names = sorted(os.listdir(path.parent), reverse=True)  # noqa: PTH208
    return {int(m[1]): path.with_name(m[0]) for m in map(pattern.fullmatch, names) if m}


def files_of(path: Path) -> list[Path]:
    """Return the log's files, oldest first."""
    older = _rotated(path) if path.parent.is_dir() else {}
    return [older[number] for number in sorted(older)] + ([path] if path.is_file() else [])


def is_slate_log(path: Path) -> bool:
    """Say whether `recolab serve` wrote this file."""
    for file in files_of(path):
        with _opened(file) as stream:
            if first := stream.readline(2**22):
                return first.startswith(LINE_START) and b'"recolab_format": ' in first
    return False


def entries(path: Path) -> Iterator[list[Line]]:
    """Yield the lines of each whole slate once, and each line of feedback. It may be in use."""
    seen: set[str] = set()
    for name, stream in _streams(path):
        for (slate, is_feedback), group in groupby(_lines(stream, name), _entry_of):
            lines = list(group)
            if is_feedback:
                yield from ([line] for line in lines)
            elif slate not in seen and len(lines) >= (length := lines[0].get("length", 0)):
                seen.add(slate)
                yield lines[:length] if length else lines


def _entry_of(line: Line) -> tuple[str, bool]:
    return line["slate"], "feedback" in line


def _streams(path: Path) -> Iterator[tuple[str, BufferedIOBase]]:
    """The live file is opened before the others are listed, so a rotation cannot hide it."""
    with ExitStack() as stack:
        live = None
        with suppress(FileNotFoundError):
            live = stack.enter_context(_opened(path))
        for _, file in sorted(_rotated(path).items()):
            if not (live and os.path.samestat(file.stat(), os.fstat(live.fileno()))):
                with _opened(file) as stream:
                    yield file.name, stream
        if live:
            yield path.name, live


def _opened(file: Path) -> BufferedIOBase:
    return gzip.open(file) if file.suffix == ".gz" else file.open("rb")


def _lines(stream: BufferedIOBase, name: str) -> Iterator[Line]:
    for number, text in enumerate(stream, start=1):
        if text.isspace():
            continue
        try:
            line = json.loads(text)
            version, _ = line["recolab_format"] + 0, (line["slate"], line["time"], line["item"])
        except (ValueError, KeyError, TypeError):
            if not text.endswith(b"\n"):  # it is being written, or its writer was killed
                return
            raise InputError(
                f"{name}: line {number:,} is not a slate or feedback that `recolab serve` wrote. "
                "Mend or remove it."
            ) from None
        if version > FORMAT:
            raise InputError(
                f"{name} is in format {version}, and this recolab reads up to {FORMAT}. "
                "Upgrade recolab."
            )
        yield line
