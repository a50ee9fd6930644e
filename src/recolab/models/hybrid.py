"""What the models that learn from both ids and features share."""

import math
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field

from recolab.data.histories import Histories
from recolab.models.base import EpochConfig, IterativeModel
from recolab.vocabulary import ROLES, Floats, Role

HEAVIEST_PRIOR = 30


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
        """Labels are less noisy the rarer one of them is."""
        noise = (
            2 * math.sqrt(self.click_rate * (1 - self.click_rate)) if self.task == "click" else 1
        )
        return noise * super().noise_penalty() * math.sqrt(len(self.data.distinct) / len(self.rows))

    def count(self, role: Role) -> int:
        """Of the users or items that are in training, or of the contexts."""
        return {"user": self.data.n_users, "item": self.data.n_items}.get(role, len(self.rows))

    def hidden_share(self, role: Role) -> float:
        """Of this side's ids, in training. With all of them hidden, scoring has none either."""
        share = 1 if self.config.inputs == "features" else self.config.id_dropout
        return share if self.features.encoders[role] else 0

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
        return uses, uses + prior * typical
