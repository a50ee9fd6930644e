"""The Prefect server that a run starts for itself when no other is up."""

import atexit
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module

import httpx
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings

from recolab.errors import RecolabError

from .project import database_variables

START_SECONDS = 180
SETTINGS = {
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",  # it logs harmless tracebacks as it stops
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",  # seconds, for a page of the UI
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # or `up` would skip it too
}


class TemporaryServer:
    """It lives until this process ends, however that happens, or moves to another project."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None
        self.database: dict[str, str] = {}
        self.api_url = ""

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def provide(self, modules: Sequence[str] = ()) -> str:
        """Return the address of a server on this project's database, starting one if need be.

        A start takes seconds, in which this process imports the modules.
        """
        database = database_variables()
        if not self.is_running or database != self.database:
            self.stop()
            self.database = database
            self._start(modules)
        return self.api_url

    def stop(self) -> None:
        if process := self.process:
            self.process = None
            if process.poll() is None:  # task runs and logs are sent in the background
                EventsWorker.drain_all(timeout=START_SECONDS)
                APILogWorker.drain_all(timeout=START_SECONDS)
            process.terminate()  # a forked child of this process may be holding its input open
            process.communicate()

    def _start(self, modules: Sequence[str]) -> None:
        settings = get_current_settings().to_environment_variables(exclude_unset=True)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "recolab.flows.server"],
            env=os.environ | settings | SETTINGS | self.database,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # it outlives a Ctrl-C, so as to hear that the run has ended
        )
        assert self.process.stdout
        for module in modules:
            import_module(module)
        try:
            self.api_url = f"http://127.0.0.1:{int(self.process.stdout.readline())}/api"
            # It listens already, so this request waits until the server is ready.
            httpx.get(f"{self.api_url}/health", timeout=START_SECONDS).raise_for_status()
        except (ValueError, httpx.HTTPError):
            self.stop()
            raise RecolabError(
                "Prefect's temporary server did not start. If its database is damaged, delete the "
                "folder .prefect, which holds only the history of this project's flow runs."
            ) from None


temporary_server = TemporaryServer()
atexit.register(temporary_server.stop)
logging.getLogger("EventsWorker").addFilter(
    lambda record: not record.getMessage().startswith("Still processing")
)
