"""The base class of every config that a user writes, and its error messages."""

import reprlib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, WithJsonSchema

from recolab.errors import InputError
from recolab.redaction import is_url, redact_url

# Lets a single name stand for a list of one.
ONE_OR_MANY = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)


def _location(given: Any) -> Any:
    text = str(given) if isinstance(given, PurePath) else given
    return redact_url(text) if is_url(text) else text


# A path or a URL. A URL's credentials are masked at once, so no config can pass them on.
Location = Annotated[str, BeforeValidator(_location)]


class Schema(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def check(cls, values: Mapping[str, Any], subject: str) -> Self:
        """Build the settings of `subject`, or say in plain words what is wrong with them."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = (cls._describe(problem) for problem in error.errors())
            raise InputError("\n".join(f"{subject}: {text}" for text in problems)) from None

    @classmethod
    def _describe(cls, problem: Mapping[str, Any]) -> str:
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        if problem["type"] != "extra_forbidden":
            return f"{key} is {reprlib.repr(problem['input'])}. {problem['msg']}."
        if len(problem["loc"]) > 1:
            return f"there is no setting {key!r}."
        return f"there is no setting {key!r}. {suggest(key, list(cls.model_fields))}"


def offering(names: Iterable[str]) -> WithJsonSchema:
    """Make a UI form offer these names. The field's validator still has to check the value."""
    return WithJsonSchema({"type": "string", "enum": list(names)})


def suggest(word: str, choices: list[str]) -> str:
    """Return a sentence that suggests the closest choice to an unknown name, or lists them all."""
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices) or '(none)'}."
