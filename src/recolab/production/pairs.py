"""The pairs of user and item that a model learned from, and what other rows say of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.histories import Histories
from recolab.production.unseen import learned_rows, pair_numbers
from recolab.ranking.trained import TrainedModel
from recolab.types import Floats, Ints, Task


def values_of(rows: pd.DataFrame, task: Task) -> Floats:
    """Return each row's label in the click task, and otherwise its rating or NaN."""
    column = rows.get("label" if task == "click" else "rating")
    return np.full(len(rows), np.nan, np.float32) if column is None else column.to_numpy(np.float32)


@dataclass(frozen=True, eq=False)
class LearnedPairs:
    """A pair's place is its index in `counts` and `values`. Any other pair has the place -1."""

    model: TrainedModel
    rows: Histories

    @classmethod
    def of(cls, model: TrainedModel, dataset: Dataset) -> Self:
        return cls(model, learned_rows(model, dataset))

    @cached_property
    def counts(self) -> Ints:
        """How many rows the model had of each pair."""
        return self.count(self.places(self.rows.users, self.rows.items))

    @property
    def values(self) -> Floats:
        """The latest rating or label that the model had of each pair."""
        return self.rows.distinct.ratings

    def places(self, users: Ints, items: Ints) -> Ints:
        """Find pairs that are given by the model's own numbers."""
        return self._index.get_indexer(pd.Index(pair_numbers(users, items, self.rows)))

    def places_of(self, rows: pd.DataFrame) -> Ints:
        return self.places(*self.model.numbered(rows))

    def count(self, places: Ints) -> Ints:
        """Count the rows of each pair, given each row's place."""
        return np.bincount(places + 1, minlength=len(self._index) + 1)[1:]

    def latest(self, places: Ints, values: Floats) -> Floats:
        """Return the value in each pair's last row, or NaN for a pair that has no row."""
        last = np.full(len(self._index) + 1, -1)
        np.maximum.at(last, places, np.arange(len(places)))
        found: Floats = np.append(values, np.float32(np.nan))[last[:-1]]
        return found

    @cached_property
    def _index(self) -> pd.Index:
        cells = self.rows.distinct
        return pd.Index(pair_numbers(cells.users, cells.items, self.rows))
