"""REINFORCE (Williams 1992), which credits a slate with all the later clicks of its visit.

    logit      θ₁ model's score + θ₂ greatest similarity to an item already shown in this visit
    gradient   Σ over slates of (clicks from that slate onwards - baseline) ∇ log π

Repetition has no built-in penalty. The policy learns θ₂ < 0 only if varied visits last longer.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field
from scipy.special import softmax

from recolab.exploration.policies.base import Feedback, Policy, Settings, Turn
from recolab.exploration.policies.distributions import PlackettLuce, SlateDistribution
from recolab.types import Floats, Ints

START = (3.0, 0.0)
DAMPING = 20  # keeps the step small when there are few slates


class ReinforceSettings(Settings):
    discount: float = Field(1, ge=0, le=1)  # applied to later slates' clicks; 0 is myopic
    learning_rate: float = Field(5, gt=0)


class Reinforce(Policy[ReinforceSettings]):
    schema = ReinforceSettings
    needs_vectors = learns = True

    def __init__(self, settings: ReinforceSettings, vectors: Floats) -> None:
        super().__init__(settings, vectors)
        self.weights = np.array(START)
        # For each turn: the gradients of its slates' log probabilities, and the baseline's inputs.
        self.steps: list[tuple[Floats, Floats]] = []
        # For each current visit: the number of slates, and each item's similarity to those shown.
        self.lengths: Counter[int] = Counter()
        self.similarity: dict[int, Floats] = {}

    def distribution(self, turn: Turn) -> SlateDistribution:
        return PlackettLuce(turn.only(self._features(turn) @ self.weights))

    def _features(self, turn: Turn) -> Floats:
        """Return the logit's inputs, as an array of users x items x weights."""
        unshown = np.zeros(len(self.vectors))
        similarity = [self.similarity.get(user, unshown) for user in turn.users.tolist()]
        return np.dstack([turn.standard_scores, similarity])

    def shown(self, turn: Turn, slates: Ints) -> None:
        features = self._features(turn)
        logits, gradients = turn.only(features @ self.weights), np.zeros(features[:, 0].shape)
        for items in slates.T:
            requests = np.flatnonzero(items >= 0)
            expected = np.einsum(
                "ui,uif->uf", softmax(logits[requests], axis=1), features[requests]
            )
            gradients[requests] += features[requests, items[requests]] - expected
            logits[requests, items[requests]] = -np.inf
        users = turn.users.tolist()
        baseline_inputs = np.array([(1, self.lengths[user]) for user in users], float)
        self.steps.append((gradients, baseline_inputs))
        self.lengths.update(users)
        shown = self.vectors[slates] * (slates >= 0)[:, :, None]
        for user, similarity in zip(users, (shown @ self.vectors.T).max(axis=1), strict=True):
            self.similarity[user] = np.maximum(similarity, self.similarity.get(user, 0))

    def learn(self, batches: Sequence[Feedback]) -> None:
        steps, self.steps, self.lengths, self.similarity = self.steps, [], Counter(), {}
        if not steps:  # another policy chose these slates
            return
        future_clicks: dict[int, float] = {}
        returns = []
        for feedback in reversed(batches):
            for user, clicks in zip(feedback.users[::-1], feedback.clicks[::-1], strict=True):
                future_clicks[user] = clicks.sum() + self.settings.discount * future_clicks.get(
                    user, 0
                )
                returns.append(future_clicks[user])
        rewards = np.array(returns[::-1], float)
        gradients, baseline_inputs = map(np.vstack, zip(*steps, strict=True))
        advantages = rewards - baseline_inputs @ np.linalg.lstsq(baseline_inputs, rewards)[0]
        # The natural gradient makes the step independent of the features' scales.
        fisher = gradients.T @ gradients + DAMPING * np.eye(len(START))
        direction = np.linalg.solve(fisher, gradients.T @ advantages) / (advantages.std() or 1)
        self.weights += self.settings.learning_rate * direction
