"""What a registered version keeps besides its model, so that it can be trained again."""

import json
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal, Self

from recolab.errors import InputError
from recolab.pipeline.config import Experiment
from recolab.pipeline.plan import Plan
from recolab.schema import Schema
from recolab.tracking.registry import Version

FORMAT = 1


class Recipe(Schema):
    format: Literal[1] = 1
    config: dict[str, Any]  # of the comparison: its data, one task, its models and their settings
    data_version: str
    columns: list[str]  # of the rows that it learned from, by their roles
    last_time: datetime | None  # of those rows
    validation: float | None  # its settings' last score on the default split

    @classmethod
    def of(cls, version: Version) -> Self:
        if version.recipe is None:
            raise InputError(
                f"{version.uri} was not made by `recolab promote`, so its data is unknown."
            )
        if (values := json.loads(version.recipe))["format"] > FORMAT:
            raise InputError(f"{version.uri} is from a newer recolab. Upgrade recolab.")
        return cls.check(values, version.uri)

    @property
    def experiment(self) -> Experiment:
        return Experiment.check(self.config, "the champion's config")


def digest(*facts: Any) -> str:
    return sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def data_version(plan: Plan) -> str:
    """The log's hash, as DVC gives it, unless there are other files beside it."""
    sides = plan.side_digests
    return digest(plan.source.digest, sides) if sides else plan.source.digest
