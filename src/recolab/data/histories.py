"""Interactions as a model sees them: integers, grouped by user."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recolab.kernels.grouping import by_group
from recolab.vocabulary import Floats, Ints


@dataclass(frozen=True)
class Histories:
    """User u's items are `items[offsets[u]:offsets[u + 1]]`, oldest first.

    Only cells that were observed are held, so 0 is a rating like any other. Where there is no
    rating, `ratings` holds NaN.
    """

    offsets: Ints
    items: Ints
    ratings: Floats
    n_items: int

    @classmethod
    def group(
        cls, users: Ints, items: Ints, ratings: Floats, n_users: int, n_items: int
    ) -> "Histories":
        """Group rows by user, keeping their order."""
        order, offsets = by_group(np.array(users, np.int32), n_users)
        items, ratings = np.asarray(items, np.int32), np.asarray(ratings, np.float32)
        return cls(offsets, items.take(order), ratings.take(order), n_items)

    @classmethod
    def empty(cls, n_users: int, n_items: int) -> "Histories":
        offsets = np.zeros(n_users + 1, np.int64)
        return cls(offsets, np.empty(0, np.int32), np.empty(0, np.float32), n_items)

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
        """The user of each row."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.lengths)

    @property
    def sparse(self) -> tuple[Ints, Ints, Floats]:
        """As the kernels take it."""
        return self.offsets, self.items, self.ratings

    @cached_property
    def by_item(self) -> "Histories":
        """Each item's users once, sorted by user, with the latest rating."""
        every = self.transposed()
        repeated = (every.items[:-1] == every.items[1:]) & (every.users[:-1] == every.users[1:])
        if not repeated.any():
            return every
        last = np.append(~repeated, True)
        rows = (every.users[last], every.items[last], every.ratings[last])
        return self.group(*rows, self.n_items, self.n_users)

    @cached_property
    def distinct(self) -> "Histories":
        """Each user's items once, sorted by item, with the latest rating."""
        return self.by_item.transposed()

    def dense(self, values: Floats, elsewhere: float) -> Floats:
        """Users x items, with `values` in the observed cells."""
        matrix = np.full((self.n_users, self.n_items), elsewhere, np.float32)
        matrix[self.users, self.items] = values
        return matrix

    def transposed(self) -> "Histories":
        """Each item's users."""
        return self.group(self.items, self.users, self.ratings, self.n_items, self.n_users)

    def take(self, users: Ints) -> "Histories":
        """The histories of these users; -1 has an empty one."""
        lengths = np.where(users >= 0, self.lengths[users], 0)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[users] - offsets[:-1], lengths)
        return Histories(offsets, self.items[rows], self.ratings[rows], self.n_items)

    def windows(self, users: Ints, starts: Ints, width: int) -> Ints:
        """The items of `width` rows from each start; -1 where a row is not that user's."""
        rows = starts[:, None] + np.arange(width)
        own = (rows >= self.offsets[users, None]) & (rows < self.offsets[users + 1, None])
        items = np.full(rows.shape, -1, np.int32)
        items[own] = self.items[rows[own]]
        return items
