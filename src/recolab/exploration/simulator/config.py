"""What the flags of `recolab simulate` and the parameters of its deployment fill."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from recolab.errors import InputError
from recolab.exploration.policies import registry
from recolab.exploration.policies.base import Settings
from recolab.exploration.simulator import learner
from recolab.models.base import LARGEST_SEED
from recolab.models.config import Config
from recolab.schema import Schema

BASELINE, POSTERIOR_MODEL = "greedy", "bpmf"


class Simulation(Schema):
    dataset: str = "demo"
    policies: list[str] | None = None
    model: str = POSTERIOR_MODEL
    settings: dict[str, dict[str, Any]] = {}  # by the name of a policy or of the model
    rounds: int = Field(30, ge=2, le=1000)
    users: int = Field(200, ge=10, le=1000)
    k: int = Field(3, ge=1, le=10)
    seeds: int = Field(4, ge=2, le=100)
    seed: int = Field(0, ge=0, le=LARGEST_SEED)
    out: Path | None = None
    dask: str | None = None
    storage: str | None = None

    @field_validator("policies", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        learner.configure(self.model, {})
        models = set(map(self.model_of, self.names))
        for name, settings in self.settings.items():
            if name not in (*self.names, *models):
                raise InputError(f"There are settings for {name}, which is not in this simulation.")
            (learner.configure if name in models else registry.configure)(name, settings)
        for name in self.names:
            if self.policy_settings(name).pool and not self.model_of(name):
                raise InputError(f"{name} has no model here, and so no pool of its best items.")
        return self

    @property
    def names(self) -> list[str]:
        """The baseline always joins."""
        return list(dict.fromkeys([BASELINE, *(self.policies or registry.POLICIES)]))

    def model_of(self, name: str) -> str | None:
        policy = registry.policy_class(name)
        return (
            POSTERIOR_MODEL
            if policy.needs_posterior
            else self.model
            if policy.needs_scores
            else None
        )

    def policy_settings(self, name: str) -> Settings:
        return registry.configure(name, self.settings.get(name, {}))

    def model_settings(self, name: str) -> Config | None:
        """Of that policy's model."""
        model = self.model_of(name)
        return learner.configure(model, self.settings.get(model, {})) if model else None
