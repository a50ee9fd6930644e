"""Simulated users, whose true click probabilities are known, and their behaviour on a visit."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from recolab.data.dataset import Dataset
from recolab.errors import InputError
from recolab.exploration.policies.vectors import compact
from recolab.ingest import demo
from recolab.types import Array, Bools, Floats, Ints

N_GOODS, N_LATE_GOODS = 150, 50
SLATES_IN_STORE, SLATES_OF_RATERS = 6, 2  # the most slates in one visit
SIMILARITY = {"category": 0.8, "style": 0.2}  # what sharing each attribute adds to a similarity
FEWEST_RATERS, MOST_ITEMS = 20, 2000

# The probability of leaving after a slate is the sum of these three terms.
LEAVE_ALWAYS = 0.03
LEAVE_UNCLICKED = 0.12  # if nothing on the slate was clicked
LEAVE_REPETITIVE = 0.6  # times the share of the slate from categories already shown in the visit


@dataclass(frozen=True)
class Environment:
    user_ids: Array
    item_ids: Array
    appeal: Floats  # users x items: the probability of a click on an item that is looked at
    vectors: Floats  # item embeddings that a policy may use from the start
    longest_visit: int
    arrivals: Floats | float = 0  # when each item arrives, as a fraction of the simulation
    position_bias: float = 0
    same_category: Floats | None = None  # items x items; without it, users never leave early

    def examination(self, k: int) -> Floats:
        """Return the probability that a user looks at each position."""
        return np.asarray(np.arange(1.0, k + 1) ** -self.position_bias)

    def stocked(self, time: float) -> Bools:
        return np.broadcast_to(np.asarray(self.arrivals) <= time, len(self.item_ids))

    def click_probabilities(self, users: Ints, slates: Ints) -> Floats:
        """Return the true probability of a click in each position of each slate."""
        probs = self.appeal[users[:, None], slates] * self.examination(slates.shape[1])
        return np.asarray(probs * (slates >= 0))

    def leave_probabilities(self, earlier: Bools, slates: Ints, clicks: Bools) -> Floats:
        """Return each user's probability of leaving. `earlier` marks the items already shown."""
        if self.same_category is None:
            return np.zeros(len(slates))
        familiar = np.take_along_axis(earlier @ self.same_category > 0, slates, axis=1)
        unclicked = LEAVE_UNCLICKED * ~clicks.any(axis=1)
        return np.asarray(LEAVE_ALWAYS + unclicked + LEAVE_REPETITIVE * familiar.mean(axis=1))


def store(n_users: int, rng: Generator) -> Environment:
    """Build a store from a sample of the demo's users and items, keeping their tastes."""
    users, items, taste = demo.store(np.random.default_rng(0))
    shoppers = rng.permutation(len(users))[:n_users]
    goods = rng.permutation(len(items))[:N_GOODS]
    stock = items.iloc[goods]
    categories = pd.factorize(stock["category"])[0]
    quality = rng.normal(0, 0.6, N_GOODS)
    return Environment(
        users["user"].to_numpy()[shoppers],
        stock["item"].to_numpy(),
        expit(1.1 * taste[np.ix_(shoppers, goods)] + quality - 2),
        np.hstack([pd.get_dummies(stock[name]) * share**0.5 for name, share in SIMILARITY.items()]),
        SLATES_IN_STORE,
        arrivals=np.where(np.arange(N_GOODS) < N_LATE_GOODS, rng.random(N_GOODS) / 2, 0),
        position_bias=0.5,
        same_category=np.asarray(categories[:, None] == categories, np.float32),
    )


def complete_ratings(dataset: Dataset) -> pd.DataFrame:
    """Return the ratings of the users who rated every item, as users x items from 0 to 1."""
    rows = dataset.rows_for("rating", seed=0) if dataset.has_ratings else dataset.interactions[:0]
    n_items = rows["item"].nunique()
    if n_items > MOST_ITEMS:
        raise InputError(f"{dataset.name} has {n_items:,} items, and the limit is {MOST_ITEMS:,}.")
    rows = rows[rows.groupby("user")["item"].transform("size") == n_items]
    if (count := rows["user"].nunique()) < FEWEST_RATERS:
        raise InputError(
            f"A simulation needs {FEWEST_RATERS} users who rated every item, but {dataset.name} "
            f"has {count:,}. Try jester, or the simulated demo."
        )
    low, high = cast("tuple[float, float]", dataset.scale)
    return (rows.pivot(index="user", columns="item", values="rating") - low) / (high - low or 1)


def raters(ratings: pd.DataFrame, n_users: int, rng: Generator) -> Environment:
    """Let up to half of the users visit, and derive item embeddings from the others' ratings."""
    order = rng.permutation(len(ratings))
    visitors, others = np.split(order, [min(n_users, len(ratings) // 2)])
    table = ratings.to_numpy()
    tastes = table[others] - table[others].mean(axis=1, keepdims=True)
    return Environment(
        ratings.index.to_numpy()[visitors],
        ratings.columns.to_numpy(),
        table[visitors],
        compact(tastes.T),
        SLATES_OF_RATERS,
    )
