"""Bandits that learn from clicks and ignore the model's scores: UCB, Thompson and LinUCB."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from pydantic import Field

from recolab.exploration.policies.base import Feedback, Policy, S, Settings, Turn
from recolab.exploration.policies.distributions import Ranked, Sampled, SlateDistribution
from recolab.exploration.policies.rules import DrawSettings
from recolab.types import Floats, Ints


class Counting(Policy[S]):
    """A bandit that counts each item's views and clicks, and so treats all users alike."""

    needs_scores = False
    learns = True

    def __init__(self, settings: S, vectors: Floats) -> None:
        super().__init__(settings, vectors)
        self.clicks, self.views = np.zeros((2, len(vectors)))

    def learn(self, batches: Sequence[Feedback]) -> None:
        for _, items, clicks, examination in (feedback.rows for feedback in batches):
            np.add.at(self.clicks, items, clicks)
            np.add.at(self.views, items, examination)


class UCBSettings(Settings):
    optimism: float = Field(0.5, ge=0)


class UCB(Counting[UCBSettings]):
    """Rank by click rate + optimism √(log all views / item views).

    UCB1 (Auer et al. 2002) has an optimism of √2.
    """

    schema = UCBSettings

    def distribution(self, turn: Turn) -> SlateDistribution:
        views = np.maximum(self.views, 1e-9)  # so that a new item ranks first
        bonus = np.sqrt(np.log(2 + self.views.sum()) / views)
        return Ranked(turn.only(self.clicks / views + self.settings.optimism * bonus))


class Thompson(Counting[DrawSettings]):
    """Rank by a sample of each item's click rate from Beta(1 + clicks, 1 + misses)."""

    schema = DrawSettings

    def distribution(self, turn: Turn) -> SlateDistribution:
        misses = np.maximum(self.views - self.clicks, 0)

        def sample(requests: Ints, items: Ints, rng: Generator) -> Floats:
            return rng.beta(1 + self.clicks[items], 1 + misses[items], (len(requests), len(items)))

        return Sampled(sample, turn.allowed, self.settings.draws)


class LinUCBSettings(Settings):
    optimism: float = Field(0.3, ge=0)
    regularization: float = Field(2, gt=0)


class LinUCB(Policy[LinUCBSettings]):
    """LinUCB (Li et al. 2010) fits a ridge regression per user on the items' vectors.

        bound   θ_uᵀx + optimism √(xᵀA_u⁻¹x),   A_u = λI + Σ x xᵀ over the items shown to u

    θ_u is shrunk towards the fit of all users together, so a cold user starts from that fit.
    """

    schema = LinUCBSettings
    needs_scores = False
    needs_vectors = learns = True

    def __init__(self, settings: LinUCBSettings, vectors: Floats) -> None:
        super().__init__(settings, vectors)
        self.inputs = np.column_stack([np.ones(len(vectors)), vectors])
        width = self.inputs.shape[1]
        self.ridge = settings.regularization * np.eye(width)
        # Each of these holds Σ x xᵀ, with Σ x click as an extra column.
        self.pooled = np.zeros((width, width + 1))
        self.own = defaultdict[int, Floats](lambda: np.zeros_like(self.pooled))

    def distribution(self, turn: Turn) -> SlateDistribution:
        shared = np.linalg.solve(self.pooled[:, :-1] + self.ridge, self.pooled[:, -1])
        sums = np.array([self.own[user] for user in turn.users.tolist()])
        inverses = np.linalg.inv(sums[:, :, :-1] + self.ridge)
        spread = self.inputs @ inverses  # users x items x inputs
        means = np.einsum("uid,ud->ui", spread, sums[:, :, -1] + self.ridge @ shared)
        bonus = np.sqrt(np.einsum("uid,id->ui", spread, self.inputs))
        return Ranked(turn.only(means + self.settings.optimism * bonus))

    def learn(self, batches: Sequence[Feedback]) -> None:
        for feedback in batches:
            inputs = self.inputs[feedback.slates] * (feedback.slates >= 0)[:, :, None]
            rows = np.dstack([inputs * feedback.examination[:, None], feedback.clicks])
            sums = inputs.transpose(0, 2, 1) @ rows
            self.pooled += sums.sum(axis=0)
            for user, gained in zip(feedback.users.tolist(), sums, strict=True):
                self.own[user] += gained
