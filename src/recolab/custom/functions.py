"""A user's function: how a config names it, when its results may be reused, and how it is called.

A config names a function as FILE.py:NAME. One that Python passes as an object may depend on
variables that no file shows, so it gets a new name each time, and is never answered from the cache.
"""

import hashlib
import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from recolab.custom.sources import files_behind, packages_behind
from recolab.errors import InputError, RecolabError
from recolab.schema import suggest

REFERENCE = r"^(.+\.py|<python [0-9a-f]+>):(\w+)$"
TABLES = ("history", "items", "user_table")  # given to a function that has such a parameter

_passed: dict[str, Callable[..., Any]] = {}  # by reference, while their comparison runs


class FunctionError(RecolabError):
    """A user's function raised, or returned something that cannot be scored."""


def is_function(text: str) -> bool:
    return bool(re.fullmatch(REFERENCE, text))


def is_passed(reference: str) -> bool:
    return reference.startswith("<python ")


def reference_to(function: Callable[..., Any], until: ExitStack) -> str:
    """Return a name by which a config can refer to this object, until the stack is closed."""
    if known := [reference for reference, other in _passed.items() if other is function]:
        return known[0]
    named = getattr(function, "func", function)  # a partial
    name = re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__))
    _passed[reference := f"<python {uuid4().hex}>:{name}"] = function
    until.callback(_passed.pop, reference)
    return reference


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    digest: str  # what a cache key takes of it
    file: Path | None = None
    passed: Callable[..., Any] | None = None
    tables: Mapping[str, Any] = field(default_factory=dict)  # those of TABLES that are on offer

    @classmethod
    def of(cls, reference: str) -> Self:
        """Find a function and hash its source, but run none of it."""
        place, _, name = reference.rpartition(":")
        if is_passed(reference):
            if reference not in _passed:
                raise InputError(
                    f"{name} was a Python object, which only its own call of compare could use. "
                    f"Put it in a file, and name it as FILE.py:{name}."
                )
            return cls(name, place.strip("<>"), passed=_passed[reference])
        if not (file := Path(place).expanduser().resolve()).is_file():
            raise InputError(f"{place} is missing. Check its spelling, and the working directory.")
        return cls(name, source_digest(file), file)

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}" if self.file else self.name

    def __getstate__(self) -> dict[str, Any]:
        """A Dask worker runs the file for itself."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def target(self) -> Callable[..., Any]:
        """The function itself. Its file is run anew, as an import might give an older version."""
        if self.file is None:
            assert self.passed
            return self.passed
        if not self.file.is_file() or source_digest(self.file) != self.digest:
            raise FunctionError(
                f"{self.file} has changed since the run began, or a Dask worker lacks it. "
                "Run again, with the same file at this path on every machine."
            )
        with self._running(InputError):
            found = runpy.run_path(str(self.file), run_name=f"recolab_{self.file.stem}")
        if not callable(target := found.get(self.name)):
            own = [name for name, value in found.items() if inspect.isfunction(value)]
            cure = suggest(self.name, own)
            raise InputError(f"{self.file.name} has no function {self.name!r}. {cure}")
        return target  # type: ignore[no-any-return]

    @property
    def parameters(self) -> list[str]:
        """The names of the parameters that it takes by position, other than those of TABLES."""
        return [
            name
            for name, each in inspect.signature(self.target).parameters.items()
            if each.kind <= each.POSITIONAL_OR_KEYWORD and name not in TABLES
        ]

    def __call__(self, *arguments: Any) -> Any:
        taken = inspect.signature(target := self.target).parameters
        tables = {n: t if t is None else t.copy() for n, t in self.tables.items() if n in taken}
        with self._running(FunctionError):
            return target(*arguments, **tables)

    @contextmanager
    def _running(self, kind: type[RecolabError]) -> Iterator[None]:
        """Let the file import its neighbours, and say where any error was raised."""
        try:
            with _fresh_imports(self.file):
                yield
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            code = getattr(self.passed, "__code__", None)
            own = [f for f in frames if f.filename == str(self.file or (code and code.co_filename))]
            where = f" in line {own[-1].lineno}" if own else ""
            raise kind(f"{self} raised {type(error).__name__}{where}: {error}") from error


def source_digest(file: Path) -> str:
    contents = sorted(hashlib.sha256(each.read_bytes()).digest() for each in files_behind(file))
    return hashlib.sha256(file.read_bytes() + b"".join(contents)).hexdigest()[:32]


@contextmanager
def _fresh_imports(file: Path | None) -> Iterator[None]:
    """Import the user's own modules from their source, whatever this process has of them."""
    if file is None:
        yield
        return
    packages = packages_behind(file)

    def take_own() -> dict[str, Any]:
        own = [name for name in sys.modules.copy() if name.partition(".")[0] in packages]
        return {name: sys.modules.pop(name) for name in own}

    earlier, settings = take_own(), (sys.path, sys.dont_write_bytecode)
    # Bytecode is checked only by the source's size and time in seconds, and so can miss an edit.
    sys.path, sys.dont_write_bytecode = [str(file.parent), *sys.path], True
    try:
        yield
    finally:
        sys.path, sys.dont_write_bytecode = settings
        take_own()
        sys.modules.update(earlier)
