"""A flow's parameters, from the config that it fills."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from recolab.schema import Schema

R = TypeVar("R")


def takes_keys_of(config: type[Schema]) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Give a flow one flat parameter for each key of the config, with its type and default."""
    keys = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=field.rebuild_annotation(),
        )
        for name, field in config.model_fields.items()
    ]

    def with_keys(function: Callable[..., R]) -> Callable[..., R]:
        function.__signature__ = inspect.Signature(keys)  # type: ignore[attr-defined]
        function.__annotations__ = {key.name: key.annotation for key in keys}
        return function

    return with_keys
