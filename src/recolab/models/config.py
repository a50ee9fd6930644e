"""A model's hyperparameters, and the ranges that tuning searches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pydantic import Field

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
