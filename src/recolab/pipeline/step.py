"""One piece of a comparison's work, and the key under which its result can be reused."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from recolab.files import new_folder
from recolab.pipeline.code_hash import code_hash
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

    @cached_property
    def key(self) -> str:
        code = code_hash(self.function.__module__, *self.more_code)
        recipe = json.dumps([self.name, self.arguments, code], default=_identity, sort_keys=True)
        return hashlib.sha256(recipe.encode()).hexdigest()[:32]

    @property
    def folder(self) -> Path:
        return self.place(self)

    def run(self) -> None:
        given = {name: _placed(value) for name, value in self.arguments.items()}
        with new_folder(self.folder) as draft:
            self.function(draft, **given)

    def run_unless_done(self) -> None:
        """Only for a folder that is named by its key."""
        if not self.folder.is_dir():
            self.run()


def _placed(argument: Any) -> Any:
    if isinstance(argument, list):
        return list(map(_placed, argument))
    return argument.folder if isinstance(argument, Step) else argument


def _identity(argument: Step | Source | BaseModel | date) -> Any:
    if isinstance(argument, date):  # YAML makes one of a bound in a user's expectation
        return argument.isoformat()
    if isinstance(argument, Step):
        return argument.key
    if isinstance(argument, Source):
        return [argument.name, argument.digest]
    return argument.model_dump(mode="json")
