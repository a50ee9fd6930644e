"""What `run`, `inspect` and `init` share: the data options as flags, and the config they fill."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from recolab.data.options import DataOptions
from recolab.errors import InputError
from recolab.vocabulary import Task

if TYPE_CHECKING:
    from recolab.pipeline.config import Experiment

Data = Annotated[
    list[str] | None,
    Argument(
        metavar="[DATA]",
        help="A file, a folder, a quoted pattern of parts, or a name such as ml-100k or demo.",
    ),
]
Config = Annotated[Path | None, Option(help="A params.yaml, which flags override.")]
TaskOption = Annotated[Task | None, Option(help="By default, those that suit the data.")]
Test = Annotated[Path | None, Option(help="A file of test rows.")]
AllowSeen = Annotated[
    bool | None, Option(help="Whether a list may hold items that the user already has; no.")
]


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `**data_options` with a flag for each option."""
    *own, _ = inspect.signature(command).parameters.values()
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[field.annotation | None, Option(help=field.description)],  # type: ignore[operator]
        )
        for name, field in DataOptions.model_fields.items()
    ]
    command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
    return command


def experiment_of(
    data: list[str] | None, config: Path | None, data_options: dict[str, Any], **flags: Any
) -> "Experiment":
    """The config file, if there is one, under the flags that were given."""
    from recolab.pipeline.config import Experiment, merged, read_params

    if data and len(data) > 1:
        raise InputError(
            f"DATA is one file, folder or pattern, and {len(data)} were given ({data[0]}, "
            f"{data[1]}). Put quotes around a pattern, as in 'parts/*.csv'."
        )
    values = read_params(config) if config else {}
    if data and data[0] != values.get("dataset"):
        values.pop("name", None)  # it is that of other data
    flags |= {"dataset": data and data[0], "data": _given(data_options)}
    return Experiment.check(merged(values, _given(flags)), str(config or "options"))


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
