"""An ensemble: a weighted sum of other models, with weights that are learned by stacking.

    rating    a + Σ w_m ŷ_m
    ranking   Σ w_m z_m,  where z is a member's scores for one user, standardised over the items

Each member trains twice: without a hold-out, which chooses its epoch, half-life and weight, and
then on all rows. A member that cannot score a user or an item leaves its weight to the others.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from recolab.ensembles.member import Member
from recolab.errors import InputError
from recolab.models import abilities, registry
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Model, Traits
from recolab.models.config import Config
from recolab.models.iterative import fit_with
from recolab.models.queries import Queries
from recolab.schema import ONE_OR_MANY
from recolab.types import ROLES, SIDES, Array, Floats, Ints, Role, Task

if TYPE_CHECKING:
    from recolab.training.trainer import Training

LEAST_WEIGHT = 1e-4  # so that a member still answers where no other can
USUAL_MEMBERS: dict[Task, tuple[str, ...]] = {
    "rating": ("bfm", "autorec", "item-knn"),
    "ranking": ("ease", "ials", "sasrec"),
}

Names = Annotated[tuple[str, ...], ONE_OR_MANY, Field(min_length=1)]


class BlendConfig(Config):
    members: Names = USUAL_MEMBERS["rating"]
    member_settings: dict[str, dict[str, Any]] = {}  # changes to their defaults, by name

    task: ClassVar[Task] = "rating"

    @cached_property
    def member_configs(self) -> dict[str, Config]:
        """The config of each member that does the task."""
        able = (name for name in self.members if self.task in registry.model_class(name).configs)
        return {n: registry.configure(n, self.task, self.member_settings.get(n, {})) for n in able}

    @model_validator(mode="after")
    def _members_can_be_blended(self) -> Self:
        if "blend" in self.members or "blend" in self.member_settings:
            raise ValueError("blend cannot be a member of itself.")
        if unknown := sorted(set(self.member_settings) - {*self.member_configs, *self.members}):
            raise ValueError(f"member_settings has {unknown[0]}, which is not in members.")
        if any(own.get("propensity_weights") for own in self.member_settings.values()):
            raise ValueError("A member of a blend cannot take propensity_weights.")
        return self


class BlendRankingConfig(BlendConfig):
    members: Names = USUAL_MEMBERS["ranking"]

    task = "ranking"


class Blend(Model[BlendConfig]):
    """An ensemble: a weighted sum of other models."""

    configs = {"rating": BlendConfig, "ranking": BlendRankingConfig}
    traits = Traits(
        uses_weights=True, uses_days=True, learns_from=SIDES, serves_histories=("rating", "ranking")
    )
    learned = ("weights", "offset")

    @classmethod
    def traits_with(cls, config: BlendConfig) -> Traits:
        configs = config.member_configs.items()
        own = [abilities.traits_of(registry.model_class(name), each) for name, each in configs]
        return replace(
            cls.traits,
            learns_from=tuple(role for role in ROLES if any(role in t.learns_from for t in own)),
            serves_histories=tuple(task for t in own for task in t.serves_histories),
            uses_times=any(t.uses_times for t in own),
            members=config.members,
        )

    @cached_property
    def members(self) -> dict[str, Member]:
        configs = self.config.member_configs.items()
        return {name: Member(name, own, self) for name, own in configs if self._suits(name)}

    def _suits(self, name: str) -> bool:
        """A default member that does not suit the data is left out, and a named one is refused."""
        data = self.data
        has_ratings, has_attributes = not np.isnan(data.ratings).all(), bool(data.features.roles)
        # Dates and the rule on seen items are not a model's to know. Without them, `trending` and
        # `repeat` are `popular`.
        situation = registry.Situation(has_ratings, data.has_order, True, has_attributes, True)
        reason = registry.skip_reason(name, self.task, situation)
        if reason and self.config.members != USUAL_MEMBERS[self.task]:
            raise InputError(f"{name} cannot be a member of this blend: {reason}.")
        return not reason

    def uses_ids(self, role: Role) -> bool:
        return any(abilities.uses_ids(member.model, role) for member in self.members.values())

    def fit(self) -> None:
        """With nothing to hold out, the members run all their epochs and weigh the same."""
        self.weigh(np.zeros(len(self.members)))
        for member in self.members.values():
            member.model.fit()

    def fit_members(self, training: "Training", rows: pd.DataFrame) -> None:
        from recolab.ensembles.stacking import stack  # which a served blend does not need

        if not (windows := training.hold_outs(rows)):
            self.fit()
            return
        settings = dict(self.config.member_settings)
        for name, member in self.members.items():
            alone = replace(training, name=name, config=member.model.config)
            if chosen := alone.settings_for(windows):
                settings[name] = settings.get(name, {}) | chosen
                self.members[name] = Member(name, alone.config.having(chosen), self)
        training = training.having({"member_settings": settings})
        epochs, weights, offset = stack(training, windows[-1])
        self.weigh(weights, offset)
        for name, member in self.members.items():
            fit_with(member.model, training.until(epochs[name]))

    def weigh(self, weights: Floats, offset: float = 0) -> None:
        even = np.full(len(weights), 1 / len(weights))
        self.weights = np.maximum(weights, LEAST_WEIGHT) if weights.any() else even
        self.offset = np.array(offset, float)

    def score(self, queries: Queries) -> Floats:
        n_items = self.data.n_scored_items
        return self._mixed([m.block(queries)[:, :n_items] for m in self.members.values()])

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self.task == "ranking":
            return abilities.pairs_from_blocks(self, queries, rows, items)
        return self._mixed([member.pairs(queries, rows, items) for member in self.members.values()])

    def _mixed(self, scores: list[Floats]) -> Floats:
        """Add up the members' scores. A member returns NaN for what it cannot score."""
        total, present = np.zeros((2, *scores[0].shape), np.float32)
        for weight, own in zip(self.weights.tolist(), scores, strict=True):
            has_one = ~np.isnan(own)
            total += weight * np.where(has_one, own, 0)
            present += weight * has_one
        total *= float(self.weights.sum()) / np.maximum(present, LEAST_WEIGHT)
        if self.task == "ranking":
            return np.asarray(total)
        return np.where(present > 0, total + float(self.offset), np.float32(self.data.scale.mean))

    def similarities(self, items: Ints) -> Floats | None:
        """Each item takes the similarities of the heaviest member that has any for it."""
        members, scores = list(self.members.values()), None
        for member in (members[at] for at in np.argsort(self.weights)):
            rows = np.flatnonzero(member.scorer.can_score("item", items))
            if (alike := abilities.similarities(member.model, items[rows])) is not None:
                if scores is None:
                    scores = np.full((len(items), self.data.n_scored_items), -np.inf)
                scores[rows] = -np.inf
                scores[rows, : alike.shape[1]] = alike
        return scores

    def arrays(self) -> dict[str, Array]:
        """The members' whole settings are saved too, so that a later default cannot change them."""
        models = {name: member.model for name, member in self.members.items()}
        settings = {name: model.config.model_dump(mode="json") for name, model in models.items()}
        learned = {
            f"{n}/{key}": a for n, model in models.items() for key, a in model.arrays().items()
        }
        return super().arrays() | learned | {"members": np.array(json.dumps(settings))}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        self.members = {}
        for name, settings in json.loads(str(arrays["members"])).items():
            self.members[name] = Member(name, registry.configure(name, self.task, settings), self)
            own = {k.partition("/")[2]: a for k, a in arrays.items() if k.startswith(f"{name}/")}
            self.members[name].model.restore(own)

    @classmethod
    def cost(cls, config: BlendConfig, task: Task, shape: Shape) -> Cost:
        if unable := [name for name in config.members if name not in config.member_configs]:
            return Cost(skip_reason=f"its member {unable[0]} does not do {task}")
        seconds = 0.0
        for name, own in config.member_configs.items():
            cost = abilities.cost_of(registry.model_class(name), own, task, shape)
            if cost.skip_reason:
                return Cost(skip_reason=f"of its member {name}, {cost.skip_reason}")
            seconds += 2 * cost.seconds
        return Cost(seconds)
