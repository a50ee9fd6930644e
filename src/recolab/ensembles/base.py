"""What `blend` and `ranker` share: members that are configured, trained and saved with them."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeVar, cast

import numpy as np
from pydantic import Field, model_validator

from recolab.ensembles.member import Member
from recolab.errors import InputError
from recolab.models import abilities, registry
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Model, Traits
from recolab.models.config import Config
from recolab.models.queries import Queries
from recolab.ranking.scorer import narrowed
from recolab.schema import ONE_OR_MANY
from recolab.types import ROLES, Array, Floats, Ints, Role, Task

if TYPE_CHECKING:
    from recolab.training.hold_outs import HoldOut
    from recolab.training.trainer import Training

ENSEMBLES = ("blend", "ranker")

Names = Annotated[tuple[str, ...], ONE_OR_MANY, Field(min_length=1)]


class EnsembleConfig(Config):
    members: Names
    member_settings: dict[str, dict[str, Any]] = {}  # changes to their defaults, by name

    name: ClassVar[str]
    task: ClassVar[Task] = "ranking"
    baselines: ClassVar[tuple[str, ...]] = ()  # these are members, whatever `members` says

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.baselines, *self.members]))

    @property
    def has_usual_members(self) -> bool:
        return bool(self.members == type(self).model_fields["members"].default)

    @cached_property
    def member_configs(self) -> dict[str, Config]:
        """The config of each member that does the task."""
        able = (name for name in self.names if self.task in registry.model_class(name).configs)
        return {n: registry.configure(n, self.task, self.member_settings.get(n, {})) for n in able}

    def cost(self, names: Sequence[str], shape: Shape, n_times: float) -> Cost:
        """Return the cost of training each of these members `n_times` times, and keeping one."""
        seconds = size = 0.0
        for name in names:
            if (own := self.member_configs.get(name)) is None:
                return Cost(skip_reason=f"its member {name} does not do {self.task}")
            cost = abilities.cost_of(registry.model_class(name), own, self.task, shape)
            if cost.skip_reason:
                return Cost(skip_reason=f"of its member {name}, {cost.skip_reason}")
            seconds, size = seconds + n_times * cost.seconds, size + cost.bytes
        return Cost(seconds, size)

    @model_validator(mode="after")
    def _members_can_join(self) -> Self:
        if nested := [name for name in ENSEMBLES if name in {*self.members, *self.member_settings}]:
            raise ValueError(f"{nested[0]} cannot be a member of an ensemble.")
        if unknown := sorted(set(self.member_settings) - {*self.member_configs, *self.names}):
            raise ValueError(f"member_settings has {unknown[0]}, which is not in members.")
        if any(own.get("propensity_weights") for own in self.member_settings.values()):
            raise ValueError(f"A member of a {self.name} cannot take propensity_weights.")
        return self


E = TypeVar("E", bound=EnsembleConfig)


class EnsembleModel(Model[E]):
    @classmethod
    def traits_with(cls, config: E) -> Traits:
        configs = config.member_configs.items()
        own = [abilities.traits_of(registry.model_class(name), each) for name, each in configs]
        return replace(
            cls.traits,
            learns_from=tuple(role for role in ROLES if any(role in t.learns_from for t in own)),
            serves_histories=tuple(task for t in own for task in t.serves_histories),
            compares_items=any(t.compares_items for t in own),
            uses_times=any(t.uses_times for t in own),
            members=config.names,
        )

    @cached_property
    def members(self) -> dict[str, Member]:
        configs = self.config.member_configs.items()
        return {name: Member(name, own, self) for name, own in configs if self._suits(name)}

    @property
    @abstractmethod
    def best_first(self) -> list[Member]:
        """Return the members, from the one that validation favoured most."""

    def _suits(self, name: str) -> bool:
        """A default member that does not suit the data is left out, and a named one is refused."""
        data = self.data
        has_ratings, has_attributes = not np.isnan(data.ratings).all(), bool(data.features.roles)
        # A model cannot see whether the log has dates, or allows seen items. Without those,
        # `trending` and `repeat` are `popular`.
        situation = registry.Situation(has_ratings, data.has_order, True, has_attributes, True)
        reason = registry.skip_reason(name, self.task, situation)
        if reason and not self.config.has_usual_members:
            raise InputError(f"{name} cannot be a member of this {self.config.name}: {reason}.")
        return not reason

    def settle_members(self, training: "Training", windows: Sequence["HoldOut"]) -> "Training":
        """Let validation choose each member's settings, and return a training that has them."""
        for name, member in self.members.items():
            alone = replace(training, name=name, config=member.model.config)
            if chosen := alone.settings_for(windows):
                training = self.change_member(training, name, chosen)
        return training

    def change_member(self, training: "Training", name: str, changes: dict[str, Any]) -> "Training":
        """Change a member's settings here, and in the training that is returned."""
        self.members[name] = Member(name, self.members[name].model.config.having(changes), self)
        settings = cast("EnsembleConfig", training.config).member_settings
        changed = settings | {name: settings.get(name, {}) | changes}
        return training.having({"member_settings": changed})

    def uses_ids(self, role: Role) -> bool:
        return any(abilities.uses_ids(member.model, role) for member in self.members.values())

    def similarities(self, items: Ints) -> Floats | None:
        """Each item takes the similarities of the best member that has any for it."""
        scores = None
        for member in reversed(self.best_first):
            rows = np.flatnonzero(member.scorer.can_score("item", items))
            if (alike := abilities.similarities(member.model, items[rows])) is not None:
                if scores is None:
                    scores = np.full((len(items), self.data.n_scored_items), -np.inf)
                scores[rows] = -np.inf
                scores[rows, : alike.shape[1]] = alike
        return scores

    def influences(self, query: Queries, items: Ints) -> Floats:
        """Each item takes the contributions of the best linear member that has any for it."""
        found = np.zeros((len(query.histories.distinct), len(items)), np.float32)
        for member in self.best_first:
            model, own = member.model, narrowed(query, member.model)
            left = np.flatnonzero((found <= 0).all(axis=0) & (items < model.data.n_scored_items))
            if len(left) and len(own.histories):
                parts = abilities.contributions(model, own, items[left])
                if parts is not None:  # any cold items come last in the history's distinct ones
                    found[: len(parts), left] = parts
        return found

    def arrays(self) -> dict[str, Array]:
        """The members' whole settings are saved too, so that a later default cannot change them."""
        models = {name: member.model for name, member in self.members.items()}
        settings = {name: model.config.model_dump(mode="json") for name, model in models.items()}
        arrays = super().arrays() | {"members": np.array(json.dumps(settings))}
        for name, model in models.items():
            arrays |= prefixed(name, model.arrays())
        return arrays

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        self.members = {}
        for name, settings in json.loads(str(arrays["members"])).items():
            self.members[name] = Member(name, registry.configure(name, self.task, settings), self)
            self.members[name].model.restore(under(name, arrays))


def prefixed(name: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{name}/{key}": array for key, array in arrays.items()}


def under(name: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return the arrays whose keys start with this name and a slash, without that prefix."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}
