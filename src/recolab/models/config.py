"""A model's hyperparameters, and the ranges that tuning searches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import Field, field_serializer, field_validator

from recolab.data.durations import DAY, parse_duration
from recolab.schema import Schema

LARGEST_SEED = 2**32 - 1
MOST_VALIDATION_USERS = 5000  # so that scoring after every epoch stays quick


@dataclass(frozen=True)
class Span:
    """A search range, on a log scale unless it starts at 0. Integer ends give integers."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:g}..{self.high:g}"


@dataclass(frozen=True)
class Around:
    """A search range within `factor` times above or below the model's default `penalty`."""

    factor: float

    def __str__(self) -> str:
        return f"x{1 / self.factor:.2g}..x{self.factor:g}"


@dataclass(frozen=True)
class Choice:
    """A list of values for tuning to try."""

    values: tuple[str | int, ...]

    def __str__(self) -> str:
        return "|".join(map(str, self.values))


Search = Mapping[str, Span | Around | Choice]


class Config(Schema):
    """A model's hyperparameters. Their defaults are stated here and nowhere else."""

    search: ClassVar[Search] = {}

    def having(self, settings: Mapping[str, Any]) -> Self:
        """Return a copy with these settings, which may be written as in JSON."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return self.model_validate(given | dict(settings)) if settings else self


class DecayConfig(Config):
    """An event counts half as much for every `half_life` days that have passed since."""

    half_life: float | None = Field(None, gt=0, allow_inf_nan=True)  # None is chosen on validation

    @field_validator("half_life", mode="before")
    @classmethod
    def _in_days(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return math.inf if given.lower() == "inf" else parse_duration(given, "half_life") / DAY

    @field_serializer("half_life", when_used="json")
    def _without_infinity(self, days: float | None) -> float | str | None:
        return "inf" if days == math.inf else days  # JSON has no such number


class EpochConfig(Config):
    epochs: int | None = Field(None, ge=1)  # exactly this many; None uses early stopping
    max_epochs: int = Field(40, ge=1)
    patience: int = Field(5, ge=1)  # epochs without a better validation score before stopping

    @property
    def planned_epochs(self) -> int:
        """Return the length of the learning-rate schedule, which early stopping may cut short."""
        return self.epochs or self.max_epochs

    def goes_on(self, epoch: int, best: int) -> bool:
        """Say whether to train on. Patience starts late, as the first epochs can be a plateau."""
        return epoch - max(self.epochs or best, self.patience) < self.patience
