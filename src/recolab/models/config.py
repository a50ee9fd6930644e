"""A model's settings, and the ranges within which tuning may move them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pydantic import Field

from recolab.schema import Schema

LARGEST_SEED = 2**32 - 1
MOST_VALIDATION_USERS = 5000  # so that scoring after every epoch stays quick


@dataclass(frozen=True)
class Span:
    """Searched on a log scale, unless it starts at 0. Whole ends give whole numbers."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:g}..{self.high:g}"


@dataclass(frozen=True)
class Around:
    """Up to `factor` times above or below the `penalty` that the model takes from the data."""

    factor: float

    def __str__(self) -> str:
        return f"x{1 / self.factor:.2g}..x{self.factor:g}"


@dataclass(frozen=True)
class Choice:
    values: tuple[str | int, ...]

    def __str__(self) -> str:
        return "|".join(map(str, self.values))


Search = Mapping[str, Span | Around | Choice]


class Config(Schema):
    """A model's settings. Its defaults live here and nowhere else."""

    search: ClassVar[Search] = {}


class EpochConfig(Config):
    epochs: int | None = Field(None, ge=1)  # exactly this many; None lets validation choose
    max_epochs: int = Field(40, ge=1)
    patience: int = Field(5, ge=1)  # epochs without a better validation score before stopping

    @property
    def planned_epochs(self) -> int:
        """The length of the learning-rate schedule, wherever training stops along it."""
        return self.epochs or self.max_epochs

    def goes_on(self, epoch: int, best: int) -> bool:
        """Factors start near zero, so the first epochs can be a plateau that is not the end."""
        return epoch - max(self.epochs or best, self.patience) < self.patience
