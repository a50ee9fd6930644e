"""A simulation's config, which comes from the flags of `recolab simulate` or its deployment."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from recolab.errors import InputError
from recolab.exploration.policies import registry
from recolab.exploration.policies.base import Settings
from recolab.exploration.simulator import learner
from recolab.models.config import LARGEST_SEED, Config
from recolab.models.registry import names as model_names
from recolab.schema import ONE_OR_MANY, Schema, offering

BASELINE, POSTERIOR_MODEL = "greedy", "bpmf"

PolicyNames = Annotated[
    list[Annotated[str, offering(registry.POLICIES)]], Field(title="Choose policies")
]


class Simulation(Schema):
    dataset: str = Field(
        "demo",
        description="The demo is a simulated store. You can also name ratings in which some users "
        "rated every item, such as jester.",
    )
    policies: Annotated[PolicyNames | None, ONE_OR_MANY] = Field(
        None, description="The policies to compare. The default is all; greedy is always included."
    )
    model: Annotated[str, offering(model_names())] = Field(
        POSTERIOR_MODEL, description="The recommender that is retrained after each round."
    )
    rounds: int = Field(30, ge=2, le=1000, description="The number of rounds of retraining.")
    users: int = Field(200, ge=10, le=1000, description="The number of visitors in each round.")
    k: int = Field(3, ge=1, le=10, description="The length of a slate.")
    seeds: int = Field(4, ge=2, le=100, description="The number of seeds to run for each policy.")
    seed: int = Field(0, ge=0, le=LARGEST_SEED, description="The first seed.")
    settings: dict[str, dict[str, Any]] = Field(
        {}, description='Settings by policy or model, as in {"softmax": {"temperature": 0.5}}.'
    )
    out: Path | None = Field(None, description="The output folder, or runs/simulate-DATASET.")
    dask: str | None = Field(None, description="Run on Dask: local, or a scheduler's address.")
    storage: str | None = Field(None, description="A URL at which Dask's workers share files.")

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
                raise InputError(f"{name} has no model here, so `pool` cannot be set for it.")
        return self

    @property
    def names(self) -> list[str]:
        """Return the policies to simulate, which always include the baseline."""
        return list(dict.fromkeys([BASELINE, *(self.policies or registry.POLICIES)]))

    def model_of(self, name: str) -> str | None:
        policy = registry.policy_class(name)
        if policy.needs_posterior:
            return POSTERIOR_MODEL
        return self.model if policy.needs_scores else None

    def policy_settings(self, name: str) -> Settings:
        return registry.configure(name, self.settings.get(name, {}))

    def model_settings(self, name: str) -> Config | None:
        """Return the config of the named policy's model, or None if it uses no model."""
        model = self.model_of(name)
        return learner.configure(model, self.settings.get(model, {})) if model else None
