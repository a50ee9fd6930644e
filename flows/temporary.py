"""The Prefect server that a run starts for itself when no other is up."""

import atexit
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module

from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings

from recolab.errors import RecolabError
from recolab.ports import HOST, START_SECONDS, becomes_healthy

from .project import database_variables

NOT_STARTED = (
    "Prefect's temporary server did not start. If its database is damaged, delete the folder "
    ".prefect, which holds only the history of this project's flow runs."
)
SETTINGS = {
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",  # it logs harmless tracebacks as it stops
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",  # it takes seconds, only for the UI
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # or `up` would skip that too
}


class TemporaryServer:
    """A Prefect server that runs until this process ends or moves to another project."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None
        self.database: dict[str, str] = {}
        self.api_url = ""

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def provide(self, modules: Sequence[str] = ()) -> str:
        """Return the address of a server on this project's database, and start one if needed.

        Starting takes seconds, so this process imports `modules` while it waits.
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
            start_new_session=True,  # it must outlive a Ctrl-C to record that the run ended
        )
        assert self.process.stdout
        for module in modules:
            import_module(module)
        port = self.process.stdout.readline().strip()  # it is empty if the server has died
        if not (port.isdecimal() and becomes_healthy(int(port), "/api/health", self._check_alive)):
            self.stop()
            raise RecolabError(NOT_STARTED)
        self.api_url = f"http://{HOST}:{port}/api"

    def _check_alive(self) -> None:
        if not self.is_running:
            raise RecolabError(NOT_STARTED)


temporary_server = TemporaryServer()
atexit.register(temporary_server.stop)
logging.getLogger("EventsWorker").addFilter(
    lambda record: not record.getMessage().startswith("Still processing")
)
