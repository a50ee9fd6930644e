"""What the flags of `recolab simulate` and the parameters of its deployment fill."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from recolab.errors import InputError
from recolab.exploration.policies import registry
from recolab.exploration.policies.base import Settings
from recolab.exploration.simulator import learner
from recolab.models.config import LARGEST_SEED, Config
from recolab.models.registry import MODELS
from recolab.schema import Schema, offering

BASELINE, POSTERIOR_MODEL = "greedy", "bpmf"

PolicyNames = Annotated[
    list[Annotated[str, offering(registry.POLICIES)]], Field(title="Choose policies")
]


class Simulation(Schema):
    dataset: str = Field(
        "demo",
        description="The demo is a simulated store. Or name ratings in which some users rated "
        "every item, such as jester.",
    )
    policies: PolicyNames | None = Field(
        None, description="The policies to compare. By default, all. Greedy always joins."
    )
    model: Annotated[str, offering(MODELS)] = Field(
        POSTERIOR_MODEL, description="The recommender that is retrained after each round."
    )
    rounds: int = Field(30, ge=2, le=1000, description="The rounds of visits and retraining.")
    users: int = Field(200, ge=10, le=1000, description="The users, who each visit once a round.")
    k: int = Field(3, ge=1, le=10, description="The length of a slate.")
    seeds: int = Field(4, ge=2, le=100, description="The number of worlds that each policy meets.")
    seed: int = Field(0, ge=0, le=LARGEST_SEED, description="The seed of the first world.")
    settings: dict[str, dict[str, Any]] = Field(
        {}, description='Settings by policy or model, as in {"softmax": {"temperature": 0.5}}.'
    )
    out: Path | None = Field(None, description="Its folder. By default, runs/simulate-DATASET.")
    dask: str | None = Field(None, description="To work on Dask: local, or a scheduler's address.")
    storage: str | None = Field(None, description="A URL through which Dask's workers trade files.")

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
