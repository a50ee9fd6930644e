"""What a model is asked with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recolab.data.encoding import Encoded
from recolab.data.histories import Histories
from recolab.types import Floats, Ints

# Scores are made for this many users x items at a time, which bounds memory.
BLOCK_CELLS = 2**21


@dataclass(frozen=True)
class Queries:
    """Who is asking: each one's user number (-1 if new), history, attributes, context and day."""

    users: Ints
    histories: Histories
    attributes: Encoded
    context: Encoded
    days: Floats  # since 1970; NaN where no time is given
    disliked: Histories | None = None  # items that are in no history, and yet have been seen

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints) -> "Queries":
        parts = self.histories.take(rows), self.attributes.take(rows), self.context.take(rows)
        disliked = None if self.disliked is None else self.disliked.take(rows)
        return Queries(self.users[rows], *parts, self.days[rows], disliked)

    def blocks(self, wanted: int = 1) -> Iterator[tuple[Ints, "Queries"]]:
        """Runs of rows, each small enough to score against the whole catalogue.

        To hold `wanted` rows, a run may have up to four times the usual cells.
        """
        fitting = max(1, BLOCK_CELLS // self.histories.n_items)
        size = max(fitting, min(wanted, 4 * fitting))
        for start in range(0, len(self), size):
            rows = np.arange(start, min(start + size, len(self)))
            yield rows, self if len(rows) == len(self) else self.take(rows)
