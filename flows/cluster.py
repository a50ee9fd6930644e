"""Run steps as Prefect tasks on Dask workers, which exchange files through a storage URL."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import distributed
from dask.system import CPU_COUNT
from distributed.client import FutureCancelledError
from prefect import State
from prefect.futures import PrefectFuture
from prefect_dask.task_runners import DaskTaskRunner

from recolab.errors import InputError, RecolabError, redacting_errors
from recolab.pipeline.exchange import Exchange, Job
from recolab.pipeline.step import Step
from recolab.redaction import redact_url

from .progress import announce
from .tasks import named_after

CONNECT_SECONDS = 15
SECONDS_WITHOUT_WORKERS = 120


@dataclass(frozen=True)
class Cluster:
    tasks: DaskTaskRunner
    exchange: Exchange

    def submit(self, step: Step, upstream: list[Any]) -> PrefectFuture[str]:
        job, exchange = Job.of(step), self.exchange

        def run(upstream: list[str]) -> str:
            redact_url(exchange.url)  # so that this process, too, knows the password to mask
            with redacting_errors():
                job.run(exchange, Path(distributed.get_worker().local_directory, "recolab"))
            return job.key

        return self.tasks.submit(named_after(step, run), {"upstream": upstream})

    def fetch(self, step: Step, future: Any) -> State[str]:
        """Wait for a step that was submitted, and bring its folder here."""
        try:
            while not self._has_result(future):
                self._wait(future)
        except distributed.KilledWorker:
            raise RecolabError("Every worker that tried it died, perhaps out of memory.") from None
        except FutureCancelledError:
            raise ConnectionError("The Dask scheduler is gone. Start it, and run again.") from None
        self.exchange.get(step.key, step.folder)
        state: State[str] = future.state
        return state

    def _has_result(self, future: Any) -> bool:
        """Fetch the result. If its worker is lost at that moment, the step is unfinished again."""
        if not future.wrapped_future.done():
            return False
        try:
            future.result(timeout=CONNECT_SECONDS)
        except TimeoutError:
            if future.wrapped_future.done():
                raise
            return False
        return True

    def _wait(self, future: Any) -> None:
        """Wait for a step, but give up if no worker is left, where Dask would wait for ever."""
        deadline = None
        while not future.wrapped_future.done():
            if _count_workers(self.tasks):
                deadline = None
            elif deadline is None:
                announce("Waiting for a Dask worker...")
                deadline = time.monotonic() + SECONDS_WITHOUT_WORKERS
            elif time.monotonic() > deadline:
                raise ConnectionError("Dask has no workers. Start some, and run again.")
            future.wait(1)


@contextmanager
def connected(address: str, storage: str | None) -> Iterator[Cluster]:
    exchange = Exchange.open(storage)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    if address == "local":
        tasks = DaskTaskRunner(cluster_kwargs=_local_cluster())
    else:
        tasks = DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_SECONDS})
    with tasks:
        try:
            n_workers = _count_workers(tasks)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). "
                "--dask takes local, or an address such as tcp://HOST:8786."
            ) from None
        announce(f"Dask has {n_workers} worker(s).")
        yield Cluster(tasks, exchange)
    exchange.clear()  # only on success, so that a stopped run can reuse its finished steps


def _count_workers(tasks: DaskTaskRunner) -> int:
    client: Any = tasks.client  # which connects on first use
    return len(client.nthreads())


def _local_cluster() -> dict[str, Any]:
    n_workers = max(2, CPU_COUNT // 2)
    return {
        "n_workers": n_workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # its status pages always listen
        "memory_limit": 0,  # an equal share of memory would be too little for a large model
        "silence_logs": logging.CRITICAL,
        "env": {
            "NUMBA_NUM_THREADS": str(max(1, CPU_COUNT // n_workers)),
            "PREFECT_LOGGING_LEVEL": "CRITICAL",
        },
    }
