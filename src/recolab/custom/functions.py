"""A user's function: how a config names it, when its results may be reused, and how it is called.

A config names a function as FILE.py:NAME. One that Python passes as an object may depend on
variables that no file shows, so it gets a new name each time, and is never answered from the cache.
"""

import inspect
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from recolab.custom.sources import Script
from recolab.errors import InputError, RecolabError
from recolab.schema import suggest

REFERENCE = r"^(.+\.py|<python [0-9a-f]+>):(\w+)$"
BY_NAME = ("history", "items", "user_table", "candidates")  # given only to a parameter of that name
LENGTHS = ("k", "n", "top_k", "top_n")  # the usual names of a list's length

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
    offered: Mapping[str, Any] = field(default_factory=dict)  # for the parameters of these names

    @classmethod
    def of(cls, reference: str) -> Self:
        """Find a function. This runs its file, which may say where the rest of its code is."""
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
        with _explained(f"{file.name}:{name}", str(file), InputError):
            script = Script(file)
        if not callable(getattr(script.module, name, None)):
            own = [key for key, value in vars(script.module).items() if inspect.isfunction(value)]
            raise InputError(f"{file.name} has no function {name!r}. {suggest(name, own)}")
        vars(function := cls(name, script.digest, file))["script"] = script
        return function

    def __str__(self) -> str:
        return f"{self.file.name}:{self.name}" if self.file else self.name

    def __getstate__(self) -> dict[str, Any]:
        """A Dask worker runs the file for itself."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def offering(self, **offered: Any) -> Self:
        """Return a copy that runs its file anew, so that it remembers nothing of other rows."""
        return replace(self, offered=offered)

    @cached_property
    def script(self) -> Script:
        assert self.file
        with _explained(str(self), str(self.file), FunctionError):
            script = Script(self.file) if self.file.is_file() else None
        if script is None or script.digest != self.digest:
            raise FunctionError(
                f"{self.file} has changed since the run began, or a Dask worker lacks it. "
                "Run again, with the same file at this path on every machine."
            )
        return script

    @property
    def target(self) -> Callable[..., Any]:
        return getattr(self.script.module, self.name) if self.file else self.passed  # type: ignore[return-value]

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.target).parameters

    @property
    def required(self) -> list[str]:
        """The parameters that it must be given by position."""
        positional = (p for p in self.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD)
        return [p.name for p in positional if p.default is p.empty and p.name not in BY_NAME]

    def __call__(self, *arguments: Any) -> Any:
        offered = {name: copy(v) for name, v in self.offered.items() if name in self.parameters}
        code = getattr(target := self.target, "__code__", None)
        with (
            _explained(str(self), str(self.file or (code and code.co_filename)), FunctionError),
            self.script.importable() if self.file else nullcontext(),
        ):
            return target(*arguments, **offered)


@contextmanager
def _explained(subject: str, file: str, kind: type[RecolabError]) -> Iterator[None]:
    """Replace any error by one that names the function, and the line of its file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        where = f" in line {own[-1].lineno}" if own else ""
        raise kind(f"{subject} raised {type(error).__name__}{where}: {error}") from error
