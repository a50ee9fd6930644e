"""A model with its settings, and its way into the registry."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from recolab.files import read_json
from recolab.models import registry
from recolab.models.config import Config
from recolab.pipeline import lineage
from recolab.pipeline.plan import Entry, Plan
from recolab.pipeline.step import Step
from recolab.pipeline.steps.validate import DATA_DOCS
from recolab.production.recipe import Recipe, data_version
from recolab.production.refit import refit
from recolab.tracking.records import RunRecord
from recolab.tracking.registry import Registry, Version


@dataclass(frozen=True)
class Contender:
    entry: Entry
    config: Config
    epochs: int | None
    validation: float | None = None  # its score on the default split
    untested_rows: int = 0  # those that its refit learns, and that no test has judged

    @classmethod
    def of(cls, saved: Path) -> Self:
        facts = read_json(saved / "model.json")
        config = registry.configure(facts["name"], facts["task"], facts["settings"])
        return cls(Entry(facts["task"], facts["name"]), config, facts["provenance"]["epochs"])

    def refit(self, plan: Plan) -> Step:
        task, experiment = self.entry.task, plan.experiment
        arguments = {
            "validated": plan.validate,
            "model": self.entry.model,
            "config": self.config,
            "protocol": {  # an ensemble cuts and scores its hold-out as the comparison did
                "task": task,
                "allow_seen": plan.allows_seen(task),
                "k": experiment.k,
                "wanted_metric": experiment.metric,
                "split": experiment.split,
                "fraction": experiment.test_fraction,
            },
            "seed": experiment.seed,
            "epochs": self.epochs,
        }
        code = registry.modules(self.entry.model, self.config)
        return Step(f"{self.entry}/refit", refit, arguments, plan.place, code)

    def register(
        self,
        models: Registry,
        name: str,
        plan: Plan,
        config: dict[str, Any],
        reason: str,
        evidence: dict[str, float],
        limits: dict[str, float],
    ) -> Version:
        """Once its refit is done. A later retraining starts from `config` and `limits`."""
        step = self.refit(plan)
        facts = read_json(step.folder / "refit.json")
        parameters = {"model": self.entry.model, "chosen_epoch": self.epochs, "rows": facts["rows"]}
        parameters |= lineage.data_parameters(plan)
        record = RunRecord(
            key=lineage.key_on(plan, step.key),
            experiment=log_name(name),
            name=self.entry.model,
            parameters=parameters | {"reason": reason} | self.config.model_dump(),
            metrics=evidence,
            curve=[],
            dataset=lineage.dataset_record(plan),
            revision=lineage.revision(plan),
            seconds=facts["fit_seconds"],
            model_folder=step.folder / "model",
            files=[plan.validate.folder / DATA_DOCS],
        )
        recipe = Recipe(
            config=config,
            data_version=data_version(plan),
            columns=facts["columns"],
            last_time=facts["last_time"],
            validation=self.validation,
            side_digests=plan.side_digests,
            untested_rows=self.untested_rows,
            limits=limits,
        )
        recipe.pin_frames()
        description = f"{self.entry.model} on {facts['rows']:,} rows of {plan.label}"
        run_id = models.store.find_or_log(record)
        return models.register(name, run_id, recipe.model_dump_json(), description)


def log_name(name: str) -> str:
    """Of the MLflow experiment that records a name's promotions, and the refusals."""
    return f"{name} champions"
