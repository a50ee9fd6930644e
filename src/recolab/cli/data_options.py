"""The data options as flags, made from their one definition."""

import inspect
from collections.abc import Callable
from typing import Annotated

import typer

from recolab.data.options import DataOptions


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `**data_options` with a flag for each option."""
    *own, _ = inspect.signature(command).parameters.values()
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[field.annotation, typer.Option(help=field.description)],
        )
        for name, field in DataOptions.model_fields.items()
    ]
    command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
    return command
