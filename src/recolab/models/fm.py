"""A factorisation machine (Rendle 2012), by stochastic gradient descent.

    score   μ + Σ_j w_j x_j + Σ_{j<l} (v_jᵀv_l) x_j x_l,  over a row's non-zero features
    loss    rating: squared error;  click: logistic;  ranking: pairwise, -log σ(score - a
            negative's score), or logistic, with negative sampling;  plus λ/2 (w_j² + ‖v_j‖²) x_j²
            for each use, and a prior on attributes and context

The features are the two ids, the user's and the item's attributes, and the context. An epoch costs
non-zeros x factors. Any group of features acts on the rest as one vector and one bias, so each
item's features are summed once, and scoring is that of a factor model. A cold user or item is
scored from its attributes alone. A new history is folded in as in `mf` or `bpr`.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from typing import Literal

import numpy as np
from pydantic import Field

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.kernels import fm
from recolab.models.abilities import Cost, Shape
from recolab.models.base import Traits
from recolab.models.bpr import fold_in_pairwise
from recolab.models.config import Around, Span
from recolab.models.costs import epochs_run, factor_cost
from recolab.models.factors import FactorModel, Factors, regress, side_scores
from recolab.models.hybrid import HybridConfig, HybridModel
from recolab.models.queries import Queries
from recolab.models.scaling import intercept
from recolab.types import ROLES, SIDES, Array, Floats, Ints, Role, Task

LOSSES = {"squared": fm.SQUARED, "logistic": fm.LOGISTIC, "pairwise": fm.PAIRWISE}
NOISE_MULTIPLE = {"squared": 0.35, "logistic": 0.07, "pairwise": 0.05, "click": 0.14}
INITIAL_SPREAD = 0.03
MOST_STEPS_AT_ONCE = 40
SLOTS_AT_ONCE = 2**19
FEATURE_PACE = 0.2  # of the ids' learning rate: a feature is in so many rows that noise adds up


class FMConfig(HybridConfig):
    n_factors: int = Field(64, ge=1)
    loss: Literal["squared", "logistic", "pairwise"]
    regularization: float | None = Field(None, ge=0)  # None follows the data's density
    learning_rate: float = Field(0.03, gt=0)  # decays linearly to 0 over the planned epochs
    id_dropout: float = Field(0, ge=0, lt=1)  # this model is linear enough to need none
    max_epochs: int = Field(60, ge=1)
    patience: int = Field(20, ge=1)

    search = {
        "n_factors": Span(8, 128),
        "regularization": Around(4),
        "learning_rate": Span(0.01, 0.2),
    }


class FMRatingConfig(FMConfig):
    loss: Literal["squared"] = "squared"


class FMRankingConfig(FMConfig):
    loss: Literal["logistic", "pairwise"] = "pairwise"
    learning_rate: float = Field(0.08, gt=0)


class FMClickConfig(FMConfig):
    loss: Literal["logistic"] = "logistic"
    learning_rate: float = Field(0.08, gt=0)


class FactorisationMachine(FactorModel[FMConfig], HybridModel[FMConfig]):
    """Every pair of features interacts through their factors."""

    configs = {"rating": FMRatingConfig, "ranking": FMRankingConfig, "click": FMClickConfig}
    traits = Traits(learns_from=ROLES, serves_histories=("rating", "ranking"))
    derived = ("item_table", "catalogue")
    codes: dict[Role, Factors]  # the features' parameters; `users` and `items` are those of the ids

    @property
    def penalty(self) -> float:
        multiple = NOISE_MULTIPLE["click" if self.task == "click" else self.config.loss]
        return self.penalty_for(self.config.regularization, multiple)

    def train(self) -> Iterator[float]:
        config, rows, rng = self.config, self.rows, np.random.default_rng(self.seed)
        *ends, total = self._ends
        everything = Factors.random(total, config.n_factors, INITIAL_SPREAD, rng)
        self.users, self.items, *codes = map(Factors, *(np.split(a, ends) for a in everything))
        self.codes = dict(zip(self.data.features.roles, codes, strict=True))
        rates, penalties = self._rates_and_penalties()
        n_slots = 2 + sum(table.n_slots for table in self.data.features.tables.values())
        at_once = max(SLOTS_AT_ONCE // n_slots // fm.BATCH, 1) * fm.BATCH
        for epoch in range(config.planned_epochs):
            rate = config.learning_rate * (1 - epoch / config.planned_epochs)
            loss, order = 0.0, rng.permutation(len(rows))
            for start in range(0, len(order), at_once):
                loss += fm.machine_epoch(
                    *self._examples(order[start : start + at_once], rng),
                    LOSSES[config.loss],
                    everything.bias,
                    everything.factors,
                    (rate * rates).astype(np.float32),
                    penalties,
                )
            yield loss / len(rows)

    @classmethod
    def cost(cls, config: FMConfig, task: Task, shape: Shape) -> Cost:
        """With features, a row has several times the terms, and there is an ablation."""
        passes = (4 if shape.has_features else 1) * (1 if task == "rating" else 3)
        an_epoch = 1.2e-9 * passes * config.n_factors * shape.n_rows
        return factor_cost(shape, task, config.n_factors, an_epoch, epochs_run(config, 35))

    @property
    def _ends(self) -> list[int]:
        """Return where the user ids, the item ids and each role's features end in one numbering."""
        sizes = (self.data.features.encoders[role].n_codes for role in self.data.features.roles)
        return list(accumulate([self.data.n_users, self.data.n_items, *sizes]))

    def _rates_and_penalties(self) -> tuple[Floats, Floats]:
        """Return each feature's relative learning rate, and its penalty for one use."""
        rows = self.rows
        id_uses = np.concatenate([rows.lengths, np.bincount(rows.items)])
        n_negatives = 1 if self.task == "ranking" else 0
        costs = [self.feature_costs(role, n_negatives) for role in self.data.features.roles]
        uses, paid = map(np.concatenate, zip((id_uses, id_uses), *costs, strict=True))
        # A batch's steps all start from the same scores, so a common feature would overshoot.
        rates = 1 / (1 + uses * min(1, fm.BATCH / len(rows)) / MOST_STEPS_AT_ONCE)
        rates[len(id_uses) :] *= FEATURE_PACE
        penalties = np.minimum(self.penalty * paid / np.maximum(uses, 1), 1 / FEATURE_PACE)
        penalties[: len(id_uses)] = self.penalty
        return rates, penalties.astype(np.float32)

    def _examples(
        self, numbers: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Floats, Floats, Floats]:
        """Return features, values, targets and offsets. In ranking, a negative follows each row."""
        rows = self.rows
        users, items = rows.users[numbers], rows.items[numbers]
        offsets = np.full(len(numbers), intercept(self), np.float32)
        if self.task == "rating":
            targets = self.data.scale.standardise(rows.ratings[numbers])
        elif self.task == "click":
            targets = 2 * rows.ratings[numbers] - 1
        else:
            negatives, corrections = self.corrected_negatives(numbers, 1, rng)
            pairs, drawn = np.column_stack([items, negatives]), negatives[:, 0] >= 0
            offsets = np.column_stack([offsets, corrections])[drawn].ravel()
            numbers, users = numbers[drawn], users[drawn].repeat(2)
            items = pairs[drawn].ravel()
            targets = np.tile(np.array([1, -1], np.float32), len(users) // 2)
        shown = np.ones((len(users), 2), np.float32)
        for column, role in enumerate(SIDES):
            if share := self.hidden_share(role):
                # A positive and its negative must differ only in the item, so they share a mask.
                together = 2 if role == "user" and self.task == "ranking" else 1
                shown[:, column] = (rng.random(len(users) // together) >= share).repeat(together)
        codes, values = [np.column_stack([users, rows.n_users + items])], [shown]
        places = {"user": users, "item": items}
        for role, first in zip(self.data.features.roles, self._ends[1:], strict=False):
            if role == "context":  # a positive and its negative share one
                table = self.contexts(numbers, rng)
                places[role] = np.arange(len(numbers)).repeat(2 if self.task == "ranking" else 1)
            else:
                table = self.data.features.tables[role]
            codes.append(first + table.codes.take(places[role], axis=0))
            values.append(table.values.take(places[role], axis=0))
        return np.hstack(codes), np.hstack(values), targets, offsets

    @cached_property
    def catalogue(self) -> Factors:
        if "item" not in self.codes:
            return self.items
        numbers = np.arange(self.data.n_scored_items)
        own = self._ids("item", self.items, np.where(numbers < self.data.n_items, numbers, -1))
        return self._with(own, "item", self.data.features.tables["item"])

    def asking(self, queries: Queries) -> Factors:
        users = self._with(self._ids("user", self.users, queries.users), "user", queries.attributes)
        rows = self.with_new_history(queries)
        if self.task != "click" and self.uses_ids("user") and len(rows):
            new = queries.take(rows)
            no_ids = Factors.zeros(len(new), self.config.n_factors)
            usual = self._with(no_ids, "user", new.attributes)
            users.factors[rows], users.bias[rows] = self.fold_in(new.histories.distinct, usual)
        return self._with(users, "context", queries.context)

    def fold_in(self, cells: Histories, usual: Factors | None = None) -> Factors:
        """Fit new users' parameters, starting from `usual`, which their attributes predict."""
        usual = usual or Factors.zeros(cells.n_users, self.config.n_factors)
        if self.task == "ranking":  # the penalty doubles, as a user is in both rows of a pair
            return fold_in_pairwise(cells, self.catalogue, 2 * self.penalty, usual=usual.factors)
        expected = side_scores(usual, self.catalogue, cells.users, cells.items)
        ratings = self.data.scale.standardise(cells.ratings)
        rest = ratings - expected + self.catalogue.bias[cells.items]
        ridges = self.penalty * cells.lengths
        own = regress(cells, rest, self.catalogue, self.config.n_factors, ridges=ridges)
        return Factors(usual.factors + own.factors, usual.bias + own.bias)

    def _ids(self, role: Role, parameters: Factors, numbers: Ints) -> Factors:
        return _scaled(parameters.take(numbers), (numbers >= 0) & self.uses_ids(role))

    def _with(self, side: Factors, role: Role, features: Encoded) -> Factors:
        """Add these features to each row's summed factors, and their interactions to its bias."""
        for codes, values in zip(features.codes.T, features.values.T, strict=True):
            more = _scaled(self.codes[role].take(codes), values)
            crosses = np.vecdot(side.factors, more.factors)
            side = Factors(side.factors + more.factors, side.bias + more.bias + crosses)
        return side

    def arrays(self) -> dict[str, Array]:
        arrays = super().arrays()
        for role, side in self.codes.items():
            arrays |= side.arrays(f"{role}_feature")
        return arrays

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        roles = self.data.features.roles
        self.codes = {role: Factors.of_arrays(arrays, f"{role}_feature") for role in roles}


def _scaled(side: Factors, values: Array) -> Factors:
    return Factors(side.factors * values[:, None], side.bias * values)
