"""Interactions as a model sees them: integers, grouped by user."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.ids import IdMap
from recolab.kernels.grouping import by_group, transpose
from recolab.kernels.negatives import unseen_items
from recolab.types import Array, Bools, Floats, Ints

ROW_FIELDS = ("items", "ratings", "weights", "times", "baskets", "events")


@dataclass(frozen=True)
class Histories:
    """User u's items are `items[offsets[u]:offsets[u + 1]]`, oldest first.

    Only cells that were observed are held, so 0 is a rating like any other. Where there is no
    rating, `ratings` holds NaN. `weights` are quantities or counts, as they were given.
    """

    offsets: Ints
    items: Ints
    ratings: Floats
    n_items: int
    weights: Floats | None = None
    times: Array | None = None  # each row's datetime64, if the log has times
    baskets: Ints | None = None  # each row's order number, or -1, if the log has an order column
    events: Ints | None = None  # the number of each row's type of event, if the log has types

    @staticmethod
    def group(
        users: Ints,
        items: Ints,
        ratings: Floats,
        n_users: int,
        n_items: int,
        weights: Floats | None = None,
        **columns: Array | None,
    ) -> "Histories":
        """Group rows by user, keeping their order. `columns` are times, baskets and events."""
        order, offsets = by_group(np.array(users, np.int32), n_users)
        items, ratings = np.asarray(items, np.int32), np.asarray(ratings, np.float32)
        weights = None if weights is None else np.asarray(weights, np.float32)
        return Histories(offsets, items, ratings, n_items, weights, **columns)._at(offsets, order)

    @classmethod
    def of_pairs(cls, rows: pd.DataFrame, users: IdMap, items: IdMap) -> "Histories":
        """Group the rows whose user and item are both in the maps. Their ratings are 0."""
        own, theirs = users.find(rows["user"]), items.find(rows["item"])
        known = (own >= 0) & (theirs >= 0)
        ratings = np.zeros(np.count_nonzero(known), np.float32)
        return cls.group(own[known], theirs[known], ratings, len(users), len(items))

    @classmethod
    def empty(cls, n_users: int, n_items: int) -> "Histories":
        offsets = np.zeros(n_users + 1, np.int64)
        return cls(offsets, np.empty(0, np.int32), np.empty(0, np.float32), n_items)

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array], n_items: int, prefix: str = "") -> "Histories":
        columns = {name: arrays[prefix + name] for name in ROW_FIELDS if prefix + name in arrays}
        return cls(arrays[f"{prefix}offsets"], n_items=n_items, **columns)

    def arrays(self, prefix: str = "") -> dict[str, Array]:
        """Return the arrays under the names that a saved model gives them."""
        return {prefix + name: a for name, a in {"offsets": self.offsets, **self._rows}.items()}

    @property
    def _rows(self) -> dict[str, Array]:
        return {name: array for name in ROW_FIELDS if (array := getattr(self, name)) is not None}

    def _at(self, offsets: Ints, rows: Ints | Bools) -> "Histories":
        columns = {name: array[rows] for name, array in self._rows.items()}
        return Histories(offsets, n_items=self.n_items, **columns)

    @property
    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Histories)}

    def __len__(self) -> int:
        return len(self.items)

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def users(self) -> Ints:
        """Return the user of each row."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.lengths)

    @property
    def sparse(self) -> tuple[Ints, Ints, Floats]:
        """Return the offsets, items and ratings, which is the kernels' form of a sparse matrix."""
        return self.offsets, self.items, self.ratings

    @cached_property
    def by_item(self) -> "Histories":
        """Return each item's distinct users, sorted, with the latest rating and total weight."""
        every = self.transposed()
        repeated, starts = every.items[:-1] == every.items[1:], every.offsets
        repeated[starts[(starts > 0) & (starts < len(every))] - 1] = False  # another item follows
        if not repeated.any():
            return every
        last = np.append(~repeated, True)
        firsts = np.flatnonzero(np.roll(last, 1))
        totals = None if every.weights is None else np.add.reduceat(every.weights, firsts)
        return replace(replace(every, weights=None).where(last), weights=totals)

    @cached_property
    def distinct(self) -> "Histories":
        """Return each user's distinct items, sorted, with the latest rating and total weight."""
        if len(self) >= self.n_items // 8:
            return self.by_item.transposed()
        # A request has a few rows, and must not pay for a pass over the catalogue.
        items, places = np.unique(self.items, return_inverse=True)
        own = self.offsets, places.astype(np.int32), self.ratings, len(items), self.weights
        cells = Histories(*own).distinct
        return replace(cells, items=items[cells.items], n_items=self.n_items)

    def dense(self, values: Floats, elsewhere: float) -> Floats:
        """Return a users x items matrix, with `values` in the observed cells."""
        matrix = np.full((self.n_users, self.n_items), elsewhere, np.float32)
        matrix[self.users, self.items] = values
        return matrix

    def transposed(self) -> "Histories":
        """Return the same rows grouped by item, so that users and items swap roles."""
        cells = np.asarray(self.offsets, np.int64), np.asarray(self.items, np.int32)

        def moved(values: Floats) -> tuple[Ints, Ints, Floats]:
            return transpose(*cells, np.asarray(values, np.float32), self.n_items)

        weights = None if self.weights is None else moved(self.weights)[2]
        return Histories(*moved(self.ratings), self.n_users, weights)

    def take(self, users: Ints) -> "Histories":
        """Return the histories of these users. The user -1 has an empty one."""
        lengths = np.where(users >= 0, self.lengths[users], 0)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[users] - offsets[:-1], lengths)
        return self._at(offsets, rows)

    def where(self, kept: Bools) -> "Histories":
        """Keep only these rows."""
        return self._at(self.offsets - np.searchsorted(np.flatnonzero(~kept), self.offsets), kept)

    def among(self, n_items: int) -> "Histories":
        """Keep only the rows of the first `n_items` items."""
        if n_items == self.n_items:
            return self
        return replace(self.where(self.items < n_items), n_items=n_items)

    def sample_unseen(self, users: Ints, count: int, rng: np.random.Generator) -> Ints:
        """Sample `count` negatives for each user, or -1 for a user who has seen every item."""
        seen, draws = self.distinct, rng.random((len(users), count))
        return unseen_items(seen.offsets, seen.items, seen.n_items, users, draws)

    def windows(self, users: Ints, starts: Ints, width: int) -> Ints:
        """Return the items of `width` rows from each start, with -1 outside that user's history."""
        rows = starts[:, None] + np.arange(width)
        own = (rows >= self.offsets[users, None]) & (rows < self.offsets[users + 1, None])
        items = np.full(rows.shape, -1, np.int32)
        items[own] = self.items[rows[own]]
        return items
