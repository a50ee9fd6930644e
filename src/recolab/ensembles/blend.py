"""A weighted sum of other models, with the weights learned on an inner hold-out of its own.

    rating    a + Σ w_m ŷ_m,  by least squares with no weight below 0
    ranking   Σ w_m z_m,  where z is a member's scores for one user, standardised over the items;
              the weights, none below 0, make the held-out item likeliest under a softmax

Each member trains twice: without the hold-out, which also chooses its epoch, and then on all rows.
A member that knows nothing of a user or an item leaves its weight to the others.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from recolab.data.catalogue import Features
from recolab.data.encoding import Encoded
from recolab.ensembles.member import Member
from recolab.ensembles.stacking import HeldItems, HeldRatings, held_out
from recolab.errors import InputError
from recolab.models import registry
from recolab.models.base import AnyModel, Model, OnEpoch, Shape
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.types import ROLES, SIDES, Array, Bools, Floats, Ints, Role, Task

LEAST_WEIGHT = 1e-4  # so that a member still answers where no other can
USUAL_MEMBERS: dict[Task, tuple[str, ...]] = {
    "rating": ("bfm", "autorec", "item-knn"),
    "ranking": ("ease", "ials", "sasrec"),
}

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


class BlendConfig(Config):
    members: Names = USUAL_MEMBERS["rating"]
    member_settings: dict[str, dict[str, Any]] = {}  # changes to their defaults, by name

    task: ClassVar[Task] = "rating"

    @cached_property
    def member_configs(self) -> dict[str, Config]:
        """Of those that do the task."""
        able = (name for name in self.members if self.task in registry.model_class(name).configs)
        return {n: registry.configure(n, self.task, self.member_settings.get(n, {})) for n in able}

    @model_validator(mode="after")
    def _members_can_be_blended(self) -> Self:
        if "blend" in self.members or "blend" in self.member_settings:
            raise ValueError("blend cannot be a member of itself.")
        if strangers := sorted(set(self.member_settings) - {*self.member_configs, *self.members}):
            raise ValueError(f"member_settings has {strangers[0]}, which is not in members.")
        return self


class BlendRankingConfig(BlendConfig):
    members: Names = USUAL_MEMBERS["ranking"]

    task = "ranking"


class Blend(Model[BlendConfig]):
    """A weighted sum of other models."""

    configs = {"rating": BlendConfig, "ranking": BlendRankingConfig}
    learned = ("weights", "offset")
    learns_from = SIDES
    uses_weights = uses_days = draws_lots = True
    serves_histories = ("rating", "ranking")

    @classmethod
    def members(cls, config: BlendConfig) -> tuple[str, ...]:
        return config.members

    @classmethod
    def feature_roles(cls, config: BlendConfig) -> tuple[Role, ...]:
        taken = {role for kind, own in _kinds(config) for role in kind.feature_roles(own)}
        return tuple(role for role in ROLES if role in taken)

    @cached_property
    def team(self) -> dict[str, Member]:
        configs = self.config.member_configs
        return {name: self._member(name, own) for name, own in configs.items() if self._takes(name)}

    @property
    def serves_history(self) -> bool:
        return any(member.model.serves_history for member in self.team.values())

    def uses_ids(self, role: Role) -> bool:
        return any(member.model.uses_ids(role) for member in self.team.values())

    def fit(self, on_epoch: OnEpoch | None = None) -> None:
        configs = {name: member.model.config for name, member in self.team.items()}
        epochs: dict[str, int | None] = dict.fromkeys(configs)
        weights: Floats = np.zeros(len(configs))
        self.offset: Floats = np.zeros(())
        rng = np.random.default_rng([self.seed, 3])
        if (held := held_out(self.data, self.task, self.has_order, rng)).any():
            judge = (HeldRatings if self.task == "rating" else HeldItems)(self, held, rng)
            trials = {name: self._member(name, own, ~held) for name, own in configs.items()}
            epochs = {name: trial.fit_to(judge.merit) for name, trial in trials.items()}
            weights, self.offset = judge.weights(list(trials.values()))
        self.weights = np.maximum(weights, LEAST_WEIGHT) if weights.any() else _even(len(weights))
        for name, member in self.team.items():
            member.fit_for(epochs[name])

    def _takes(self, name: str) -> bool:
        """The usual members are those that suit the data. Any others are refused if they do not."""
        has_ratings = not np.isnan(self.data.ratings).all()
        facts = has_ratings, self.has_order, bool(self.features.roles)
        # The rule on seen items is not a model's to know. Without them, `repeat` is `popular`.
        reason = registry.obstacle(name, self.task, *facts, allow_seen=True)
        if reason and self.config.members != USUAL_MEMBERS[self.task]:
            raise InputError(f"{name} cannot be a member of this blend: {reason}.")
        return not reason

    def _member(self, name: str, config: Config, kept: Bools | None = None) -> Member:
        kind = registry.model_class(name)
        data = self.data if kept is None else self.data.where(kept)
        if not kind.uses_weights:
            data = replace(data, weights=None)
        model = kind(config, self.task, data, self.seed)
        model.weighting, model.skipped, model.days = self.weighting, self.skipped, self.days
        model.has_context, model.has_order = self.has_context, self.has_order
        model.features = features = self.features.only(kind.feature_roles(config))
        if kept is not None:
            model.days = self.days[kept]
            if features.encoders["context"]:
                context: Encoded = features.tables["context"].take(np.flatnonzero(kept))
                model.features = features.having("context", context)
        return Member(model)

    def with_features(self, features: Features) -> Self:
        blend = super().with_features(features)
        blend.team = {name: member.with_features(features) for name, member in self.team.items()}
        return blend

    def score_items(self, queries: Queries) -> Floats:
        return self._mixed([m.items(queries)[:, : self.n_items] for m in self.team.values()])

    def score_pairs(self, queries: Queries, rows: Ints, items: Ints) -> Floats:
        if self.task == "ranking":
            return super().score_pairs(queries, rows, items)
        return self._mixed([member.pairs(queries, rows, items) for member in self.team.values()])

    def _mixed(self, opinions: list[Floats]) -> Floats:
        """NaN is a member's having none."""
        total, voiced = np.zeros((2, *opinions[0].shape), np.float32)
        for weight, opinion in zip(self.weights.tolist(), opinions, strict=True):
            has_one = ~np.isnan(opinion)
            total += weight * np.where(has_one, opinion, 0)
            voiced += weight * has_one
        total *= float(self.weights.sum()) / np.maximum(voiced, LEAST_WEIGHT)
        if self.task == "ranking":
            return np.asarray(total)
        return np.where(voiced > 0, total + float(self.offset), np.float32(self.scale.mean))

    def similarities(self, items: Ints) -> Floats | None:
        """For each item, those of the weightiest member that has any."""
        members, scores = list(self.team.values()), None
        for member in (members[at] for at in np.argsort(self.weights)):
            rows = np.flatnonzero(member.scorer.can_score("item", items))
            if (alike := member.model.similarities(items[rows])) is not None:
                scores = np.full((len(items), self.n_items), -np.inf) if scores is None else scores
                scores[rows] = -np.inf
                scores[rows, : alike.shape[1]] = alike
        return scores

    def arrays(self) -> dict[str, Array]:
        """With the members' whole settings, so that a later default cannot change a saved one."""
        models = {name: member.model for name, member in self.team.items()}
        settings = {name: model.config.model_dump(mode="json") for name, model in models.items()}
        learned = {
            f"{n}/{key}": a for n, model in models.items() for key, a in model.arrays().items()
        }
        return super().arrays() | learned | {"members": np.array(json.dumps(settings))}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        self.team = {}
        for name, settings in json.loads(str(arrays["members"])).items():
            self.team[name] = self._member(name, registry.configure(name, self.task, settings))
            own = {k.partition("/")[2]: a for k, a in arrays.items() if k.startswith(f"{name}/")}
            self.team[name].model.restore(own)

    @classmethod
    def obstacle(cls, config: BlendConfig, shape: Shape) -> str | None:
        if unable := [name for name in config.members if name not in config.member_configs]:
            return f"its member {unable[0]} does not do {config.task}"
        reasons = (kind.obstacle(own, shape) for kind, own in _kinds(config))
        found = (
            (name, why) for name, why in zip(config.member_configs, reasons, strict=True) if why
        )
        return next((f"of its member {name}, {why}" for name, why in found), None)

    @classmethod
    def estimate_seconds(cls, config: BlendConfig, task: Task, shape: Shape) -> float:
        return 2 * sum(kind.estimate_seconds(own, task, shape) for kind, own in _kinds(config))


def _kinds(config: BlendConfig) -> list[tuple[type[AnyModel], Config]]:
    return [(registry.model_class(name), own) for name, own in config.member_configs.items()]


def _even(count: int) -> Floats:
    return np.full(count, 1 / count)
