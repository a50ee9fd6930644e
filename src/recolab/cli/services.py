"""Run child processes as a group: all stop when one of them stops, or on a signal."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from recolab.errors import InputError, RecolabError
from recolab.ports import HOST, START_SECONDS

STOP_SECONDS = 8


def require_free(port: int, option: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot use port {port}: {os.strerror(error.errno or 0)}. "
            f"Stop what is there, or pass {option}."
        ) from None


class Services:
    def __init__(self, environment: dict[str, str], logs: Path) -> None:
        self.environment = os.environ | environment
        self.logs = logs
        self.processes: dict[str, psutil.Popen] = {}

    def __enter__(self) -> Self:
        _on_stop_signals(signal.default_int_handler)
        return self

    def __exit__(self, *_: object) -> None:
        _on_stop_signals(signal.SIG_IGN)  # a second signal must not strand a server
        # Stop in reverse order, so that the deployments can still sign off from the server.
        for process in reversed(self.processes.values()):
            _stop(process)

    def start(self, name: str, *module_and_arguments: str, quiet: bool = True) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        with (self.logs / f"{name}.log").open("wb") as log:
            self.processes[name] = psutil.Popen(
                # -P keeps a folder named mlflow in the working directory off the import path.
                [sys.executable, "-P", "-m", *module_and_arguments],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log if quiet else None,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C comes to us alone, and we stop them in order
            )

    def wait_for(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise RecolabError(f"{name} did not start in time. The logs are in {self.logs}.")
            time.sleep(0.3)

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise RecolabError(f"{name} stopped by itself. The logs are in {self.logs}.")


def _on_stop_signals(handler: Any) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # a closed terminal is a Ctrl-C too
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)


def _stop(process: psutil.Process) -> None:
    try:
        family = [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                end(member)
        _, family = psutil.wait_procs(family, STOP_SECONDS)
