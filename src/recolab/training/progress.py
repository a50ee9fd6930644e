"""Show how far a training is, and time it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

# Called with the phase, the epoch that has ended, and the phase's maximum number of epochs.
Progress = Callable[[str, int, int], None]


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    console = Console(stderr=True)
    with rich.progress.Progress(
        rich.progress.TextColumn("  {task.description}"),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        row = bar.add_task(f"{label}: starting", total=None)
        yield lambda phase, epoch, total: bar.update(
            row, description=f"{label}: {phase}", completed=epoch, total=total
        )


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Yield a timer in seconds. It omits numba's compiling, which only the first model pays."""
    from numba.core.event import TimingListener, install_listener

    with install_listener("numba:compiler_lock", compiling := TimingListener()):
        started = time.perf_counter()
        yield lambda: time.perf_counter() - started - (compiling.duration if compiling.done else 0)
