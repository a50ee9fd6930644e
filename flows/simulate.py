"""The `simulate` flow downloads the data, simulates and tracks each policy, and reports."""

from typing import Any

from prefect.utilities.annotations import quote

from recolab.exploration.simulator.config import Simulation
from recolab.pipeline.schedule import Effort
from recolab.pipeline.simulation import Simulated, SimulationPlan, check
from recolab.pipeline.workspace import exclusive
from recolab.tracking.store import Store

from . import artifacts
from .graph import open_graph
from .parameters import redacting_flow, takes_keys_of
from .progress import announce_result, explain_errors
from .tasks import download, unrecorded_task

POLICY_SECONDS = 5  # a first guess, which the finished policies correct


@redacting_flow
@takes_keys_of(Simulation)
def simulate(**parameters: Any) -> Simulated:
    """Recommend, observe, retrain and repeat. The default, `demo`, is a simulated store."""
    explain_errors()
    check(simulation := Simulation.check(parameters, "simulate"))
    run_ids = {}
    with exclusive(), open_graph() as graph:
        plan, store = SimulationPlan(simulation, source := download(simulation.dataset)), Store()
        inputs = graph.run([plan.ratings]) if plan.ratings else [source]
        with graph.on_dask(simulation.dask, simulation.storage):
            efforts = {
                step.key: Effort(POLICY_SECONDS, is_small=True) for step in plan.runs.values()
            }
            graph.start(plan.runs.values(), inputs, efforts)
            for name, step in plan.runs.items():
                (finished,) = graph.run([step], after=inputs)
                run_ids[name] = track(quote(plan), name, finished, store)
        result: Simulated = report(quote(plan), run_ids, store)
    return result


@unrecorded_task(task_run_name="track {name}")
def track(plan: SimulationPlan, name: str, finished: str, store: Store) -> str:
    return plan.track(name, store)


@unrecorded_task(task_run_name="report")
def report(plan: SimulationPlan, run_ids: dict[str, str], store: Store) -> Simulated:
    result = plan.publish(run_ids, store)
    artifacts.link_report(result.report, {"simulation": result.link})
    announce_result(result)
    return result
