"""LinUCB (Li et al. 2010), with a ridge regression for each user on the items' vectors.

    bound   θ_uᵀx + optimism √(xᵀA_u⁻¹x),   A_u = λI + Σ x xᵀ over what u was shown

θ_u is shrunk towards the fit of all users together, so a newcomer starts from what others like.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from recolab.exploration.policies.base import Feedback, Policy, Settings, Turn
from recolab.exploration.policies.lotteries import Lottery, Ranked
from recolab.types import Floats


class LinUCBSettings(Settings):
    optimism: float = Field(0.3, ge=0)
    regularization: float = Field(2, gt=0)


class LinUCB(Policy[LinUCBSettings]):
    schema = LinUCBSettings
    needs_scores = False
    needs_vectors = learns = True

    def __init__(self, settings: LinUCBSettings, vectors: Floats) -> None:
        super().__init__(settings, vectors)
        self.inputs = np.column_stack([np.ones(len(vectors)), vectors])
        width = self.inputs.shape[1]
        self.ridge = settings.regularization * np.eye(width)
        # Σ x xᵀ, with Σ x click as one more column.
        self.pooled = np.zeros((width, width + 1))
        self.own = defaultdict[int, Floats](lambda: np.zeros_like(self.pooled))

    def lottery(self, turn: Turn) -> Lottery:
        shared = np.linalg.solve(self.pooled[:, :-1] + self.ridge, self.pooled[:, -1])
        sums = np.array([self.own[user] for user in turn.users.tolist()])
        inverses = np.linalg.inv(sums[:, :, :-1] + self.ridge)
        spread = self.inputs @ inverses  # users x items x inputs
        means = np.einsum("uid,ud->ui", spread, sums[:, :, -1] + self.ridge @ shared)
        doubts = np.sqrt(np.einsum("uid,id->ui", spread, self.inputs))
        return Ranked(turn.only(means + self.settings.optimism * doubts))

    def learn(self, outcomes: Sequence[Feedback]) -> None:
        for outcome in outcomes:
            inputs = self.inputs[outcome.slates] * (outcome.slates >= 0)[:, :, None]
            rows = np.dstack([inputs * outcome.attention[:, None], outcome.clicks])
            sums = inputs.transpose(0, 2, 1) @ rows
            self.pooled += sums.sum(axis=0)
            for user, gained in zip(outcome.users.tolist(), sums, strict=True):
                self.own[user] += gained
