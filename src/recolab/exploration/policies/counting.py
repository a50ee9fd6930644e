"""The bandits that count each item's views and clicks, and so treat all users alike."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from pydantic import Field

from recolab.exploration.policies.base import Feedback, Policy, S, Settings, Turn
from recolab.exploration.policies.lotteries import Lottery, Ranked, Sampled
from recolab.exploration.policies.rules import DrawSettings
from recolab.types import Floats, Ints


class Counting(Policy[S]):
    needs_scores = False
    learns = True

    def __init__(self, settings: S, vectors: Floats) -> None:
        super().__init__(settings, vectors)
        self.clicks, self.views = np.zeros((2, len(vectors)))

    def learn(self, outcomes: Sequence[Feedback]) -> None:
        for _, items, clicks, attention in (outcome.rows for outcome in outcomes):
            np.add.at(self.clicks, items, clicks)
            np.add.at(self.views, items, attention)


class UCBSettings(Settings):
    optimism: float = Field(0.5, ge=0)


class UCB(Counting[UCBSettings]):
    """click rate + optimism √(log of all views / its views). UCB1 (Auer et al. 2002) has √2."""

    schema = UCBSettings

    def lottery(self, turn: Turn) -> Lottery:
        views = np.maximum(self.views, 1e-9)  # so an item that is new comes first
        doubt = np.sqrt(np.log(2 + self.views.sum()) / views)
        return Ranked(turn.only(self.clicks / views + self.settings.optimism * doubt))


class Thompson(Counting[DrawSettings]):
    """Ranks by a draw of each item's click rate from Beta(1 + clicks, 1 + misses)."""

    schema = DrawSettings

    def lottery(self, turn: Turn) -> Lottery:
        misses = np.maximum(self.views - self.clicks, 0)

        def sample(askers: Ints, items: Ints, rng: Generator) -> Floats:
            return rng.beta(1 + self.clicks[items], 1 + misses[items], (len(askers), len(items)))

        return Sampled(sample, turn.allowed, self.settings.draws)
