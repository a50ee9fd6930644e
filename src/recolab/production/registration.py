"""Register a candidate in MLflow, with the recipe that lets it be retrained."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from recolab import storage
from recolab.errors import InputError
from recolab.files import read_json
from recolab.models import registry
from recolab.models.config import Config
from recolab.pipeline import lineage
from recolab.pipeline.config import Experiment
from recolab.pipeline.hashing import digest
from recolab.pipeline.lineup import Entry
from recolab.pipeline.plan import Plan
from recolab.pipeline.run_folder import config_from_format_1
from recolab.pipeline.step import Step
from recolab.pipeline.steps.validate import DATA_DOCS
from recolab.pipeline.workspace import pin_frames
from recolab.production.refit import refit
from recolab.ranking.index import IndexFacts
from recolab.ranking.trained import Provenance
from recolab.schema import Schema
from recolab.tracking.registry import Registry, Version
from recolab.tracking.store import RunRecord

FORMAT = 2
ComparedModel = Literal["champion", "refit", "challenger"]


class Recipe(Schema):
    format: Literal[2] = 2
    config: dict[str, Any]  # the comparison's data, task, split, scenario, models and settings
    data_version: str
    columns: list[str]  # the roles of the training rows' columns
    last_time: datetime | None  # the time of the latest training row
    validation: float | None  # the latest score of these settings on the recipe's split
    side_digests: dict[str, str] | None = None  # the hashes of the other data files, by role
    untested_rows: int = 0  # how many rows it has learned since it was last tested
    limits: dict[str, float] = {}  # the drift limits that `retrain --save-limits` saved
    chosen: list[str] | None = None  # the settings that validation chose; an older one has none
    migrated: bool = False  # it was registered in format 1, when logs were read by other rules

    @classmethod
    def of(cls, version: Version) -> Self:
        if version.recipe is None:
            raise InputError(
                f"{version.uri} was not made by `recolab promote`, so its data is unknown."
            )
        if (values := json.loads(version.recipe))["format"] > FORMAT:
            raise InputError(f"{version.uri} is from a newer recolab. Upgrade recolab.")
        if values["format"] == 1:
            config = config_from_format_1(values["config"], values["columns"])
            values |= {"format": FORMAT, "config": config, "migrated": True}
        # With no split, a hold-out is cut as the literature does. The scenario must be stated,
        # or it would be left to the data.
        values["config"] = {"scenario": "for-you"} | values["config"]
        return cls.check(values, version.uri)

    @property
    def experiment(self) -> Experiment:
        return Experiment.check(self.config, "the champion's config")

    def pin_frames(self) -> None:
        """Keep the cache from dropping any DataFrame that a retraining will read."""
        experiment = self.experiment
        tables = experiment.data.users, experiment.data.items
        pin_frames([experiment.dataset, experiment.test, *tables])


def data_version(plan: Plan) -> str:
    """Return DVC's hash of the log, combined with the hashes of any other data files."""
    sides = plan.side_digests
    return digest(plan.source.digest, sides) if sides else plan.source.digest


@dataclass(frozen=True)
class Decision:
    """A promotion decision: which model won, why, and on what figures."""

    winner: ComparedModel
    reason: str
    evidence: dict[str, float] = field(default_factory=dict)

    @staticmethod
    def experiment(name: str) -> str:
        """Return the MLflow experiment that records the decisions on a registered model."""
        return f"{name} champions"

    def record(self, plan: Plan, name: str, key: str, run_name: str) -> RunRecord:
        return RunRecord(
            key=key,
            experiment=self.experiment(name),
            name=run_name,
            parameters=lineage.data_parameters(plan) | {"reason": self.reason},
            metrics=self.evidence,
            curve=[],
            dataset=lineage.dataset_record(plan),
            revision=lineage.revision(plan),
        )


@dataclass(frozen=True)
class Candidate:
    """A model, with its settings, that may become the champion."""

    entry: Entry
    config: Config
    epochs: int | None
    validation: float | None = None  # its score on the recipe's split
    untested_rows: int = 0  # how many of its refit's rows no test has covered
    fallback_half_life: float | None = None
    chosen: tuple[str, ...] = ()  # the settings that validation chose

    @classmethod
    def of(cls, saved: Path) -> Self:
        facts = storage.read(saved).description
        config = registry.configure(facts["name"], facts["task"], facts["settings"])
        entry, how = Entry(facts["task"], facts["name"]), Provenance(**facts["provenance"])
        return cls(entry, config, how.epochs, fallback_half_life=how.fallback_half_life)

    def refit(self, plan: Plan) -> Step:
        task, experiment = self.entry.task, plan.experiment
        arguments = {
            "validated": plan.validate,
            "model": self.entry.model,
            "config": self.config,
            "task": task,
            # An ensemble cuts and scores its hold-out as the comparison did.
            "options": experiment.split_options(task),
            "metric": plan.metric(task),
            "k": experiment.k,
            "fallback_half_life": self.fallback_half_life,
            "seed": experiment.seed,
            "epochs": self.epochs,
        }
        code = registry.modules(self.entry.model, self.config)
        return Step(f"{self.entry}/refit", refit, arguments, plan.place, code)

    def register(
        self, models: Registry, name: str, plan: Plan, decision: Decision, **recipe_fields: Any
    ) -> Version:
        """Register the finished refit. `recipe_fields` are the recipe's `config` and `limits`."""
        step = self.refit(plan)
        facts = read_json(step.folder / "refit.json")
        recipe = Recipe(
            data_version=data_version(plan),
            columns=facts["columns"],
            last_time=facts["last_time"],
            validation=self.validation,
            side_digests=plan.side_digests,
            untested_rows=self.untested_rows,
            chosen=list(self.chosen),
            **recipe_fields,
        )
        recipe.pin_frames()
        record = decision.record(plan, name, lineage.key_on(plan, step.key), self.entry.model)
        parameters = {"model": self.entry.model, "chosen_epoch": self.epochs, "rows": facts["rows"]}
        index = IndexFacts(**facts["index"]) if facts["index"] else None
        record = replace(
            record,
            metrics={**record.metrics, **({"index_recall": index.recall} if index else {})},
            parameters=parameters | record.parameters | self.config.model_dump(),
            seconds=facts["fit_seconds"],
            model_folder=step.folder / "model",
            files=[plan.validate.folder / DATA_DOCS],
        )
        description = f"{self.entry.model} on {facts['rows']:,} rows of {plan.label}"
        if index:
            description += f". {index}".removesuffix(".")
        run_id = models.store.find_or_log(record)
        return models.register(name, run_id, recipe.model_dump_json(), description)
