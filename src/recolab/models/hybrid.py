"""What the models that learn from both ids and features share."""

import math
from dataclasses import replace
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.models.base import Traits
from recolab.models.config import EpochConfig
from recolab.models.iterative import IterativeModel
from recolab.models.scaling import noise_penalty
from recolab.types import ROLES, SIDES, Floats, Ints, Role

HEAVIEST_PRIOR = 30
OWN_NEGATIVES = 0.5  # the share of negatives from the user's own items, if every row is a repeat


class HybridConfig(EpochConfig):
    # None is both, unless validation favours less. A side with no features keeps its ids.
    inputs: Literal["both", "no-context", "ids", "features"] | None = None
    id_dropout: float = Field(0.1, ge=0, lt=1)  # how often training hides an id that has features
    context_dropout: float = Field(0.5, ge=0, lt=1)  # how often it hides the context, in ranking
    feature_prior: float | None = Field(None, ge=0)  # in units of a typical id's penalty
    ablation: bool = True  # it is also trained with fewer inputs, to see what the rest gain


H = TypeVar("H", bound=HybridConfig)


class HybridModel(IterativeModel[H]):
    traits = Traits(learns_from=ROLES)

    @classmethod
    def traits_with(cls, config: H) -> Traits:
        fewer: dict[str | None, tuple[Role, ...]] = {"ids": (), "no-context": SIDES}
        return replace(cls.traits, learns_from=fewer.get(config.inputs, cls.traits.learns_from))

    @property
    def rows(self) -> Histories:
        """Return the training rows. A pair is there once, unless labels or contexts can differ."""
        return self.data if self.task == "click" or self.data.has_context else self.data.distinct

    def penalty_for(self, regularization: float | None, noise_multiple: float) -> float:
        """Return the penalty per row, which by default follows the noise in the data.

        Imbalanced labels have less noise. A pair is penalised once, however many rows it has.
        """
        if regularization is not None:
            return regularization
        data, noise = self.data, 1.0
        if self.task == "click":
            noise = 2 * math.sqrt(data.click_rate * (1 - data.click_rate))
        return noise_multiple * (noise * noise_penalty(data) * len(data.distinct) / len(self.rows))

    def count(self, role: Role) -> int:
        """Return the number of users, items or contexts in training."""
        return {"user": self.data.n_users, "item": self.data.n_items}.get(role, len(self.rows))

    def negatives(self, numbers: Ints, count: int, rng: np.random.Generator) -> Ints:
        """Sample negatives without their corrections, which slow a network's training too much."""
        return self.corrected_negatives(numbers, count, rng)[0]

    def corrected_negatives(
        self, numbers: Ints, count: int, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Sample `count` negatives for each of these rows, and what training adds to their scores.

        Where users repeat items, the context tells which of them is wanted now. To teach that, some
        negatives are the user's own other items. Each of those is then drawn far more often than
        any unseen item, which would sink it by the log of that ratio. So an unseen item must lose
        by as much (the logQ correction).
        """
        rows, cells = self.rows, self.data.distinct
        users = rows.users[numbers]
        unseen = self.data.sample_unseen(users, count, rng)
        if not (share := OWN_NEGATIVES * (1 - len(cells) / len(rows))):
            return unseen, np.zeros(unseen.shape, np.float32)
        places = rng.integers(cells.offsets[users], cells.offsets[users + 1], (count, len(users)))
        own = cells.items[places.T]
        taken = (rng.random(own.shape) < share) & (own != rows.items[numbers, None])
        n_own = cells.lengths[users, None]
        odds = share / (1 - share) * (cells.n_items - n_own) / n_own
        corrections = np.log(np.maximum(odds, 1), dtype=np.float32)
        return np.where(taken, own, unseen), corrections * ~taken

    def contexts(self, numbers: Ints, rng: np.random.Generator) -> Encoded:
        """Return the context of these rows. In ranking, some of them are shown none.

        A context that is always there takes over from the biases, and what all rows share then
        varies with it. Hiding it makes the ids stand alone, and leaves it only what it adds.
        """
        if self.task == "ranking":
            numbers = np.where(rng.random(numbers.shape) < self.config.context_dropout, -1, numbers)
        return self.data.features.tables["context"].take(numbers)

    def hidden_share(self, role: Role) -> float:
        """Return the share of this side's ids that training hides. At 1, scoring uses no id."""
        share = 1 if self.config.inputs == "features" else self.config.id_dropout
        return share if self.data.features.encoders[role] else 0

    def uses_ids(self, role: Role) -> bool:
        return self.hidden_share(role) < 1

    def feature_costs(self, role: Role, n_negatives: int) -> tuple[Floats, Floats]:
        """Return how much each feature is used in an epoch, and that amount plus its prior.

        The penalty grows with the second. Without the prior, a rare word would replace its item's
        id at a lower penalty.
        """
        rows, count = self.rows, self.count(role)
        times = np.ones(count)
        if role != "context":
            times = np.bincount(rows.users if role == "user" else rows.items).astype(float)
        if role == "item":
            times += n_negatives * len(rows) / count
        table = self.data.features.tables[role].take(np.arange(count))
        squares = np.square(table.values) * times[:, None]
        n_codes = self.data.features.encoders[role].n_codes
        uses = np.bincount(table.codes.ravel(), squares.ravel(), n_codes)
        typical = times.sum() / (rows.n_items if role == "item" else rows.n_users)
        if (prior := self.config.feature_prior) is None:
            prior = 1 if role == "context" else min(math.sqrt(count), HEAVIEST_PRIOR)
        return uses.astype(float), uses + prior * typical
