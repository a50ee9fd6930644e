"""Running a flow in this process, as the commands and `recolab.compare` do."""

import atexit
import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

from prefect.client.orchestration import get_client
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.settings import get_current_settings, temporary_settings

from recolab.errors import InputError, RecolabError
from recolab.pipeline.config import Experiment
from recolab.pipeline.result import ModelsFailedError, Result
from recolab.pipeline.workspace import exclusive

from .compare import compare


@contextmanager
def locally(already_said: Sequence[str] = ()) -> Iterator[None]:
    with exclusive(), _announcements_only(already_said), temporary_settings(_server_settings()):
        yield


def compare_locally(experiment: Experiment, already_said: list[str]) -> Result:
    with locally(already_said):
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
    return {"api.url": _temporary_server()}  # by its address, so that Dask's workers use it too


@cache
def _temporary_server() -> str:
    """It lives as long as this process, however that ends."""
    from prefect.server.api.server import SubprocessASGIServer

    # It would have the last word as the process ends, and logs harmless tracebacks as it stops.
    for name in ("prefect", "EventsWorker"):
        logging.getLogger(name).addFilter(_is_not_about_stopping)
    server = SubprocessASGIServer()
    # In a session of its own, it outlives a Ctrl-C, and can hear that the run has ended.
    apart = patch("subprocess.Popen", partial(subprocess.Popen, start_new_session=True))
    with apart, temporary_settings({"api.url": None, "server.logging_level": "CRITICAL"}):
        try:
            server.start()
        except RuntimeError as error:
            raise RecolabError(f"Prefect's temporary server did not start: {error}") from None
    lifeline = [sys.executable, "-P", str(Path(__file__).with_name("lifeline.py"))]
    pid = cast("subprocess.Popen[bytes]", server.server_process).pid
    watcher = subprocess.Popen([*lifeline, str(pid)], stdin=subprocess.PIPE, start_new_session=True)
    atexit.register(_stop, server, watcher)
    return server.api_url


def _stop(server: Any, watcher: subprocess.Popen[bytes]) -> None:
    server.stop()
    watcher.communicate()


def _is_not_about_stopping(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith(("Stopping temporary server", "Still processing"))


@contextmanager
def _announcements_only(already_said: Sequence[str]) -> Iterator[None]:
    """Keep Prefect's state changes and tracebacks off the terminal; its server has them all."""

    def show(record: logging.LogRecord) -> bool:
        if getattr(record, "announcement", False) and record.getMessage() not in already_said:
            print(record.getMessage(), file=sys.stderr)
        return record.levelno >= logging.WARNING and not record.name.startswith(
            ("prefect", "urllib3")
        )

    consoles = [h for h in logging.getLogger().handlers if isinstance(h, PrefectConsoleHandler)]
    for console in consoles:
        console.addFilter(show)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(show)
