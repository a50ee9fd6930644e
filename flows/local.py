"""Run a flow in this process, as the commands and `recolab.compare` do."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from prefect.client.orchestration import get_client
from prefect.context import get_settings_context
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from recolab.environment import bypass_proxies_on_loopback
from recolab.errors import InputError, RecolabError
from recolab.pipeline.config import Experiment
from recolab.pipeline.inspection import dry_run
from recolab.pipeline.result import ModelsFailedError, Result
from recolab.pipeline.workers import worker_pool
from recolab.pipeline.workspace import exclusive
from recolab.redaction import redact_url
from recolab.terminal import printable

from . import progress
from .project import needs_login, other_project, read_deployment
from .temporary import temporary_server


@contextmanager
def locally() -> Iterator[None]:
    with exclusive(), _reporting_to(_server()):
        yield


def compare_locally(experiment: Experiment) -> Result:
    """Three things start at once: Prefect's server, the checks of the data, and the imports."""
    with exclusive(), worker_pool() as pool:
        check: Callable[[], object] = partial(dry_run, experiment)
        if worker := None if experiment.functions else next(iter(pool.workers), None):
            worker.start(check, threads=1)
            check = worker.finish
        url, is_starting = _server(), not temporary_server.api_url
        from recolab.tracking.store import Store

        from .compare import compare

        if url is None and is_starting:
            try:
                check()  # bad data is reported without waiting for the server
            except BaseException:
                temporary_server.stop()
                raise
            Store()  # a first run has its database to create
        elif worker:
            with suppress(RecolabError):  # the flow meets it again, and records it
                check()
        with _reporting_to(url):
            try:
                result: Result = compare(**dict(experiment))
            except ModelsFailedError as error:
                result = error.result
    return result


def _server() -> str | None:
    """Return the configured server's address. If there is none, start a temporary server."""
    bypass_proxies_on_loopback()  # a program may have set a proxy since it imported recolab
    if (url := _configured_server()) is None:
        temporary_server.start()
    return url


@contextmanager
def _reporting_to(url: str | None) -> Iterator[None]:
    with _announcements_only(), temporary_settings({"api.url": url or _temporary_server()}):
        yield


def _configured_server() -> str | None:
    """Return the server in Prefect's settings, unless it is down or is another project's."""
    if not (url := get_current_settings().api.url):
        return None
    shown, is_demanded = redact_url(url), bool(os.environ.get("PREFECT_API_URL"))
    with get_client(sync_client=True) as client:
        problem = client.api_healthcheck()
    if problem and not needs_login(problem):
        if is_demanded:
            raise InputError(
                f"PREFECT_API_URL is {shown}, where no Prefect server answers. "
                "Start one with `recolab up`, or unset it."
            )
        return None
    profile = get_settings_context().profile
    if not is_demanded and profile.settings.get(PREFECT_API_URL) == url:
        _say(f"The Prefect profile {profile.name!r} names the server at {shown}.")
    if (folder := other_project()) and not is_demanded:
        _say(f"The Prefect server at {shown} belongs to the project in {folder}.")
        return None
    return url


def _temporary_server() -> str:
    if not temporary_server.api_url:
        _say("Starting a temporary Prefect server...")
    url = temporary_server.provide()
    with temporary_settings({"api.url": url}):
        read_deployment("compare")  # this explains the error if the server needs a login
    return url


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def _announcements_only() -> Iterator[None]:
    """Keep Prefect's state changes and tracebacks off the terminal; its server has them all."""

    def show(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING and not record.name.startswith(
            ("prefect", "urllib3")
        )

    consoles = progress.consoles()
    for console in consoles:
        console.addFilter(show)
    try:
        yield
    finally:
        for console in consoles:
            console.removeFilter(show)
