"""The policies that need nothing but a trained model, and so can be served and estimated."""

from typing import cast

from pydantic import Field

from recolab.exploration.policies.base import Policy, Settings, Turn
from recolab.exploration.policies.lotteries import Lottery, PlackettLuce, Ranked, Sampled, Sampler


class Greedy(Policy[Settings]):
    """The model's own list."""

    def lottery(self, turn: Turn) -> Lottery:
        return Ranked(turn.scores)


class EpsilonSettings(Settings):
    epsilon: float = Field(0.1, ge=0, le=1)


class EpsilonGreedy(Policy[EpsilonSettings]):
    """The model's list, or now and then one at random."""

    schema = EpsilonSettings

    def lottery(self, turn: Turn) -> Lottery:
        return Ranked(turn.scores, self.settings.epsilon)


class SoftmaxSettings(Settings):
    temperature: float = Field(0.3, ge=0.001)  # in standard deviations of a user's scores


class Softmax(Policy[SoftmaxSettings]):
    """Every item has a chance, and a better one has more."""

    schema = SoftmaxSettings

    def lottery(self, turn: Turn) -> Lottery:
        return PlackettLuce(turn.only(turn.standard_scores / self.settings.temperature))


class DrawSettings(Settings):
    draws: int = Field(1000, ge=1, le=100_000)  # from which chances are counted


class PosteriorSampling(Policy[DrawSettings]):
    """Thompson sampling from the model's posterior: it explores where the model is unsure."""

    schema = DrawSettings
    needs_posterior = True

    def lottery(self, turn: Turn) -> Lottery:
        return Sampled(cast("Sampler", turn.posterior), turn.allowed, self.settings.draws)
