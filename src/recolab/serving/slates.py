"""Log each slate that is served while exploring, for off-policy evaluation."""

import json
import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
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
    """An exploration rule, and its log, which has one JSON line for each item shown."""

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

    @cached_property
    def _lock(self) -> FileLock:
        """Several workers and servers may share the file."""
        return FileLock(f"{self.path}.lock", poll_interval=0.001)

    def record(self, request: Recommend, reply: dict[str, Any]) -> str | None:
        """Log a slate and return its id, or None if that fails. The user still gets the list."""
        # The id starts with a letter, so that no reader takes it for a number.
        slate, time = f"s{uuid4().hex}", datetime.now(UTC).isoformat(timespec="milliseconds")
        asked = {"slate": slate, "time": time, "user": request.user}
        how = {"recolab_format": FORMAT, "model": reply["model"], "policy": self.rule}
        how |= self.settings
        if request.context:
            how["context"] = request.context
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
        """Append a whole slate or nothing. The file is reopened each time, to allow rotation."""
        with self._lock, self.path.open("ab", buffering=0) as file:
            end = file.tell()
            if file.write(lines) != len(lines):
                file.truncate(end)
                raise OSError(f"there is no room for {self.path}")
