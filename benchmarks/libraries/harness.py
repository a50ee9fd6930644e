"""Run one benchmark in this process. It needs only NumPy, which every library's environment has.

The data holds `users`, `items` and `ratings`, oldest first, and the same for `test_`. Ids count
from 0. A benchmark wraps its work in `timed`, and returns ratings, top-10 lists, or a score.
"""

import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

REPEATS = 5
ENOUGH_SECONDS = 15

Data = SimpleNamespace
readings: list[float] = []


@contextmanager
def timed() -> Iterator[None]:
    started = time.perf_counter()
    yield
    readings.append(time.perf_counter() - started)


def main(works: dict[str, Callable[[Data], Any]]) -> None:
    name, source, target = sys.argv[1:]
    with np.load(source) as arrays:
        data = Data(**arrays)
    started = time.perf_counter()
    answer = works[name](data)
    # Read the peak from /proc, since getrusage would count the parent's memory too.
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    while len(readings) <= REPEATS and time.perf_counter() - started < ENOUGH_SECONDS:
        works[name](data)
    # The first reading includes loading compiled code, so it is used only if there is no other.
    seconds = statistics.median(readings[1:] or readings)
    np.savez(target, answer=answer, seconds=seconds, peak=peak)
