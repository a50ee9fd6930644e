"""The flow `simulate`: each policy's feedback loop, its MLflow run, and the report."""

from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from recolab.exploration.simulator.config import Simulation
from recolab.pipeline.simulation import Simulated, SimulationPlan, check
from recolab.pipeline.workspace import exclusive
from recolab.tracking.store import Store

from . import tasks
from .parameters import redacting_flow, takes_keys_of
from .runners import runner


@redacting_flow
@takes_keys_of(Simulation)
def simulate(**parameters: Any) -> Simulated:
    """Recommend, observe, retrain and repeat. The default, `demo`, is a simulated store."""
    tasks.explain_errors()
    check(simulation := Simulation.check(parameters, "simulate"))
    with exclusive():
        plan, store, run_ids = (
            SimulationPlan(simulation, tasks.download(simulation.dataset)),
            Store(),
            {},
        )
        if plan.ratings:
            tasks.run_cached(plan.ratings)
        with runner(simulation.dask, simulation.storage) as steps:
            steps.start(plan.plays.values())
            for name, step in plan.plays.items():
                reused = "  (cached)" * steps.finish(step)
                reward = plan.rounds(name)["reward"].mean()
                tasks.announce(f"{name:<16}{reward:.2f} clicks a visit{reused}")
                run_ids[name] = track(plan, name, store)
        result = report(plan, run_ids, store)
    tasks.announce_result(result)
    return result


@task(task_run_name="track {name}", cache_policy=NO_CACHE)
def track(plan: SimulationPlan, name: str, store: Store) -> str:
    return plan.track(name, store)


@task(task_run_name="report", cache_policy=NO_CACHE)
def report(plan: SimulationPlan, run_ids: dict[str, str], store: Store) -> Simulated:
    return plan.publish(run_ids, store)
