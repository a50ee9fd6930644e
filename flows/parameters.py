"""Declare a flow's parameters, and keep passwords out of the copy that Prefect stores."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext
from pydantic import Field

from recolab.errors import redacting_errors
from recolab.pipeline.config import own_experiment
from recolab.redaction import MASK, redact_logs, redact_url
from recolab.schema import Schema

P = ParamSpec("P")
R = TypeVar("R")


class RedactingFlow(Flow[P, R]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return redacted(super().serialize_parameters(parameters))


def redacting_flow(function: Callable[P, R]) -> Flow[P, R]:
    """Make a flow that works with the real URLs, while Prefect keeps them without passwords."""

    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> R:
        redact_logs()
        _redact_stored_parameters()
        call = inspect.signature(function).bind(*arguments, **keywords)
        for name in ("dask", "storage"):
            if MASK in (url := call.arguments.get(name) or ""):
                call.arguments[name] = _default_behind(url, name)
        with redacting_errors():
            return function(*call.args, **call.kwargs)

    return RedactingFlow(run, name=function.__name__, persist_result=False)


def redacted(parameters: dict[str, Any]) -> dict[str, Any]:
    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return redacted(value)
        return redact_url(value) if isinstance(value, str) and ":/" in value else value

    return {name: masked(value) for name, value in parameters.items()}


def _redact_stored_parameters() -> None:
    """Mask a deployment run's parameters, which Prefect's own command stores as typed."""
    context = FlowRunContext.get()
    run = context and context.flow_run
    if context and run and (masked := redacted(run.parameters)) != run.parameters:
        context.client.update_flow_run(run.id, parameters=masked)


def _default_behind(url: str, name: str) -> str:
    """Read the real URL from params.yaml, since a deployment's defaults are stored masked."""
    real = getattr(own_experiment(), name, None) or url
    return real if redact_url(real) == url else url


def takes_keys_of(config: type[Schema]) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Give a flow one flat parameter for each key of the config, which Prefect's form describes."""
    keys = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=field.default,
            annotation=Annotated[field.rebuild_annotation(), Field(description=field.description)],
        )
        for name, field in config.model_fields.items()
    ]

    def with_keys(function: Callable[..., R]) -> Callable[..., R]:
        function.__signature__ = inspect.Signature(keys)  # type: ignore[attr-defined]
        function.__annotations__ = {key.name: key.annotation for key in keys}
        return function

    return with_keys
