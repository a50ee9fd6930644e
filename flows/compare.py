"""The flow `compare`: download, validate, split, train and evaluate each model, track, report."""

from typing import Any

from prefect import State
from prefect.runtime import deployment
from prefect.utilities.annotations import quote

from recolab.custom.entries import check_inside_project
from recolab.pipeline.budget import LeftOut, deadline, efforts
from recolab.pipeline.config import Experiment
from recolab.pipeline.lineup import Entry
from recolab.pipeline.outcome import more_seeds
from recolab.pipeline.plan import Plan
from recolab.pipeline.result import ModelsFailedError, Result
from recolab.pipeline.run_folder import check_writable
from recolab.pipeline.step import Step
from recolab.pipeline.workers import KilledError, OutOfTimeError
from recolab.pipeline.workspace import cached_folder, exclusive
from recolab.tracking.store import Store

from .graph import Graph, open_graph
from .parameters import redacting_flow, takes_keys_of
from .progress import announce, explain_errors, surviving
from .tasks import download, report, track


@redacting_flow
@takes_keys_of(Experiment)
def compare(**parameters: Any) -> Result:
    """Compare recommenders on one dataset. The default, `demo`, is simulated."""
    explain_errors()
    experiment = Experiment.check(parameters, "compare")
    if deployment.id:
        check_inside_project(experiment.functions)
    check_writable(experiment.out_folder, experiment.tune > 0)
    failed, left_out = dict[str, str](), LeftOut()
    with exclusive():
        plan = Plan(experiment, download(experiment.dataset, experiment.data.query), cached_folder)
        with open_graph() as graph, graph.on_dask(experiment.dask, experiment.storage):
            graph.validate(plan)
            graph.run(plan.splits(*plan.tasks))
            store = Store()
            graph.schedule.deadline = deadline(plan, graph.schedule.pool.started)
            run_ids = _run_models(graph, plan, store, failed, left_out)
            reseeded = _run_more_seeds(graph, plan, more_seeds(plan, run_ids), left_out)
        result: Result = report(quote(plan), run_ids, reseeded, failed, left_out, store)
    if failed:
        raise ModelsFailedError(result)
    return result


def _run_models(
    graph: Graph, plan: Plan, store: Store, failed: dict[str, str], left_out: LeftOut
) -> dict[Entry, str]:
    """Train, evaluate and track each model, and return the MLflow runs of those that finished."""
    last, run_ids = {entry: plan.evaluations(entry)[-1] for entry in plan.entries}, {}
    graph.start(last.values(), efforts=efforts(plan))
    for entry in graph.as_finished(last):
        with surviving(str(entry), failed):
            try:
                *_, evaluated = graph.run([*plan.trainings(entry), *plan.evaluations(entry)])
            except OutOfTimeError as error:
                left_out.models[entry] = str(error)
                announce(f"{entry} is left out: {error}.")
        if str(entry) not in failed and entry not in left_out.models:
            run_ids[entry] = track(quote(plan), entry, evaluated, store)
    return {entry: run_ids[entry] for entry in plan.entries if entry in run_ids}  # for ties


def _run_more_seeds(
    graph: Graph, plan: Plan, steps: dict[Step, Entry], left_out: LeftOut
) -> list[State[str]]:
    graph.start(steps, efforts=efforts(plan))
    states = []
    for step, entry in steps.items():
        try:
            states += graph.run([step])
        except (OutOfTimeError, KilledError):
            left_out.seeds.add(entry)
    return states
