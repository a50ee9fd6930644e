"""What a registered version keeps besides its model, so that it can be trained again."""

import json
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal, Self

from recolab.errors import InputError
from recolab.pipeline.config import Experiment
from recolab.pipeline.migration import config_from_format_1
from recolab.pipeline.plan import Plan
from recolab.pipeline.workspace import pin_frames
from recolab.schema import Schema
from recolab.tracking.registry import Version

FORMAT = 2


class Recipe(Schema):
    format: Literal[2] = 2
    config: dict[str, Any]  # of the comparison: its data, one task, its models and their settings
    data_version: str
    columns: list[str]  # of the rows that it learned from, by their roles
    last_time: datetime | None  # of those rows
    validation: float | None  # its settings' last score on the default split
    side_digests: dict[str, str] | None = None  # of its other files, by their roles
    untested_rows: int = 0  # those that it has learned since a test last judged it
    limits: dict[str, float] = {}  # on the data's change, as `retrain --save-limits` left them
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
        return cls.check(values, version.uri)

    @property
    def experiment(self) -> Experiment:
        return Experiment.check(self.config, "the champion's config")

    def pin_frames(self) -> None:
        """Keep the cache from dropping any DataFrame that a retraining will read."""
        experiment = self.experiment
        tables = experiment.data.users, experiment.data.items
        pin_frames([experiment.dataset, experiment.test, *tables])


def digest(*facts: Any) -> str:
    return sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def data_version(plan: Plan) -> str:
    """The log's hash, as DVC gives it, unless there are other files beside it."""
    sides = plan.side_digests
    return digest(plan.source.digest, sides) if sides else plan.source.digest
