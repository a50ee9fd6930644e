"""The processes that do a run's steps, so that several go on at once and any can be stopped.

They are not `multiprocessing`'s, which would run the user's script again in each of them.
"""

import gc
import math
import os
import pickle
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import IO, Any

import numba

from recolab.errors import InputError, RecolabError
from recolab.memory import free_bytes
from recolab.pipeline.hashing import PACKAGE
from recolab.redaction import redact_logs
from recolab.training.progress import Progress, relay

MOST_WORKERS = 4  # by default; each imports its own libraries, and compiles its own networks
WORKER_BYTES = 2 * 10**9
LONGEST_WAIT = 3600  # seconds; a queue takes no infinite timeout
KILLED = "The process that ran it was killed, perhaps because it ran out of memory."
STOPPED = "The run was stopped."
_ENDED = object()


class OutOfTimeError(RecolabError):
    """The time budget left no room for a step."""


class KilledError(RecolabError):
    """A worker ended in the middle of a step."""


class Worker:
    """A process that runs one call at a time. It starts at the first, and again after it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._starting = Lock()

    def start(self, call: Callable[[], object], threads: int) -> None:
        with self._starting:
            if self._is_closed:
                raise RecolabError(STOPPED)
            if self._process is None or self._process.poll() is not None:
                paths = (str(Path(path).resolve()) for path in sys.path if isinstance(path, str))
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    start_new_session=True,  # a Ctrl-C is for the run, which stops its workers
                )
                self._replies = _inbox(self._process.stdout)
            stream = self._process.stdin
        with suppress(BrokenPipeError):  # `finish` will find that it has died
            _send(stream, (pickle.dumps(call), threads))

    def finish(self, progress: Progress | None = None, deadline: float = math.inf) -> None:
        """Wait for the call, and raise its error if it has one. At the deadline, stop it."""
        while (left := min(deadline - time.monotonic(), LONGEST_WAIT)) > 0:
            try:
                reply = self._replies.get(timeout=left)
            except Empty:
                continue
            if reply is None:
                return
            if reply is _ENDED:
                self._kill()
                raise RecolabError(STOPPED) if self._is_closed else KilledError(KILLED)
            if isinstance(reply, Exception):
                raise reply
            if progress:
                progress(*reply)
        self._kill()
        raise OutOfTimeError("it was stopped when the time budget ran out")

    def close(self) -> None:
        with self._starting:
            self._is_closed = True
        self._kill()

    def _kill(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()


@dataclass(frozen=True)
class Pool:
    workers: list[Worker]
    cores: int
    started: float = field(default_factory=time.monotonic)  # a time budget counts from here


_current: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextmanager
def worker_pool() -> Iterator[Pool]:
    """Yield the run's workers. The outermost of these blocks owns them, and ends them."""
    if pool := _current.get():
        yield pool
        return
    cores = int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    fitting = max(min(cores, MOST_WORKERS, free_bytes() // WORKER_BYTES), 1)
    wanted = os.environ.get("RECOLAB_WORKERS") or str(fitting)
    if not wanted.isdecimal():
        raise InputError(f"RECOLAB_WORKERS is {wanted}. Set it to a number of processes, or to 0.")
    # A new process would import edited code, and its results would get the old code's cache keys.
    n_workers = min(int(wanted), 8 * cores) if _edit_times() == _first_edit_times() else 0
    token = _current.set(pool := Pool([Worker() for _ in range(n_workers)], cores))
    try:
        yield pool
    finally:
        _current.reset(token)
        for worker in pool.workers:
            worker.close()


def _edit_times() -> list[int]:
    return [file.stat().st_mtime_ns for file in sorted(PACKAGE.rglob("*.py"))]


_first_edit_times = cache(_edit_times)


def _send(stream: Any, message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _inbox(stream: IO[bytes] | None, at_the_end: Callable[[], object] = bool) -> SimpleQueue[Any]:
    """Read messages in the background, so that the other side's end is noticed at any time."""
    assert stream
    messages: SimpleQueue[Any] = SimpleQueue()

    def read() -> None:
        try:
            with stream, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    messages.put(pickle.load(stream))
        finally:
            messages.put(_ENDED)
            at_the_end()

    Thread(target=read, daemon=True).start()
    return messages


def _portable(error: Exception) -> Exception:
    """Return an error that survives pickling, and tells where it was raised."""
    trace = "".join(traceback.format_exception(error))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(copy, RecolabError):
        copy.add_note(trace)
    return copy


def _serve() -> None:
    gc.set_threshold(50_000)  # the libraries make a million lasting objects
    redact_logs()
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is not a reply
    # Standard input closes even if the run is killed by SIGKILL.
    calls = _inbox(sys.stdin.buffer, at_the_end=lambda: os._exit(0))
    relay.set(lambda *progress: _send(replies, progress))
    with suppress(BrokenPipeError):
        for call, threads in iter(calls.get, _ENDED):
            numba.set_num_threads(threads)
            try:
                pickle.loads(call)()
            except Exception as error:
                _send(replies, _portable(error))
            else:
                _send(replies, None)


if __name__ == "__main__":
    _serve()
