"""Listen on a port, and answer from this process or from several workers."""

import gc
import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numba
import uvicorn

from recolab.errors import InputError
from recolab.redaction import redact_logs
from recolab.serving.app import create_app
from recolab.serving.current import Current
from recolab.serving.metrics import FOLDER_VARIABLE
from recolab.serving.service import Service
from recolab.terminal import printable

THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
RESTART_SECONDS = 1  # the pause before a worker is replaced, in case it can never start
# The longest that a model's Python code keeps the event loop waiting. By default it is 5 ms.
SWITCH_SECONDS = 0.001


def run_server(service: Service, host: str, port: int, workers: int) -> None:
    if workers == 1:
        current, (listener,) = Current(service), _listeners(host, port, 1)
        _announce(current, host, port)
        _answer(current, listener)
        return
    with TemporaryDirectory() as shared:
        current = Current(service, Path(shared))  # here first, so a bad model is one clear error
        listeners = _listeners(host, port, workers)
        _announce(current, host, port)
        del current
        gc.collect()
        threads = max(numba.get_num_threads() // workers, 1)
        os.environ.update({name: os.environ.get(name, str(threads)) for name in THREAD_VARIABLES})
        os.environ[FOLDER_VARIABLE] = shared
        _supervise(partial(_work, service, Path(shared)), listeners)


def _answer(current: Current, listener: socket.socket) -> None:
    gc.freeze()  # or a full collection would stall a request for a tenth of a second
    sys.setswitchinterval(SWITCH_SECONDS)
    config = uvicorn.Config(create_app(current), loop="asyncio", access_log=False)
    uvicorn.Server(config).run([listener])


def _work(service: Service, shared: Path, listener: socket.socket) -> None:
    """Answer as one of several workers."""
    redact_logs()
    Thread(target=_end_with_the_parent, daemon=True).start()
    with suppress(KeyboardInterrupt):
        _answer(Current(service, shared), listener)


def _listeners(host: str, port: int, count: int) -> list[socket.socket]:
    """Return a socket for each worker.

    Linux spreads connections evenly over the sockets of one port. From a socket that they share,
    one worker may accept a whole burst of lasting connections, and leave the others idle.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listen = partial(socket.create_server, (host, port), family=family, backlog=2048)
    try:
        listeners = [listen()] * count  # which fails if another server has the port
        if count > 1 and sys.platform == "linux":
            listeners[0].close()
            listeners = [listen(reuse_port=True) for _ in range(count)]
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Pass --port.") from None
    for listener in listeners:
        # A reply is written in two parts, and the second would wait 40 ms for the first's ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listeners


def _supervise(work: Callable[[socket.socket], None], listeners: list[socket.socket]) -> None:
    """Keep a process at work on each socket, until Ctrl-C or SIGTERM."""
    context = multiprocessing.get_context("spawn")  # neither OpenMP nor TensorFlow survives a fork
    processes = [context.Process(target=work, args=(listener,)) for listener in listeners]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        while True:
            for number, process in enumerate(processes):
                if process.exitcode is not None:
                    process = processes[number] = context.Process(
                        target=work, args=(listeners[number],)
                    )
                if process.pid is None:
                    process.start()
            multiprocessing.connection.wait([process.sentinel for process in processes])
            time.sleep(RESTART_SECONDS)
    finally:
        for child in multiprocessing.active_children():
            child.terminate()  # it first answers the requests that it has
        for child in multiprocessing.active_children():
            child.join()


def _announce(current: Current, host: str, port: int) -> None:
    service = current.service
    notes = (note for scenario in current.served for note in current.model(scenario).trained.notes)
    lines = [f"Note: {note}" for note in dict.fromkeys(notes)]
    if trial := service.trial:
        lines.append(f"In the test {trial.name}, {trial.share:.1%} of users get the challenger.")
    if log := service.log:
        lines.append(f"Slates are chosen by {service.policy}, and logged to {log.path}.")
    lines.append(f"Serving {current}. Try it at http://{host}:{port}/docs")
    print(printable("\n".join(lines)), file=sys.stderr, flush=True)


def _end_with_the_parent() -> None:
    """Stop when the server does, even if it is killed by SIGKILL."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)
