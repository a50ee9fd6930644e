"""Rules are the policies that need only a trained model, so they can be served and evaluated."""

from typing import cast

from pydantic import Field

from recolab.exploration.policies.base import Policy, Settings, Turn
from recolab.exploration.policies.distributions import (
    PlackettLuce,
    Ranked,
    Sampled,
    Sampler,
    SlateDistribution,
)


class Greedy(Policy[Settings]):
    """Always show the model's top items."""

    def distribution(self, turn: Turn) -> SlateDistribution:
        return Ranked(turn.scores)


class EpsilonSettings(Settings):
    epsilon: float = Field(0.1, ge=0, le=1)


class EpsilonGreedy(Policy[EpsilonSettings]):
    """Show the model's top items or, with probability epsilon, a random slate."""

    schema = EpsilonSettings

    def distribution(self, turn: Turn) -> SlateDistribution:
        return Ranked(turn.scores, self.settings.epsilon)


class SoftmaxSettings(Settings):
    temperature: float = Field(0.3, ge=0.001)  # in standard deviations of a user's scores


class Softmax(Policy[SoftmaxSettings]):
    """Sample items without replacement, favouring those with higher scores."""

    schema = SoftmaxSettings

    def distribution(self, turn: Turn) -> SlateDistribution:
        return PlackettLuce(turn.only(turn.standard_scores / self.settings.temperature))


class DrawSettings(Settings):
    draws: int = Field(1000, ge=1, le=100_000)  # sampled slates, to estimate propensities


class PosteriorSampling(Policy[DrawSettings]):
    """Thompson sampling from the model's posterior explores where the model is uncertain."""

    schema = DrawSettings
    needs_posterior = True

    def distribution(self, turn: Turn) -> SlateDistribution:
        return Sampled(cast("Sampler", turn.posterior), turn.allowed, self.settings.draws)
