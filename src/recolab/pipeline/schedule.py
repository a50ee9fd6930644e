"""Decide which step runs next and on which worker, and what a time budget leaves out."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import dataclass, field
from threading import Condition, Thread
from typing import Any

from recolab.pipeline.workers import OutOfTimeError, Pool, Worker
from recolab.report.wording import roughly
from recolab.training.progress import progress_bar

TICK_SECONDS = 1  # between two reports of the progress
# Finished steps correct the estimates once they have taken about this long. The first few pay for
# imports and compiling, and would mislead.
TRUSTED_SECONDS = 30
FEWEST_PARALLEL_SECONDS = 5  # a shorter step would not repay compiling the parallel kernels

Call = Callable[[], object]


@dataclass(frozen=True)
class Effort:
    """What a step is expected to take."""

    seconds: float = 0
    is_small: bool = False  # whether the memory has room for other steps beside it
    is_bulky: bool = False  # such steps keep to one worker, so that only its memory grows
    is_network: bool = False  # TensorFlow is slow to import, so its steps keep to one worker
    is_optional: bool = False  # whether a time budget may leave it out
    group: str = ""  # steps that are of no use without each other, such as a model's folds


ALONE = Effort()  # of a step about which nothing is known


@dataclass(eq=False)
class Job:
    name: str
    run: Callable[[Callable[[Call], object]], Any]  # it is given the means to make its call
    needs: list["Job"]
    effort: Effort
    is_local: bool  # it must run in this process
    future: Future[Any] = field(default_factory=Future)
    started: float = 0

    @classmethod
    def finished(cls, result: Any) -> "Job":
        """Return a job that ran elsewhere."""
        job = cls("", lambda make_call: result, [], ALONE, is_local=True)
        job.future.set_result(result)
        return job


class Schedule:
    """Runs each job once its needs are met: on a worker, or on the thread that waits for one.

    The longest groups go first, so that the workers end together. With a deadline the shortest
    do, so that the most models fit.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.deadline = math.inf
        self._waiting: list[Job] = []
        self._running: list[Job] = []
        self._estimated = self._taken = float(TRUSTED_SECONDS)
        self._n_done = 0
        self._changed = Condition()
        self._threads: list[Thread] = []
        self._is_closed = False

    def adding(self) -> AbstractContextManager[Any]:
        """Start no job within this block, so that the order is chosen among all that it adds."""
        return self._changed

    def add(self, job: Job) -> Job:
        with self._changed:
            self._waiting.append(job)
            self._changed.notify_all()
            errors = (need.future.exception() for need in job.needs if need.future.done())
            if error := next(filter(None, errors), None):
                self._drop(job, error)
        return job

    def first_finished(self, jobs: Collection[Job], tick: Call = bool) -> Job:
        """Wait for one of the jobs. `tick` is called now and then in the meantime."""
        self._start_threads()
        while True:
            with self._changed:
                self._drop_the_late()
                if finished := next((job for job in jobs if job.future.done()), None):
                    return finished
                if not (local := self._take(None)):
                    self._changed.wait(TICK_SECONDS)
            tick()
            if local:
                self._run(local, lambda call: call(), Exception)

    def close(self) -> None:
        """End the workers, with any jobs that they have not finished."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        for worker in self.pool.workers:
            worker.close()
        for thread in self._threads:
            thread.join()

    def progress(self) -> tuple[int, int, float]:
        """Return how many trainings are done, how many there are, and the seconds left."""
        with self._changed:
            now, pace = time.monotonic(), self._taken / self._estimated
            jobs = [job for job in (*self._running, *self._waiting) if job.effort.seconds]
            # A job that is overdue is taken to need a quarter as long again.
            spent = [now - job.started if job.started else 0 for job in jobs]
            left = [
                max(pace * j.effort.seconds - s, s / 4) for j, s in zip(jobs, spent, strict=True)
            ]
            are_shared = all(job.effort.is_small and not job.is_local for job in jobs)
            seconds = max([sum(left) / (len(self.pool.workers) or 1 if are_shared else 1), *left])
            seconds = min(seconds, max(self.deadline - now, 0))
            return self._n_done, self._n_done + len(jobs), seconds

    def _start_threads(self) -> None:
        for worker in self.pool.workers[len(self._threads) :]:
            # A task finds its flow run in the context.
            thread = Thread(target=copy_context().run, args=(self._work, worker), daemon=True)
            self._threads.append(thread)
            thread.start()

    def _work(self, worker: Worker) -> None:
        while True:
            with self._changed:
                while not (self._is_closed or (job := self._take(worker))):
                    self._changed.wait()
                if self._is_closed:
                    return
                assert job
                threads = self._threads_for(job)
            self._run(job, self._caller(worker, job, threads), BaseException)

    def _threads_for(self, job: Job) -> int:
        if not job.effort.is_small:
            return self.pool.cores
        if job.effort.seconds < FEWEST_PARALLEL_SECONDS:
            return 1
        n_sharing = len(self._running) + sum(other.effort.seconds > 0 for other in self._waiting)
        return max(self.pool.cores // min(n_sharing, len(self.pool.workers)), 1)

    def _caller(self, worker: Worker, job: Job, threads: int) -> Callable[[Call], None]:
        def on_worker(call: Call) -> None:
            worker.start(call, threads)
            with progress_bar(job.name) as progress:
                worker.finish(progress, self.deadline if job.effort.is_optional else math.inf)

        return on_worker

    def _seconds_ahead(self) -> dict[Job, float]:
        """Return how long each waiting job's group still needs, if it has all the workers."""
        totals = defaultdict[str, float](float)
        for job in self._waiting:
            n_sharing = len(self.pool.workers) if job.effort.is_small and not job.is_local else 1
            totals[job.effort.group] += job.effort.seconds / max(n_sharing, 1)
        totals[""] = 0
        return {job: max(job.effort.seconds, totals[job.effort.group]) for job in self._waiting}

    def _drop_the_late(self) -> None:
        left = self.deadline - time.monotonic()
        for job, seconds in self._seconds_ahead().items():
            if job.effort.is_optional and seconds > left and not job.future.done():
                reason = f"it needs {roughly(seconds)}, which the time budget did not leave"
                self._drop(job, OutOfTimeError(reason))

    def _drop(self, failed: Job, error: BaseException) -> None:
        """End a job with an error, and so the rest of its group and all that needs them."""
        dropped, group = {failed}, failed.effort.group
        for job in self._waiting:  # a job's needs come before it
            if (group and job.effort.group == group) or not dropped.isdisjoint(job.needs):
                dropped.add(job)
        self._waiting = [job for job in self._waiting if job not in dropped]
        for job in dropped:
            job.future.set_exception(error)
        self._changed.notify_all()

    def _take(self, worker: Worker | None) -> Job | None:
        """Start the best job that is ready for this worker, or with None, for this process."""
        self._drop_the_late()
        ready = [j for j in self._waiting if all(need.future.done() for need in j.needs[::-1])]
        if self.deadline < math.inf:
            ready = [job for job in ready if not job.effort.is_optional] or ready
        ahead = self._seconds_ahead()

        def rank(job: Job) -> tuple[float, ...]:
            if self.deadline < math.inf:
                return (ahead[job],)
            if worker is None:
                return ()  # in the order of their adding
            is_for_networks = self.pool.workers.index(worker) % 2 == 1
            return job.effort.seconds > 0, job.effort.is_network != is_for_networks, -ahead[job]

        if job := min((job for job in ready if self._suits(job, worker)), key=rank, default=None):
            job.started = time.monotonic()
            self._waiting.remove(job)
            self._running.append(job)
            self._changed.notify_all()
        return job

    def _suits(self, job: Job, worker: Worker | None) -> bool:
        if (worker is None) != (job.is_local or not self.pool.workers):
            return False
        if job.effort.is_small:
            has_room = not (worker and job.effort.is_bulky) or worker is self.pool.workers[:2][-1]
            return has_room and all(other.effort.is_small for other in self._running)
        return not self._running and worker in (None, *self.pool.workers[:1])

    def _run(
        self, job: Job, make_call: Callable[[Call], object], caught: type[BaseException]
    ) -> None:
        result, error = None, None
        try:
            result = job.run(make_call)
        except caught as raised:
            error = raised
        with self._changed:
            self._running.remove(job)
            if job.effort.seconds:
                self._n_done += 1
                self._estimated += job.effort.seconds
                self._taken += time.monotonic() - job.started
            if error:
                self._drop(job, error)
            else:
                job.future.set_result(result)
                self._changed.notify_all()
