"""One piece of a comparison's work, and the key under which its result can be reused."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from recolab.custom.functions import Function
from recolab.metrics.registry import Metric
from recolab.pipeline.hashing import (
    CHECKSUMS,
    checksummed_folder,
    code_hash,
    digest,
    digest_of,
    is_intact,
)
from recolab.pipeline.steps.download import Source


@dataclass(frozen=True, eq=False)
class Step:
    """`function(out, **arguments)` fills a folder. A Step among the arguments means its folder.

    The key covers all that the function is given, and all the code that it imports.
    """

    name: str  # such as "ranking/caser/train"
    function: Callable[..., None]
    arguments: dict[str, Any]
    place: Callable[["Step"], Path]
    more_code: tuple[str, ...] = ()  # modules that the function finds by name
    part: str = ""  # such as "fold-2", where one name has several steps
    output_folder: str = ""  # the only subfolder that later steps read, if there is one

    def __str__(self) -> str:
        return " ".join(filter(None, [self.verb, self.subject, self.part]))

    @property
    def verb(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def subject(self) -> str:
        return self.name.rpartition("/")[0]

    @cached_property
    def key(self) -> str:
        return digest(self.name, self.arguments, code_hash(*self.modules), default=_identity)

    @cached_property
    def result_key(self) -> str:
        """The hash that stands for this step in later steps' keys.

        With `output_folder`, it is the hash of that subfolder, and is known once the step is done.
        Later steps are then reused whenever the subfolder is the same, however it was made.
        """
        return digest_of(self.folder, self.output_folder) if self.output_folder else self.key

    @property
    def modules(self) -> tuple[str, ...]:
        return self.function.__module__, *self.more_code

    @property
    def sources(self) -> list[Source]:
        return [value for value in self.arguments.values() if isinstance(value, Source)]

    @property
    def inputs(self) -> list["Step"]:
        """The steps that this one needs. Prefect's edges and Dask's order are read from here."""
        given = (value if isinstance(value, list) else [value] for value in self.arguments.values())
        return [value for values in given for value in values if isinstance(value, Step)]

    @property
    def folder(self) -> Path:
        return self.place(self)

    @property
    def is_done(self) -> bool:
        """Whether the step's folder exists and is intact. Asking marks it as recently used."""
        if intact := is_intact(self.folder):
            (self.folder / CHECKSUMS).touch()
        return intact

    def given(self, stand_in: Callable[["Step"], Any]) -> dict[str, Any]:
        """Return the arguments, with each step replaced by `stand_in(step)`."""
        return {name: swapped(value, Step, stand_in) for name, value in self.arguments.items()}

    @property
    def runs_users_code(self) -> bool:
        """Whether it calls a function or a plug-in, which may need this process's state."""
        given = (getattr(value, "function", value) for value in self.arguments.values())
        is_plugged_in = any(module.partition(".")[0] != "recolab" for module in self.modules)
        return is_plugged_in or any(isinstance(value, Function) for value in given)

    def call(self) -> Callable[[], None]:
        """Return the step as a call that can be sent to another process."""
        return partial(_fill, self.folder, self.function, self.given(lambda step: step.folder))

    def run(self) -> None:
        self.call()()

    def run_unless_done(self) -> None:
        """Run the step unless it is cached. Its folder must be named by its key."""
        if not self.is_done:
            self.run()


def _fill(folder: Path, function: Callable[..., None], arguments: dict[str, Any]) -> None:
    with checksummed_folder(folder) as draft:
        function(draft, **arguments)


def swapped(argument: Any, kind: type, swap: Callable[[Any], Any]) -> Any:
    if isinstance(argument, list):
        return [swapped(member, kind, swap) for member in argument]
    return swap(argument) if isinstance(argument, kind) else argument


def _identity(argument: Step | Source | Function | Metric | BaseModel | date) -> Any:
    if isinstance(argument, date):  # YAML makes one of a bound in a user's expectation
        return argument.isoformat()
    if isinstance(argument, Step):
        return argument.result_key
    if isinstance(argument, Metric):
        return vars(argument)
    if isinstance(argument, Source | Function):
        return [argument.name, argument.digest]
    return argument.model_dump(mode="json")
