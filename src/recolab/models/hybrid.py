"""What the models that learn from both ids and features share."""

import math
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.models.base import IterativeModel
from recolab.models.config import EpochConfig
from recolab.types import ROLES, Floats, Ints, Role

HEAVIEST_PRIOR = 30
OWN_RIVALS = 0.8  # the share of negatives that are the user's own items, if every row is a repeat


class HybridConfig(EpochConfig):
    inputs: Literal["both", "ids", "features"] = "both"  # a side with no features keeps its ids
    id_dropout: float = Field(0.1, ge=0, lt=1)  # how often training hides an id that has features
    feature_prior: float | None = Field(None, ge=0)  # in typical ids; None follows their number
    ablation: bool = True  # a comparison also trains it on ids alone, to show what features bought


H = TypeVar("H", bound=HybridConfig)


class HybridModel(IterativeModel[H]):
    learns_from = ROLES

    @classmethod
    def feature_roles(cls, config: H) -> tuple[Role, ...]:
        return () if config.inputs == "ids" else cls.learns_from

    @property
    def rows(self) -> Histories:
        """What it learns from. A pair comes once, unless its rows differ by label or context."""
        return self.data if self.task == "click" or self.has_context else self.data.distinct

    def noise_penalty(self) -> float:
        """Labels are less noisy the rarer one of them is, and a pair pays once however often it
        comes.
        """
        noise = (
            2 * math.sqrt(self.click_rate * (1 - self.click_rate)) if self.task == "click" else 1
        )
        return noise * super().noise_penalty() * len(self.data.distinct) / len(self.rows)

    def count(self, role: Role) -> int:
        """Of the users or items that are in training, or of the contexts."""
        return {"user": self.data.n_users, "item": self.data.n_items}.get(role, len(self.rows))

    def rivals(self, numbers: Ints, count: int, rng: np.random.Generator) -> Ints:
        """Negatives for these rows.

        Where people return to their items, the context tells which of them is wanted now. Only
        negatives from among those items can teach that.
        """
        rows, cells = self.rows, self.data.distinct
        users = rows.users[numbers]
        unseen = self.negatives(users, count, rng)
        if not (share := OWN_RIVALS * (1 - len(cells) / len(rows))):
            return unseen
        places = rng.integers(cells.offsets[users], cells.offsets[users + 1], (count, len(users)))
        own = cells.items[places.T]
        taken = (rng.random(own.shape) < share) & (own != rows.items[numbers, None])
        return np.where(taken, own, unseen)

    def hidden_share(self, role: Role) -> float:
        """Of this side's ids, in training. With all of them hidden, scoring has none either."""
        share = 1 if self.config.inputs == "features" else self.config.id_dropout
        return share if self.features.encoders[role] else 0

    def uses_ids(self, role: Role) -> bool:
        return self.hidden_share(role) < 1

    def feature_costs(self, role: Role, n_negatives: int) -> tuple[Floats, Floats]:
        """How much each feature is used in an epoch, and how many uses its penalty is paid for.

        The prior is what stops a rare word from standing in for its item's id, at a lower price.
        """
        rows, count = self.rows, self.count(role)
        times = np.ones(count)
        if role != "context":
            times = np.bincount(rows.users if role == "user" else rows.items).astype(float)
            times += n_negatives * len(rows) / count * (role == "item")
        table = self.features.tables[role].take(np.arange(count))
        squares = np.square(table.values) * times[:, None]
        uses = np.bincount(
            table.codes.ravel(), squares.ravel(), self.features.encoders[role].n_codes
        )
        typical = times.sum() / (rows.n_items if role == "item" else rows.n_users)
        if (prior := self.config.feature_prior) is None:
            prior = 1 if role == "context" else min(math.sqrt(count), HEAVIEST_PRIOR)
        return uses.astype(float), uses + prior * typical
