"""Everything that a model is trained on, in one frozen object."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np

from recolab.data.catalogue import Features
from recolab.data.event_types import EventTypes
from recolab.data.histories import Histories
from recolab.data.present import real_end
from recolab.types import Array, Bools, Floats, Weighting


@dataclass(frozen=True)
class RatingScale:
    """The ratings' mean and spread. Models standardise by them, so defaults suit any scale."""

    mean: float
    spread: float

    def standardise(self, ratings: Floats) -> Floats:
        centred = ratings - self.mean
        centred /= self.spread
        return centred

    def rating(self, standardised: Floats) -> Floats:
        ratings = standardised * self.spread
        ratings += self.mean
        return ratings


@dataclass(frozen=True, kw_only=True)
class TrainingData(Histories):
    """The training rows, grouped by user, with their features.

    A saved model keeps the rows, the features, the weighting and the event types, but times and
    baskets only if it declares `uses_times`. The other fields are there only while a model trains.
    """

    features: Features
    weighting: Weighting = "log"
    event_types: EventTypes = field(default_factory=EventTypes)
    skipped: Histories | None = None  # items that a user was shown and did not choose, or rated low
    has_order: bool = False  # whether each history is in the true order of events
    has_context: bool = False  # whether the log has a context, even if this model takes none

    def where(self, kept: Bools) -> "TrainingData":
        """Keep only these rows. Users and items keep their numbers."""
        rows, features = super().where(kept), self.features
        if len(context := features.tables["context"]):
            features = features.having("context", context.take(np.flatnonzero(kept)))
        return replace(self, **rows.fields, features=features)

    def importance(self, rows: Histories) -> Floats:
        """Return how much each row's type of event counts, where the weakest type counts 1."""
        if rows.events is None:
            return np.ones(len(rows), np.float32)
        return self.event_types.weigh(rows.events) / min(self.event_types.weights.values())

    @property
    def n_scored_items(self) -> int:
        """Return how many items a model scores. With item features, cold items are included."""
        return len(self.features.tables["item"]) if self.features.encoders["item"] else self.n_items

    @cached_property
    def last_time(self) -> np.datetime64:
        """Return the present, from which the rows' ages are measured."""
        assert self.times is not None
        return real_end(self.times)

    def ages(self, rows: Histories) -> Array:
        """Return the time from each row to the end of training, or to its history's later end."""
        assert rows.times is not None
        now = np.full(rows.n_users, self.last_time)
        np.maximum.at(now, rows.users, rows.times)
        return np.asarray(now[rows.users] - rows.times)

    @cached_property
    def scale(self) -> RatingScale:
        ratings = self.distinct.ratings
        return RatingScale(float(ratings.mean(dtype=np.float64)), float(ratings.std()) or 1)

    @cached_property
    def click_rate(self) -> float:
        """Return the smoothed click rate. In the click task, a row's rating is its label."""
        return (float(self.ratings.sum(dtype=np.float64)) + 0.5) / (len(self) + 1)

    def strengths(self, cells: Histories) -> Floats:
        """Return how much each distinct cell counts. The mean in training is 1.

        Half of it is for being chosen at all, as in Hu et al. 2008. Metrics ignore quantities, and
        without that half a model would learn only what is chosen in large amounts.
        """
        if cells.weights is None or self.weighting == "binary":
            return np.ones(len(cells), np.float32)
        return (1 + self._damped(cells.weights) / self._mean_strength) / 2

    @cached_property
    def _mean_strength(self) -> np.float32:
        weights = cast("Floats", self.distinct.weights)
        return np.float32(self._damped(weights).mean(dtype=np.float64))

    def _damped(self, weights: Floats) -> Floats:
        return np.log1p(weights) if self.weighting == "log" else weights
