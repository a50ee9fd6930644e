"""Exploring, and writing down each slate so that other policies can be judged by it."""

import json
import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from recolab.errors import InputError
from recolab.serving.messages import Recommend
from recolab.terminal import printable

FORMAT, SUFFIX = 1, ".jsonl"
LINE_START = b'{"slate": '

log = logging.getLogger("uvicorn.error")


@dataclass
class Exploring:
    """A rule, and the file of JSON lines that has a line for each item that it shows."""

    rule: str
    settings: dict[str, Any]
    path: Path
    problem: str | None = field(default=None, init=False)  # why the last slate was not logged

    def __post_init__(self) -> None:
        if self.path.suffix.lower() != SUFFIX or self.path.is_dir():
            raise InputError(f"--log {self.path}: name a file that ends in {SUFFIX}.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(0)
            if file.read(len(LINE_START)) not in (b"", LINE_START):
                raise InputError(f"--log {self.path} holds something other than slates.")
        self._lock = FileLock(f"{self.path}.lock")  # several servers may share the file

    def record(self, request: Recommend, reply: dict[str, Any]) -> str | None:
        """The slate's id, or None if it could not be written: the user still gets their list."""
        # With a letter first, no reader takes it for a number.
        slate, time = f"s{uuid4().hex}", datetime.now(UTC).isoformat(timespec="milliseconds")
        asked = {"slate": slate, "time": time, "user": request.user}
        how = {"recolab_format": FORMAT, "model": reply["model"], "policy": self.rule}
        how |= self.settings
        how |= {"context": request.context} if request.context else {}
        rows = (
            {"position": position, "item": listed["item"], "propensity": listed["propensity"]}
            for position, listed in enumerate(reply["items"], start=1)
        )
        try:
            self._append("".join(json.dumps(asked | row | how) + "\n" for row in rows).encode())
        except OSError as error:
            if (problem := f"Slates are not being logged: {error}") != self.problem:
                log.warning(printable(problem))
            self.problem = problem
            return None
        self.problem = None
        return slate

    def _append(self, lines: bytes) -> None:
        """Opened anew each time, so that the file can be moved away. A slate is whole or absent."""
        with self._lock, self.path.open("ab", buffering=0) as file:
            end = file.tell()
            if file.write(lines) != len(lines):
                file.truncate(end)
                raise OSError(f"there is no room for {self.path}")
