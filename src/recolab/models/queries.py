"""The input of `Model.score`: a batch of requests, with users and items as numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.data.inventory import Caps
from recolab.types import Bools, Floats, Ints

# Scores are made for this many users x items at a time, which bounds memory.
BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class Queries:
    """A batch of requests. Query n is row n of each field."""

    users: Ints  # -1 for a user who has no training row
    histories: Histories
    attributes: Encoded
    context: Encoded
    days: Floats  # since 1970; NaN where no time is given
    # The rest say what a list may hold. They are applied after scoring, so a model can ignore them.
    allowed: Bools | None = None  # a mask over the items, which all the queries share
    candidates: Histories | None = None
    excluded: Histories | None = None
    caps: Caps | None = None

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints) -> "Queries":
        parts = self.histories.take(rows), self.attributes.take(rows), self.context.take(rows)
        candidates, excluded = (
            None if own is None else own.take(rows) for own in (self.candidates, self.excluded)
        )
        asked = self.users[rows], *parts, self.days[rows]
        return Queries(*asked, self.allowed, candidates, excluded, self.caps)

    def among(self, allowed: Bools) -> "Queries":
        """Also keep every list to the items that are marked."""
        return replace(self, allowed=allowed if self.allowed is None else self.allowed & allowed)

    def excluding(self, rows: Ints, items: Ints) -> "Queries":
        """Also keep `items[n]` out of the list of query `rows[n]`."""
        if (earlier := self.excluded) is not None:
            rows, items = np.append(earlier.users, rows), np.append(earlier.items, items)
        return replace(self, excluded=self.item_sets(rows, items))

    def item_sets(self, rows: Ints, items: Ints) -> Histories:
        return Histories.group(rows, items, np.zeros(len(rows)), len(self), self.histories.n_items)

    def blocks(self, wanted: int = 1, most: int = BLOCK_CELLS) -> Iterator[tuple[Ints, "Queries"]]:
        """Yield blocks of queries, each small enough to score against the whole catalogue.

        To hold `wanted` rows, a block may have up to four times `BLOCK_CELLS` cells. It never has
        more than `most` rows.
        """
        fitting = max(1, BLOCK_CELLS // self.histories.n_items)
        return self.batches(min(max(fitting, min(wanted, 4 * fitting)), most))

    def batches(self, size: int) -> Iterator[tuple[Ints, "Queries"]]:
        """Yield the queries `size` at a time, with their row numbers."""
        for start in range(0, len(self), size):
            rows = np.arange(start, min(start + size, len(self)))
            yield rows, self if len(rows) == len(self) else self.take(rows)
