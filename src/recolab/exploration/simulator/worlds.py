"""Users whose every taste is known, and how they behave on a visit."""

from dataclasses import dataclass
from functools import cached_property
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
SLATES_IN_STORE, SLATES_OF_RATERS = 6, 2  # in a visit, at most
KINSHIP = {"category": 0.8, "style": 0.2}  # how alike two goods are that share it
FEWEST_RATERS, MOST_ITEMS = 20, 2000


@dataclass(frozen=True)
class Patience:
    """The chance of leaving after a slate is the sum of these, as far as each applies."""

    anyway: float = 0.03
    unclicked: float = 0.12  # if nothing on it was clicked
    repetitive: float = 0.6  # times the share of it from categories that the visit had shown


@dataclass(frozen=True)
class World:
    user_ids: Array
    item_ids: Array
    appeal: Floats  # users x items: the chance of a click on an item that is looked at
    vectors: Floats  # what a policy may know of the items beforehand
    longest_visit: int
    arrivals: Floats | float = 0  # when each item comes, as a share of the whole time
    position_bias: float = 0
    patience: Patience | None = None
    categories: Ints | None = None

    def attention(self, k: int) -> Floats:
        """The chance that each place is looked at."""
        return np.asarray(np.arange(1.0, k + 1) ** -self.position_bias)

    def stocked(self, time: float) -> Bools:
        return np.broadcast_to(np.asarray(self.arrivals) <= time, len(self.item_ids))

    def worth(self, users: Ints, slates: Ints) -> Floats:
        """The chance of a click in each place."""
        chances = self.appeal[users[:, None], slates] * self.attention(slates.shape[1])
        return np.asarray(chances * (slates >= 0))

    def leaving(self, earlier: Bools, slates: Ints, clicks: Bools) -> Floats:
        """Each user's chance of going, given the items of their visit's `earlier` slates."""
        if (patience := self.patience) is None:
            return np.zeros(len(slates))
        familiar = np.take_along_axis(earlier @ self._same_category > 0, slates, axis=1)
        dull = patience.unclicked * ~clicks.any(axis=1)
        return np.asarray(patience.anyway + dull + patience.repetitive * familiar.mean(axis=1))

    @cached_property
    def _same_category(self) -> Floats:
        categories = np.asarray(self.categories)
        return np.asarray(categories[:, None] == categories, np.float32)


def store(n_users: int, rng: Generator) -> World:
    """Some of the demo's shoppers and goods, with the same tastes."""
    users, items, taste = demo.store(np.random.default_rng(0))
    shoppers = rng.permutation(len(users))[:n_users]
    goods = rng.permutation(len(items))[:N_GOODS]
    stock = items.iloc[goods]
    quality = rng.normal(0, 0.6, N_GOODS)
    return World(
        users["user"].to_numpy()[shoppers],
        stock["item"].to_numpy(),
        expit(1.1 * taste[np.ix_(shoppers, goods)] + quality - 2),
        np.hstack([pd.get_dummies(stock[name]) * share**0.5 for name, share in KINSHIP.items()]),
        SLATES_IN_STORE,
        arrivals=np.where(np.arange(N_GOODS) < N_LATE_GOODS, rng.random(N_GOODS) / 2, 0),
        position_bias=0.5,
        patience=Patience(),
        categories=pd.factorize(stock["category"])[0],
    )


def complete_ratings(dataset: Dataset) -> pd.DataFrame:
    """Users x items, from 0 to 1, of the users who rated everything."""
    rows = dataset.rows_for("rating", seed=0) if dataset.has_ratings else dataset.interactions[:0]
    n_items = rows["item"].nunique()
    if n_items > MOST_ITEMS:
        raise InputError(f"{dataset.name} has {n_items:,} items, and the limit is {MOST_ITEMS:,}.")
    rows = rows[rows.groupby("user")["item"].transform("size") == n_items]
    if (count := rows["user"].nunique()) < FEWEST_RATERS:
        raise InputError(
            f"A simulation needs {FEWEST_RATERS} users who rated every item, and {dataset.name} "
            f"has {count:,}. Try jester, or the simulated demo."
        )
    low, high = cast("tuple[float, float]", dataset.scale)
    return (rows.pivot(index="user", columns="item", values="rating") - low) / (high - low or 1)


def raters(ratings: pd.DataFrame, n_users: int, rng: Generator) -> World:
    """Up to half of the users visit. The ratings of the rest say which items are alike."""
    order = rng.permutation(len(ratings))
    visitors, others = np.split(order, [min(n_users, len(ratings) // 2)])
    table = ratings.to_numpy()
    tastes = table[others] - table[others].mean(axis=1, keepdims=True)
    return World(
        ratings.index.to_numpy()[visitors],
        ratings.columns.to_numpy(),
        table[visitors],
        compact(tastes.T),
        SLATES_OF_RATERS,
    )
