"""What a comparison's steps are expected to take, and what its time budget left out."""

import math
from dataclasses import dataclass, field, replace

from recolab.models import registry
from recolab.pipeline.lineup import Entry
from recolab.pipeline.plan import Plan
from recolab.pipeline.schedule import Effort

# Above these sizes, a step has the machine's memory to itself.
MOST_SHARED_ROWS, MOST_SHARED_BYTES = 2_000_000, 10**9
BULKY_NETWORK_BYTES = 10**8  # training holds some ten copies of its weights
SHORTEST_TRAINING = 0.5  # seconds, for loading the data and answering the test
TRIAL_SHARE = 0.5  # of a training, since a trial is not refitted
REPORT_SECONDS, REPORTED_ROWS_PER_SECOND = 5, 500_000


@dataclass
class LeftOut:
    models: dict[Entry, str] = field(default_factory=dict)  # with the reason
    seeds: set[Entry] = field(default_factory=set)  # the models that lack a close call's seeds


def deadline(plan: Plan, started: float) -> float:
    """Return when training must end, so that the report is written within the budget."""
    if (budget := plan.experiment.budget_seconds) is None:
        return math.inf
    reporting: float = REPORT_SECONDS + plan.summary["n_rows"] / REPORTED_ROWS_PER_SECOND
    return started + budget - reporting


def efforts(plan: Plan) -> dict[str, Effort]:
    """Return an estimate for each step after the split, by the step's key."""
    found = {}
    for entry in plan.entries:
        # A verdict needs the baselines and the incumbent, so no budget leaves them out.
        is_optional = entry.model not in plan.lineup.references(entry.task)
        whole = replace(training_effort(plan, entry), is_optional=is_optional, group=str(entry))
        for step in plan.trainings(entry):
            share = TRIAL_SHARE if step.verb == "trial" else 1
            found[step.key] = replace(whole, seconds=share * whole.seconds)
        for step in plan.evaluations(entry):
            found[step.key] = Effort(is_small=whole.is_small, group=whole.group)
        for step in plan.reseeds(entry):
            found[step.key] = replace(whole, is_optional=True, group=f"{entry} seeds")
    return found


def training_effort(plan: Plan, entry: Entry) -> Effort:
    is_small = plan.summary["n_rows"] <= MOST_SHARED_ROWS
    if entry.model in plan.own:
        return Effort(SHORTEST_TRAINING, is_small)
    cost = plan.lineup.cost(entry)
    is_network = registry.is_network(entry.model)
    return Effort(
        SHORTEST_TRAINING + cost.seconds,
        is_small=is_small and cost.bytes <= MOST_SHARED_BYTES,
        is_bulky=is_network and cost.bytes > BULKY_NETWORK_BYTES,
        is_network=is_network,
    )
