"""The local servers: the ports that `recolab up` last used, and the wait for them to start."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from recolab.files import read_json, write_json

HOST = "127.0.0.1"
START_SECONDS, POLL_SECONDS = 180, 0.3
RECORD = Path(".prefect", "ports.json")

# urllib3 warns of each retry, but a server that is starting is expected to refuse connections.
logging.getLogger("urllib3.connectionpool").addFilter(lambda r: "HealthPoll" not in str(r.args))


@dataclass(frozen=True)
class Ports:
    prefect: int = 4200
    mlflow: int = 5000

    @classmethod
    def last_used(cls) -> Self:
        try:
            return cls(**read_json(project_folder() / RECORD))
        except (OSError, ValueError, TypeError):  # the next `recolab up` writes it again
            return cls()

    def save(self) -> None:
        write_json(project_folder() / RECORD, asdict(self))


def project_folder() -> Path:
    # `dvc exp run --temp` works in a copy that it deletes; DVC_ROOT is the real project.
    return Path(os.environ.get("DVC_ROOT") or Path.cwd()).resolve()


def becomes_healthy(port: int, path: str, check_alive: Callable[[], object] = lambda: None) -> bool:
    """Wait for a local server, and return whether it answers `path` with status 200 in time.

    `check_alive` is called after each refused connection, and raises if the server has died.
    """
    import urllib3  # it ignores proxies, which could not reach this machine's loopback

    class HealthPoll(urllib3.Retry):
        def sleep(self, response: object = None) -> None:
            check_alive()
            time.sleep(POLL_SECONDS)

    # Once the server listens, the request waits for its answer, and fails at once if it dies.
    poll = HealthPoll(int(START_SECONDS / POLL_SECONDS), read=0)
    with urllib3.HTTPConnectionPool(HOST, port, timeout=START_SECONDS, retries=poll) as pool:
        try:
            return pool.request("GET", path).status == 200
        except urllib3.exceptions.HTTPError:
            return False
