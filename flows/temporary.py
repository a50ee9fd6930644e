"""The Prefect server that a run starts for itself when no other is up."""

import atexit
import logging
import os
import subprocess
import sys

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
HEALTH = "/api/health"
# Without collections during its imports, the server is up in two thirds of the time.
COMMAND = "import gc; gc.set_threshold(50_000); from recolab.flows.server import main; main()"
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

    def start(self) -> None:
        """Start a server on this project's database, unless one runs. It takes seconds to be up."""
        database = database_variables()
        if self.is_running and database == self.database:
            return
        self.stop()
        settings = get_current_settings().to_environment_variables(exclude_unset=True)
        self.database = database
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", COMMAND],
            env=os.environ | settings | SETTINGS | database,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # it must outlive a Ctrl-C to record that the run ended
        )

    def provide(self) -> str:
        """Start a server if needed, wait until it is up, and return its address."""
        if self.api_url or self.process is None:  # one that died while starting is not tried again
            self.start()
        if not self.api_url:
            assert self.process
            assert self.process.stdout
            port = self.process.stdout.readline().strip()  # it is empty if the server has died
            if not (port.isdecimal() and becomes_healthy(int(port), HEALTH, self._check_alive)):
                self.stop()
                raise RecolabError(NOT_STARTED)
            self.api_url = f"http://{HOST}:{port}/api"
        return self.api_url

    def stop(self) -> None:
        if process := self.process:
            if self.api_url and process.poll() is None:  # these are sent in the background
                EventsWorker.drain_all(timeout=START_SECONDS)
                APILogWorker.drain_all(timeout=START_SECONDS)
            self.process, self.api_url = None, ""
            process.terminate()  # a forked child of this process may be holding its input open
            process.communicate()

    def _check_alive(self) -> None:
        if not self.is_running:
            raise RecolabError(NOT_STARTED)


temporary_server = TemporaryServer()
atexit.register(temporary_server.stop)
logging.getLogger("EventsWorker").addFilter(
    lambda record: not record.getMessage().startswith("Still processing")
)
