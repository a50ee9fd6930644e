"""Show how far a training is, and time it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import rich.progress
from rich.console import Console

# Called with the phase, the epoch that has ended, and the phase's maximum number of epochs.
Progress = Callable[[str, int, int], None]

# A worker process sets this, to hand its progress to the process that has the terminal.
relay: ContextVar[Progress | None] = ContextVar("relay", default=None)

_bars = rich.progress.Progress(
    rich.progress.TextColumn("  {task.description}", markup=False),
    rich.progress.BarColumn(),
    rich.progress.TextColumn("{task.fields[count]}"),
    rich.progress.TimeElapsedColumn(),
    console=Console(stderr=True),
    transient=True,
)
_bars_lock = threading.Lock()


def is_shown() -> bool:
    return _bars.console.is_terminal


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Show a bar on the terminal, beside those of any other threads."""
    if (relayed := relay.get()) or not is_shown():
        yield relayed or (lambda phase, done, total: None)
        return
    with _bars_lock:
        row = _bars.add_task(label, total=None, count="")
        _bars.start()

    def show(phase: str, done: int, total: int) -> None:
        text, count = f"{label}: {phase}", f"{done}/{total}"
        _bars.update(row, description=text, completed=done, total=total, count=count)

    try:
        yield show
    finally:
        with _bars_lock:
            _bars.remove_task(row)
            if not _bars.tasks:
                _bars.stop()


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Yield a timer in seconds. It omits numba's compiling, which only the first model pays."""
    from numba.core.event import TimingListener, install_listener

    with install_listener("numba:compiler_lock", compiling := TimingListener()):
        started = time.perf_counter()
        yield lambda: time.perf_counter() - started - (compiling.duration if compiling.done else 0)
