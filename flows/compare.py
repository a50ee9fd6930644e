"""The flow `compare`: download, validate, split, train and evaluate each model, track, report."""

from typing import Any

from prefect.runtime import deployment
from prefect.utilities.annotations import quote

from recolab.custom.entries import check_inside_project
from recolab.pipeline.config import Experiment
from recolab.pipeline.outcome import more_seeds
from recolab.pipeline.plan import Plan
from recolab.pipeline.result import ModelsFailedError, Result
from recolab.pipeline.run_folder import check_writable
from recolab.pipeline.workspace import cached_folder, exclusive
from recolab.tracking.store import Store

from .graph import Graph
from .parameters import redacting_flow, takes_keys_of
from .progress import explain_errors, surviving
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
    graph, run_ids, failed = Graph(), {}, dict[str, str]()
    with exclusive():
        plan = Plan(experiment, download(experiment.dataset), cached_folder)
        graph.validate(plan)
        graph.run(plan.splits(*plan.tasks))
        store = Store()
        with graph.on_dask(experiment.dask, experiment.storage):
            graph.start(step for entry in plan.entries for step in plan.evaluations(entry))
            for entry in plan.entries:
                with surviving(str(entry), failed):
                    graph.run(plan.trainings(entry))
                    *_, evaluated = graph.run(plan.evaluations(entry))
                if str(entry) not in failed:
                    run_ids[entry] = track(quote(plan), entry, evaluated, store)
            graph.start(close_calls := more_seeds(plan, run_ids))
            reseeded = graph.run(close_calls)
        result: Result = report(quote(plan), run_ids, reseeded, failed, store)
    if failed:
        raise ModelsFailedError(result)
    return result
