"""The flags that several commands share, and the config that they fill."""

import inspect
import re
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from typer import Argument, Option

from recolab.data.options import DataOptions
from recolab.errors import InputError
from recolab.redaction import redact_url
from recolab.types import Scenario, Task

if TYPE_CHECKING:
    from recolab.pipeline.config import Experiment

Data = Annotated[
    list[str] | None,
    Argument(
        metavar="[DATA]",
        help="A file, a folder, a quoted pattern of parts, a URL, or a name such as ml-100k.",
    ),
]
Config = Annotated[Path | None, Option(help="A params.yaml, which flags override.")]
Models = Annotated[
    str | None,
    Option(help="Comma-separated models, or all. Name a function as mine.py:candidate."),
]
Incumbent = Annotated[
    str | None,
    Option(help="What you run today: a function (mine.py:incumbent), or a table of lists."),
]
Metric = Annotated[
    str | None, Option(help="The metric for early stopping and model choice, or mine.py:margin.")
]
TaskOption = Annotated[Task | None, Option(help="The task (default: all that suit the data).")]
Test = Annotated[str | None, Option(help="A file of test rows.")]
AllowSeen = Annotated[
    bool | None,
    Option(help="Let lists hold items that the user has (default: where people buy them again)."),
]
ScenarioOption = Annotated[
    Scenario | None, Option(help="Where the lists are shown (default: for-you, or next-item).")
]
Model = Annotated[str, Argument(help="A saved model's folder, or a URI: models:/NAME@champion.")]
Length = Annotated[int, Option("--k", "-k", help="The length of the list.")]
Filter = Annotated[
    list[str] | None, Option(help="List only items such as in_stock=1. It may be repeated.")
]
MaxPer = Annotated[
    list[str] | None, Option(help="The most items of one kind in a list, as in brand=2.")
]
Exclude = Annotated[
    list[str] | None, Option(help="Never list these item ids, as in a,b,c. It may be repeated.")
]
Explain = Annotated[bool, Option("--explain", help="Say why each item is listed.")]
Catalogue = Annotated[
    Path | None, Option("--items", help="The items' table as it is now, for the rules and titles.")
]
Keep = Annotated[
    int | None,
    Option(min=1, help="Remove all but this many versions, sparing aliases and the rollback."),
]
Settings = Annotated[
    list[str] | None, Option("--set", help="A hyperparameter, as in mf.n_factors=64.")
]
Dask = Annotated[str | None, Option(help="Work on Dask: local, or a scheduler's address.")]
Storage = Annotated[
    str | None, Option(help="A URL that Dask's workers can all reach, as in s3://bucket/recolab.")
]
Explore = Annotated[
    str | None, Option(help="The rule: greedy, epsilon-greedy, softmax or thompson-bpmf.")
]
Epsilon = Annotated[float | None, Option(help="Epsilon-greedy's random share (default: 0.1).")]
Temperature = Annotated[
    float | None, Option(help="For softmax: higher explores more (default: 0.3).")
]
Pool = Annotated[int | None, Option(help="Explore only among this many top-scored items.")]


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `**data_options` with a flag for each option."""
    *own, _ = inspect.signature(command).parameters.values()
    kinds = get_type_hints(DataOptions)
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kinds[name] | None, Option(help=field.description)],
        )
        for name, field in DataOptions.model_fields.items()
    ]
    command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
    return command


def experiment_of(
    data: list[str] | None, config: Path | None, data_options: dict[str, Any], **flags: Any
) -> "Experiment":
    """Build the config from the config file, if any, and the flags, which override it."""
    from recolab.pipeline.config import Experiment, merged, read_params

    if data and len(data) > 1:
        raise InputError(
            f"DATA is one file, folder or pattern, and {len(data)} were given ({data[0]}, "
            f"{data[1]}). Put quotes around a pattern, as in 'parts/*.csv'."
        )
    for name, parse in (("models", model_names), ("settings", model_settings)):
        if name in flags:
            flags[name] = parse(flags[name])
    values = read_params(config) if config else {}
    if data and redact_url(data[0]) != redact_url(str(values.get("dataset"))):
        values.pop("name", None)  # it is that of other data
    flags |= {"dataset": data and data[0], "data": given(data_options)}
    return Experiment.check(merged(values, given(flags)), str(config or "options"))


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def model_names(text: str | None) -> list[str] | None:
    """Split a list at its commas. Models' names are lowercased, but functions' are not."""
    if text is None:
        return None
    return [n if "." in n else n.lower() for n in map(str.strip, text.split(",")) if n]


def id_list(entries: list[str] | None) -> list[str]:
    return [name.strip() for entry in entries or () for name in entry.split(",") if name.strip()]


def assignments(entries: list[str] | None, flag: str) -> dict[str, str]:
    """Parse `a=1,b=x,y` as {"a": "1", "b": "x,y"}."""
    values = {}
    for entry in entries or ():
        for text in re.split(r",(?=[^,=]+=)", entry):
            name, equals, value = map(str.strip, text.partition("="))
            if not (name and equals):
                raise InputError(f"{flag} {entry}: write it as NAME=VALUE.")
            values[name] = value
    return values


def model_settings(entries: list[str] | None) -> dict[str, Any]:
    from recolab.pipeline.config import merged

    return reduce(merged, map(_setting, entries or []), dict[str, Any]())


def _setting(assignment: str) -> dict[str, Any]:
    """Parse `mf.n_factors=64` as {"mf": {"n_factors": 64}}."""
    from recolab.yaml_text import parse_yaml

    path, _, text = assignment.partition("=")
    problem = InputError(
        f"--set {assignment}: write it as in mf.n_factors=64 or neumf.layers=64,32."
    )
    if "." not in path or not text:
        raise problem
    try:
        value = parse_yaml(f"[{text}]" if "," in text and "[" not in text else text, "--set")
    except InputError:
        raise problem from None
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return dict(value)
