"""The Prefect tasks of a comparison.

Prefect draws an edge for each upstream result among a task's arguments. It also searches inside
arguments, so a plan or a step is passed in `quote`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed

from recolab.data.options import DataOptions
from recolab.errors import DownloadError, RecolabError
from recolab.pipeline.budget import LeftOut
from recolab.pipeline.config import Experiment
from recolab.pipeline.inspection import introduction
from recolab.pipeline.lineup import Entry
from recolab.pipeline.plan import Plan
from recolab.pipeline.result import Result
from recolab.pipeline.schedule import Call
from recolab.pipeline.snapshots import source_of
from recolab.pipeline.step import Step
from recolab.pipeline.steps import report as report_step
from recolab.pipeline.steps import track as track_step
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.validate import gate
from recolab.tracking.store import Store

from . import artifacts
from .progress import announce, announce_result

CACHED = "Cached"

# A step's folder is its cache. Prefect's own cache is off, since it could outlive that folder.
unrecorded_task = partial(task, cache_policy=NO_CACHE, persist_result=False)


def _is_transient(_task: Any, _task_run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), DownloadError)


@unrecorded_task(
    task_run_name="download",
    retries=2,
    retry_delay_seconds=[1, 3],
    retry_condition_fn=_is_transient,
)
def download(dataset: str, query: str | None = None) -> Source:
    return source_of(Experiment(dataset=dataset, data=DataOptions(query=query)))


@unrecorded_task(task_run_name="validate")
def validate(plan: Plan, upstream: list[Any], work: Call | None) -> State[str]:
    state = run_step(plan.validate, upstream, work)
    artifacts.link_data_docs(plan.validate.folder)
    for line in introduction(plan, gate(plan.validate.folder)):
        announce(line)
    return state


def run_step(step: Step, upstream: list[Any], work: Call | None) -> State[str]:
    """Do a step's work, of which a cached step has none, and return its key."""
    if work is None:
        return Completed(name=CACHED, data=step.key)
    work()
    return Completed(data=step.key)


def named_after(step: Step, function: Callable[..., Any]) -> Task[..., Any]:
    """Make a task such as `train`, whose run has a name such as `train ranking/caser`."""
    return unrecorded_task(function, name=step.verb, task_run_name=str(step))


@unrecorded_task(task_run_name="track {entry}")
def track(plan: Plan, entry: Entry, evaluated: str, store: Store) -> str:
    return track_step.track(plan, entry, store)


@unrecorded_task(task_run_name="report")
def report(
    plan: Plan,
    run_ids: dict[Entry, str],
    reseeded: list[str],
    failed: dict[str, str],
    left_out: LeftOut,
    store: Store,
) -> Result:
    if not run_ids:
        causes = "".join(f"\n  {cause}" for cause in dict.fromkeys(failed.values()))
        raise RecolabError(f"Every model failed, so there is nothing to report.{causes}")
    out = plan.experiment.out_folder
    result = report_step.report(plan, run_ids, failed, store, out, left_out=left_out)
    artifacts.show_comparison(result)
    announce_result(result)
    return result
