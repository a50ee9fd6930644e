"""REINFORCE (Williams 1992) over a visit: a slate is credited with all the clicks that follow it.

    logit      θ₁ the model's score + θ₂ the greatest likeness to an item that this visit has shown
    gradient   Σ over slates of (the visit's clicks from there on - their usual number) ∇ log π

Nothing tells it that repetition is bad. It learns θ₂ < 0 only if varied visits last longer.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy.special import softmax

from recolab.exploration.policies.base import Feedback, Policy, Settings, Turn
from recolab.exploration.policies.lotteries import Lottery, PlackettLuce
from recolab.types import Floats, Ints

START = (3.0, 0.0)
DAMPING = 20  # keeps the step short where there are few slates


class ReinforceSettings(Settings):
    discount: float = Field(1, ge=0, le=1)  # of each later slate's clicks; 0 is myopic
    learning_rate: float = Field(5, gt=0)


@dataclass(frozen=True)
class _Step:
    gradients: Floats  # of each slate's log chance
    outlooks: Floats  # what was known before it was drawn, from which its usual return is guessed


class Reinforce(Policy[ReinforceSettings]):
    schema = ReinforceSettings
    needs_vectors = learns = True

    def __init__(self, settings: ReinforceSettings, vectors: Floats) -> None:
        super().__init__(settings, vectors)
        self.weights = np.array(START)
        self.steps: list[_Step] = []
        # For each user on a visit: its slates so far, and each item's likeness to what they held.
        self.lengths: Counter[int] = Counter()
        self.likeness: dict[int, Floats] = {}

    def lottery(self, turn: Turn) -> Lottery:
        return PlackettLuce(turn.only(self._features(turn) @ self.weights))

    def _features(self, turn: Turn) -> Floats:
        """Users x items x weights."""
        unshown = np.zeros(len(self.vectors))
        likeness = [self.likeness.get(user, unshown) for user in turn.users.tolist()]
        return np.dstack([turn.standard_scores, likeness])

    def shown(self, turn: Turn, slates: Ints) -> None:
        features = self._features(turn)
        logits, gradients = turn.only(features @ self.weights), np.zeros(features[:, 0].shape)
        for items in slates.T:
            askers = np.flatnonzero(items >= 0)
            usual = np.einsum("ui,uif->uf", softmax(logits[askers], axis=1), features[askers])
            gradients[askers] += features[askers, items[askers]] - usual
            logits[askers, items[askers]] = -np.inf
        users = turn.users.tolist()
        outlooks = np.array([(1, self.lengths[user]) for user in users], float)
        self.steps.append(_Step(gradients, outlooks))
        self.lengths.update(users)
        shown = self.vectors[slates] * (slates >= 0)[:, :, None]
        for user, likeness in zip(users, (shown @ self.vectors.T).max(axis=1), strict=True):
            self.likeness[user] = np.maximum(likeness, self.likeness.get(user, 0))

    def learn(self, outcomes: Sequence[Feedback]) -> None:
        steps, self.steps, self.lengths, self.likeness = self.steps, [], Counter(), {}
        if not steps:  # the slates were not its own
            return
        to_come: dict[int, float] = {}
        returns = []
        for outcome in reversed(outcomes):
            for user, clicks in zip(outcome.users[::-1], outcome.clicks[::-1], strict=True):
                to_come[user] = clicks.sum() + self.settings.discount * to_come.get(user, 0)
                returns.append(to_come[user])
        rewards = np.array(returns[::-1], float)
        outlooks = np.vstack([step.outlooks for step in steps])
        gradients = np.vstack([step.gradients for step in steps])
        advantages = rewards - outlooks @ np.linalg.lstsq(outlooks, rewards)[0]
        # The natural gradient, whose step does not depend on the features' scales.
        fisher = gradients.T @ gradients + DAMPING * np.eye(len(START))
        direction = np.linalg.solve(fisher, gradients.T @ advantages) / (advantages.std() or 1)
        self.weights += self.settings.learning_rate * direction
