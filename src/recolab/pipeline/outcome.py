"""Read the results of finished models, rank them, and test their differences."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from recolab.evaluation.per_user import PER_USER, pooled
from recolab.evaluation.significance import close_calls, significance_tests
from recolab.files import read_json
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import Metric
from recolab.pipeline.config import Experiment, merged
from recolab.pipeline.lineup import Entry
from recolab.pipeline.plan import Plan, Round
from recolab.pipeline.step import Step
from recolab.pipeline.steps.answer import COST
from recolab.pipeline.steps.train import TRAINING, TUNING
from recolab.training.tuning import Trial
from recolab.yaml_text import as_yaml

TUNED_HEADING = """\
# Paste these into params.yaml, or put `--config THIS_FILE` in the place of `--tune N`.
# A model with {} keeps its defaults.
"""


@dataclass(frozen=True)
class Outcome:
    """One model's results. Its metrics pool all folds and seeds, and the rest is the first's."""

    plan: Plan
    entry: Entry

    @cached_property
    def overall(self) -> Step:
        return self.plan.evaluations(self.entry)[-1]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return dict(read_json(self.overall.folder / "metrics.json"))

    @cached_property
    def estimate(self) -> Estimate:
        metric = self.plan.metric(self.entry.task)
        rows = pd.read_parquet(
            self.overall.folder / PER_USER, filters=[("metric", "==", metric.name)]
        )
        return pooled(rows)[metric.name]

    @cached_property
    def training(self) -> dict[str, Any]:
        return dict(read_json(self.plan.train(self.entry).folder / TRAINING))

    @property
    def training_seconds(self) -> float:
        """The total training time of all folds and seeds."""
        steps = (self.plan.train(self.entry, round) for round in self.plan.rounds(self.entry))
        return float(sum(read_json(s.folder / TRAINING)["fit_seconds"] for s in steps))

    @property
    def cost(self) -> dict[str, float]:
        """The training and serving costs. A user's function saves no model, so has only a time."""
        file = self.plan.train(self.entry).folder / COST
        serving = read_json(file) if file.exists() else {}
        return {"fit_seconds": self.training["fit_seconds"], **serving}

    def tuning(self, fold: int = 1) -> tuple[list[Trial], int]:
        """Return the tuning trials, if there were any, and the index of the best."""
        if not (path := self.plan.train(self.entry, Round(fold)).folder / TUNING).exists():
            return [], 0
        saved = read_json(path)
        return list(map(Trial.of, saved["trials"])), saved["best"]

    @property
    def tuned_settings(self) -> dict[str, Any]:
        trials, best = self.tuning()
        return trials[best].settings if trials else {}


def tuned_yaml(experiment: Experiment, outcomes: list[Outcome]) -> str:
    """Return the run's `settings` block with the tuned hyperparameters, or "" if none were."""
    if not any(outcome.tuning()[0] for outcome in outcomes):
        return ""
    settings = experiment.model_dump(mode="json")["settings"]
    for outcome in (each for each in outcomes if each.entry.model not in each.plan.own):
        changes = {outcome.entry.task: outcome.tuned_settings} if outcome.tuned_settings else {}
        settings = merged(settings, {outcome.entry.model: changes})
    return TUNED_HEADING + as_yaml({"settings": settings}, flow=None)


def ranked(plan: Plan, entries: Iterable[Entry]) -> list[Outcome]:
    """Sort one task's entries by validation. A tie goes to the earlier, and a table comes last."""

    def score(outcome: Outcome) -> float:
        metric = plan.metric(outcome.entry.task)
        return metric.sign * outcome.metrics.get(f"validation_{metric}", -metric.sign * math.inf)

    return sorted((Outcome(plan, entry) for entry in entries), key=score, reverse=True)


def more_seeds(plan: Plan, finished: Collection[Entry]) -> dict[Step, Entry]:
    """Return the steps that train extra seeds for the models in a close call, with their models.

    Extra seeds can only widen a lead's confidence interval. They never change a score or the
    choice.
    """
    steps: dict[Step, Entry] = {}
    for task in dict.fromkeys(entry.task for entry in finished):
        outcomes = ranked(plan, (entry for entry in finished if entry.task == task))
        if close := close_calls([o.estimate for o in outcomes], plan.metric(task), task):
            for entry in (outcomes[at].entry for at in (0, *close)):
                steps |= dict.fromkeys(plan.reseeds(entry), entry)
    return steps


def tested(plan: Plan, outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """Return the leaderboard's significance columns for one task's ranked models."""
    task, estimates = outcomes[0].entry.task, [outcome.estimate for outcome in outcomes]
    close = close_calls(estimates, metric := plan.metric(task), task)
    for at in (0, *close) if close else ():
        estimates[at] = _with_seeds(estimates[at], plan.reseeds(outcomes[at].entry), metric)
    return significance_tests(estimates, metric, close)


def _with_seeds(estimate: Estimate, steps: list[Step], metric: Metric) -> Estimate:
    """A seed counts only if it has every fold, or the folds' differences would pass for its own."""
    lacking = {step.arguments["seed"] for step in steps if not (step.folder / PER_USER).exists()}
    files = [step.folder / PER_USER for step in steps if step.arguments["seed"] not in lacking]
    if not files:
        return estimate
    others = pooled(pd.concat(map(pd.read_parquet, files)))[metric.name]
    return replace(estimate, other_seeds=others.by_seed)
