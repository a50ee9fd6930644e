"""Where each of a task's finished models stands against the one that validation chose."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from recolab.evaluation.per_user import PER_USER, pooled
from recolab.evaluation.significance import close_calls, significance_tests
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import Metric
from recolab.pipeline.outcome import Outcome
from recolab.pipeline.plan import Entry, Plan
from recolab.pipeline.step import Step


def ranked(plan: Plan, entries: Iterable[Entry]) -> list[Outcome]:
    """Sort one task's entries by validation. A tie goes to the earlier, and a table comes last."""

    def score(outcome: Outcome) -> float:
        metric = plan.metric(outcome.entry.task)
        return metric.sign * outcome.metrics.get(f"validation_{metric}", -metric.sign * math.inf)

    return sorted((Outcome(plan, entry) for entry in entries), key=score, reverse=True)


def more_seeds(plan: Plan, finished: Collection[Entry]) -> list[Step]:
    """Return the further trainings that the close calls among these models need.

    They can only widen the interval of a lead, and never change a score or the chosen model.
    """
    steps: list[Step] = []
    for task in dict.fromkeys(entry.task for entry in finished):
        outcomes = ranked(plan, (entry for entry in finished if entry.task == task))
        if close := close_calls([o.estimate for o in outcomes], plan.metric(task), task):
            steps += (step for at in (0, *close) for step in plan.reseeds(outcomes[at].entry))
    return steps


def tested(plan: Plan, outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """Return the leaderboard's columns of significance, for one task's ranked models."""
    task, estimates = outcomes[0].entry.task, [outcome.estimate for outcome in outcomes]
    close = close_calls(estimates, metric := plan.metric(task), task)
    for at in (0, *close) if close else ():
        estimates[at] = _with_seeds(estimates[at], plan.reseeds(outcomes[at].entry), metric)
    return significance_tests(estimates, metric, close)


def _with_seeds(estimate: Estimate, steps: list[Step], metric: Metric) -> Estimate:
    files = [file for step in steps if (file := step.folder / PER_USER).exists()]
    if not files:
        return estimate
    others = pooled(pd.concat(map(pd.read_parquet, files)))[metric.name]
    return replace(estimate, other_seeds=others.by_seed)
