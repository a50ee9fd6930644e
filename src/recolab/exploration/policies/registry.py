"""Look up, configure and build policies by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recolab.data.rules import Rules
from recolab.errors import FieldError, InputError
from recolab.exploration.policies import bandits, rules
from recolab.exploration.policies.base import AnyPolicy, Settings
from recolab.exploration.policies.reinforce import Reinforce
from recolab.exploration.policies.vectors import compact
from recolab.models.abilities import HasItemVectors, HasPosterior
from recolab.ranking.trained import TrainedModel
from recolab.schema import suggest

POLICIES: dict[str, type[AnyPolicy]] = {
    "greedy": rules.Greedy,
    "epsilon-greedy": rules.EpsilonGreedy,
    "softmax": rules.Softmax,
    "thompson-bpmf": rules.PosteriorSampling,
    "ucb": bandits.UCB,
    "thompson": bandits.Thompson,
    "linucb": bandits.LinUCB,
    "reinforce": Reinforce,
}


def policy_class(name: str) -> type[AnyPolicy]:
    if name not in list(POLICIES):
        raise InputError(f"There is no policy {name!r}. {suggest(str(name), list(POLICIES))}")
    return POLICIES[name]


def configure(name: str, settings: Mapping[str, Any]) -> Settings:
    return policy_class(name).schema.check(settings, name)


def around(model: TrainedModel, name: str, settings: Mapping[str, Any]) -> AnyPolicy:
    """Build the named policy over a trained model's catalogue."""
    kind, vectors = policy_class(name), np.zeros((len(model.items), 0))
    check_caps(name, model.rules)
    if kind.needs_posterior and not isinstance(model.model, HasPosterior):
        raise InputError(f"{name} needs a bpmf model, and this is {model.name}.")
    if kind.needs_vectors:
        if not isinstance(model.model, HasItemVectors):
            raise InputError(f"{name} needs a model with item vectors, such as ials or mf.")
        own = model.model.item_vectors()
        vectors = np.pad(compact(own), ((0, len(vectors) - len(own)), (0, 0)))
    return kind(configure(name, settings), vectors)


def check_caps(name: str, own: Rules) -> None:
    if own.max_per and name != "greedy":
        raise FieldError(
            f"max_per cannot go with {name}: once an item is dropped from a random slate, the "
            "propensities of the others are unknown. Use a filter, or do not explore.",
            "max_per",
        )


def check_rule(name: str, settings: Mapping[str, Any]) -> Settings:
    """Validate a rule's settings. A rule is a policy that needs only a saved model."""
    if policy_class(name).learns:
        names = ", ".join(rule for rule, policy in POLICIES.items() if not policy.learns)
        raise InputError(
            f"{name} learns as it goes, so a saved model is not enough. Choose from: {names}."
        )
    return configure(name, settings)
