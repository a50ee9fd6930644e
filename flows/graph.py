"""Run steps as a graph of Prefect tasks, whose edges come from `Step.inputs`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypeVar

from prefect import State
from prefect.futures import PrefectFuture
from prefect.utilities.annotations import quote

from recolab.errors import InputError
from recolab.pipeline.inspection import take_from_dry_run
from recolab.pipeline.plan import Plan
from recolab.pipeline.schedule import ALONE, Call, Effort, Job, Schedule
from recolab.pipeline.step import Step
from recolab.pipeline.workers import worker_pool

from . import progress, tasks

if TYPE_CHECKING:
    from .cluster import Cluster

Run = Job | PrefectFuture[str]  # a task on this machine, or one that is on Dask
Name = TypeVar("Name")


@contextmanager
def open_graph() -> Iterator["Graph"]:
    with worker_pool() as pool, closing(Schedule(pool)) as schedule:
        yield Graph(schedule)


class Graph:
    """Runs each step once, as a task that takes the results of the steps that it needs."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._runs: dict[str, Run] = {}  # by the step's key
        self._cluster: Cluster | None = None
        self._report_progress = progress.Reporter(schedule)

    def validate(self, plan: Plan) -> None:
        """Run the plan's first step, as a task that fails if the data does."""
        self._add_job(plan.validate, partial(tasks.validate, quote(plan)), [], (), ALONE)
        self.run([plan.validate])

    def start(
        self,
        steps: Iterable[Step],
        after: Sequence[Any] = (),
        efforts: Mapping[str, Effort] | None = None,
    ) -> None:
        """Submit the steps and their inputs. `efforts` holds estimates, by a step's key."""
        with self.schedule.adding():
            for step in steps:
                self._submitted(step, after, efforts or {})

    def run(self, steps: Iterable[Step], after: Sequence[Any] = ()) -> list[State[str]]:
        """Run the steps and wait for their folders. `after` holds other results to wait for."""
        self.start(steps := list(steps), after)
        return [self._awaited(step) for step in steps]

    def as_finished(self, steps: Mapping[Name, Step]) -> Iterator[Name]:
        """Yield the name of each step that was started, once it has ended. On Dask, in order."""
        if self._cluster:
            yield from steps
            return
        names = {job: name for name, step in steps.items() if (job := self._job(step))}
        while names:
            yield names.pop(self.schedule.first_finished(names, self._report_progress))

    @contextmanager
    def on_dask(self, address: str | None, storage: str | None) -> Iterator[Self]:
        """Within this block, steps run on Dask's workers, if there is an address."""
        if address is None:
            if storage:
                raise InputError("--storage is for Dask's workers, and so needs --dask.")
            with self._report_progress.on_terminal():
                yield self
            return
        if not find_spec("prefect_dask"):
            raise InputError(
                "--dask needs the dask extra. In a clone: `uv sync --extra dask`, or "
                "`pip install '.[dask]'`."
            )
        from .cluster import connected

        with connected(address, storage) as self._cluster:
            yield self
        self._cluster = None

    def _job(self, step: Step) -> Job | None:
        return run if isinstance(run := self._runs[step.key], Job) else None

    def _awaited(self, step: Step) -> State[str]:
        state: State[str]
        if job := self._job(step):
            state = self.schedule.first_finished([job], self._report_progress).future.result()
        else:
            assert self._cluster
            state = _finished(step, self._cluster.fetch(step, self._runs[step.key]))
            self._runs[step.key] = Job.finished(state)
        return state

    def _submitted(self, step: Step, after: Sequence[Any], efforts: Mapping[str, Effort]) -> None:
        if step.key in self._runs:
            return
        is_here, inputs = not self._cluster or step.is_done, step.inputs
        if self._cluster and is_here:  # it must not wait for an input that Dask makes again
            inputs = [given for given in inputs if given.is_done]
        for given in inputs:
            self._submitted(given, (), efforts)
        if self._cluster and not is_here:
            self._submit_to(self._cluster, step, after)
        else:
            task = partial(tasks.named_after(step, tasks.run_step), quote(step))
            self._add_job(step, task, inputs, after, efforts.get(step.key, ALONE))

    def _add_job(
        self,
        step: Step,
        task: Callable[..., Any],
        inputs: list[Step],
        after: Sequence[Any],
        effort: Effort,
    ) -> None:
        is_cached = step.is_done
        is_ready = is_cached or take_from_dry_run(step)

        def run(make_call: Callable[[Call], object]) -> State[str]:
            work = None if is_cached else lambda: is_ready or make_call(step.call())
            upstream = self._upstream(step, inputs, after)
            return _finished(step, task(upstream, work, return_state=True))

        needs = list(filter(None, map(self._job, inputs)))
        effort = Effort(is_small=True) if is_ready else effort
        job = Job(str(step), run, needs, effort, is_local=is_ready or step.runs_users_code)
        self._runs[step.key] = self.schedule.add(job)

    def _submit_to(self, cluster: "Cluster", step: Step, after: Sequence[Any]) -> None:
        for given in filter(self._job, step.inputs):
            self._awaited(given)
            if not cluster.exchange.has(given.key):
                cluster.exchange.put(given.key, given.folder)  # it ran here, so upload its folder
        self._runs[step.key] = cluster.submit(step, self._upstream(step, step.inputs, after))

    def _upstream(self, step: Step, inputs: list[Step], after: Sequence[Any]) -> list[Any]:
        """Leave out each finished input that a longer path implies, to keep the graph readable."""
        implied = {earlier.key for given in inputs for earlier in given.inputs}
        nearest = [
            job.future.result() if (job := self._job(given)) else self._runs[given.key]
            for given in inputs
            if not (given.key in implied and self._job(given))
        ]
        return [*step.sources, *nearest, *after]


def _finished(step: Step, state: State[str]) -> State[str]:
    state.result()  # which raises the error of a task that failed
    progress.step_finished(step, was_cached=state.name == tasks.CACHED)
    return state
