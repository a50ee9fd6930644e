"""Running the flow in this process, as `recolab run` and `recolab.compare` do."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect.client.orchestration import get_client
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.settings import get_current_settings, temporary_settings

from recolab.errors import InputError
from recolab.pipeline.config import Experiment
from recolab.pipeline.result import ModelsFailedError, Result

from .compare import compare


def run_locally(experiment: Experiment, already_said: list[str]) -> Result:
    with _announcements_only(already_said), temporary_settings(_server_settings()):
        try:
            result: Result = compare(**dict(experiment))
        except ModelsFailedError as error:
            result = error.result
    return result


def _server_settings() -> dict[Any, Any]:
    """Use the configured Prefect server if it is up, and otherwise a temporary one."""
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if client.api_healthcheck() is None:
                return {}
        if os.environ.get("PREFECT_API_URL"):
            raise InputError(
                f"PREFECT_API_URL is {url}, where no Prefect server answers. "
                "Start one with `recolab up`, or unset it."
            )
    print("Starting a temporary Prefect server...", file=sys.stderr)
    # The server outlives this call, and would have the last word as the process ends.
    logging.getLogger("prefect").addFilter(_is_not_about_stopping)
    return {
        "api.url": None,
        "server.ephemeral.enabled": True,
        "server.logging_level": "CRITICAL",  # it logs harmless tracebacks as it stops
    }


def _is_not_about_stopping(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Stopping temporary server")


@contextmanager
def _announcements_only(already_said: list[str]) -> Iterator[None]:
    """Keep Prefect's state changes and tracebacks off the terminal; its server has them all."""

    def show(record: logging.LogRecord) -> bool:
        if getattr(record, "announcement", False) and record.getMessage() not in already_said:
            print(record.getMessage(), file=sys.stderr)
        return record.levelno >= logging.WARNING and not record.name.startswith("prefect")

    consoles = [h for h in logging.getLogger().handlers if isinstance(h, PrefectConsoleHandler)]
    for console in consoles:
        console.addFilter(show)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(show)
