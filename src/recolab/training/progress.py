"""A progress bar for one model's epochs. It shows only on a terminal, and leaves no trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

# Told the phase, the epoch that has ended, and the most epochs that the phase may take.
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
