"""What it takes to train and to serve a model."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median

import numpy as np

from recolab.metrics.registry import DEFAULT_K
from recolab.ranking.lists import top_lists
from recolab.ranking.trained import TrainedModel

REQUESTS = 15


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Seconds so far, less numba's compiling, which would fall on whichever model came first."""
    from numba.core.event import TimingListener, install_listener

    with install_listener("numba:compiler_lock", compiling := TimingListener()):
        started = time.perf_counter()
        yield lambda: time.perf_counter() - started - (compiling.duration if compiling.done else 0)


def list_milliseconds(trained: TrainedModel) -> float:
    """The median time of one known user's top 10. The first request, which may compile, is one."""
    scorer, times = trained.scorer, []
    for user in np.linspace(0, scorer.data.n_users - 1, REQUESTS, dtype=np.int32):
        started = time.perf_counter()
        top_lists(scorer, scorer.queries(np.array([user])), DEFAULT_K)
        times.append(1000 * (time.perf_counter() - started))
    return median(times)
