"""Listen on a port, and answer from this process or from several workers."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numba
import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from recolab.errors import InputError
from recolab.redaction import redact_logs
from recolab.serving.app import create_app
from recolab.serving.current import Current
from recolab.serving.slates import Exploring
from recolab.terminal import printable

THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
SILENT_SECONDS = 120  # after which a worker is replaced; importing TensorFlow keeps one silent
# The longest that a model's Python code keeps the event loop waiting. By default it is 5 ms.
SWITCH_SECONDS = 0.001


@dataclass(frozen=True)
class Service:
    """What to serve, in a form that can be sent to a worker."""

    model: str
    exploring: Exploring | None
    refresh: float
    queue: int

    def app(self, current: Current) -> FastAPI:
        gc.freeze()  # or a full collection would stall a request for a tenth of a second
        sys.setswitchinterval(SWITCH_SECONDS)
        return create_app(current, self.refresh, self.queue)


@dataclass(frozen=True)
class _WorkerApp:
    service: Service
    shared: Path

    def __call__(self) -> FastAPI:
        redact_logs()
        Thread(target=_end_with_the_parent, daemon=True).start()
        return self.service.app(Current(self.service.model, self.service.exploring, self.shared))


def run_server(service: Service, host: str, port: int, workers: int) -> None:
    if workers == 1:
        current = Current(service.model, service.exploring)
        listener = _listen(current, host, port)
        config = uvicorn.Config(service.app(current), loop="asyncio", access_log=False)
        uvicorn.Server(config).run([listener])
        return
    with TemporaryDirectory() as shared:
        # It is loaded here once, so that a bad model is one clear error.
        listener = _listen(Current(service.model, service.exploring, Path(shared)), host, port)
        gc.collect()
        threads = max(numba.get_num_threads() // workers, 1)
        os.environ.update({name: os.environ.get(name, str(threads)) for name in THREAD_VARIABLES})
        config = uvicorn.Config(
            _WorkerApp(service, Path(shared)),
            factory=True,
            workers=workers,
            loop="asyncio",
            access_log=False,
            timeout_worker_healthcheck=SILENT_SECONDS,
        )
        Multiprocess(config, sockets=[listener]).run()


def _listen(current: Current, host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Pass --port.") from None
    # A reply is written in two parts, and the second would wait 40 ms for the first's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    trained = current.answers.trained
    lines = [f"Note: {note}" for note in trained.notes]
    if exploring := current.exploring:
        lines.append(f"Slates are chosen by {exploring.rule}, and logged to {exploring.path}.")
    serving = f"Serving {current.answers.source} ({trained.name}, for {trained.task})."
    lines.append(f"{serving} Try it at http://{host}:{port}/docs")
    print(printable("\n".join(lines)), file=sys.stderr, flush=True)
    return listener


def _end_with_the_parent() -> None:
    """Stop when the server does, even if it is killed by SIGKILL."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)
