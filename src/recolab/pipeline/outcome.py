"""What one model's finished steps have left, for those who log it and report it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from recolab.evaluation.per_user import PER_USER, pooled
from recolab.files import read_json
from recolab.metrics.estimate import Estimate
from recolab.pipeline.config import Experiment, merged
from recolab.pipeline.plan import Entry, Plan, Round
from recolab.pipeline.step import Step
from recolab.pipeline.steps.answer import COST
from recolab.pipeline.steps.train import TUNING
from recolab.training.tuning import Trial
from recolab.yaml_text import as_yaml

TUNED_HEADING = """\
# Paste these into params.yaml, or put `--config THIS_FILE` in the place of `--tune N`.
# A model with {} keeps its defaults.
"""


@dataclass(frozen=True)
class Outcome:
    """Metrics are of all its rounds together, and the rest is of the first."""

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
        return dict(read_json(self.plan.train(self.entry).folder / "training.json"))

    @property
    def training_seconds(self) -> float:
        """The time that all its rounds took to train."""
        steps = (self.plan.train(self.entry, round) for round in self.plan.rounds(self.entry))
        return float(sum(read_json(s.folder / "training.json")["fit_seconds"] for s in steps))

    @property
    def cost(self) -> dict[str, float]:
        """A user's function has only its time, as it saves no model."""
        file = self.plan.train(self.entry).folder / COST
        serving = read_json(file) if file.exists() else {}
        return {"fit_seconds": self.training["fit_seconds"], **serving}

    def tuning(self, fold: int = 1) -> tuple[list[Trial], int]:
        """The trials, if there were any, and the number of the best."""
        if not (path := self.plan.train(self.entry, Round(fold)).folder / TUNING).exists():
            return [], 0
        saved = read_json(path)
        return list(map(Trial.of, saved["trials"])), saved["best"]

    @property
    def tuned_settings(self) -> dict[str, Any]:
        trials, best = self.tuning()
        return trials[best].settings if trials else {}


def tuned_yaml(experiment: Experiment, outcomes: list[Outcome]) -> str:
    """The run's whole `settings` block with the winning trials in it, if anything was tuned."""
    if not any(outcome.tuning()[0] for outcome in outcomes):
        return ""
    settings = experiment.model_dump(mode="json")["settings"]
    for outcome in outcomes:
        changes = {outcome.entry.task: outcome.tuned_settings} if outcome.tuned_settings else {}
        settings = merged(settings, {outcome.entry.model: changes})
    return TUNED_HEADING + as_yaml({"settings": settings}, flow=None)
