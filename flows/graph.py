"""Run steps as a graph of Prefect tasks, whose edges come from `Step.inputs`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from prefect import State
from prefect.futures import PrefectFuture
from prefect.utilities.annotations import quote

from recolab.errors import InputError
from recolab.pipeline.plan import Plan
from recolab.pipeline.step import Step

from . import progress, tasks

if TYPE_CHECKING:
    from .cluster import Cluster

Run = State[str] | PrefectFuture[str]  # a task that has ended, or one that is on Dask


class Graph:
    """Runs each step once, as a task that takes the results of the steps that it needs."""

    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}  # by the step's key
        self._cluster: Cluster | None = None

    def validate(self, plan: Plan) -> None:
        """Run the plan's first step, as a task that fails if the data does."""
        state = tasks.validate(quote(plan), plan.source, return_state=True)
        self._finish(plan.validate, state)

    def run(self, steps: Iterable[Step], after: Sequence[Any] = ()) -> list[State[str]]:
        """Run the steps and wait for their folders. `after` holds other results to wait for."""
        states = []
        for step in steps:
            run = self._submitted(step, after)
            if isinstance(run, PrefectFuture):
                assert self._cluster
                run = self._finish(step, self._cluster.fetch(step, run))
            states.append(run)
        return states

    def start(self, steps: Iterable[Step], after: Sequence[Any] = ()) -> None:
        """Submit the steps and their inputs to Dask. Without Dask, they wait for `run`."""
        if self._cluster:
            for step in steps:
                self._submitted(step, after)

    @contextmanager
    def on_dask(self, address: str | None, storage: str | None) -> Iterator[Self]:
        """Within this block, steps run on Dask's workers, if there is an address."""
        if address is None:
            if storage:
                raise InputError("--storage is for Dask's workers, and so needs --dask.")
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

    def _submitted(self, step: Step, after: Sequence[Any] = ()) -> Run:
        if step.key not in self._runs:
            if not self._cluster:
                self._run_here(step, step.inputs, after)
            elif step.is_done:  # it must not wait for an input that Dask makes again
                self._run_here(step, [given for given in step.inputs if given.is_done], after)
            else:
                self._submit_to(self._cluster, step, after)
        return self._runs[step.key]

    def _run_here(self, step: Step, inputs: list[Step], after: Sequence[Any]) -> None:
        task = tasks.named_after(step, tasks.run_step)
        upstream = self._upstream(step, inputs, after)
        self._finish(step, task(quote(step), upstream, return_state=True))

    def _submit_to(self, cluster: "Cluster", step: Step, after: Sequence[Any]) -> None:
        upstream = self._upstream(step, step.inputs, after)
        for given in step.inputs:
            if isinstance(self._runs[given.key], State) and not cluster.exchange.has(given.key):
                cluster.exchange.put(given.key, given.folder)  # it ran here, so upload its folder
        self._runs[step.key] = cluster.submit(step, upstream)

    def _upstream(self, step: Step, inputs: list[Step], after: Sequence[Any]) -> list[Any]:
        runs = {given: self._submitted(given) for given in inputs}
        return [*step.sources, *_nearest(runs), *after]

    def _finish(self, step: Step, state: State[str]) -> State[str]:
        state.result()  # which raises the error of a task that failed
        self._runs[step.key] = state
        progress.step_finished(step, was_cached=state.name == tasks.CACHED)
        return state


def _nearest(inputs: dict[Step, Run]) -> list[Run]:
    """Drop each finished input that a longer path implies, to keep Prefect's graph readable."""
    implied = {earlier.key for given in inputs for earlier in given.inputs}
    return [
        run
        for given, run in inputs.items()
        if given.key not in implied or isinstance(run, PrefectFuture)
    ]
