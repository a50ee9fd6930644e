"""How much each pair of a user and an item counts, in the models that take weights and fade.

    strength   the pair's weight x (F + (1 - F) 2^(-age / h)) / c

A pair has the age of its latest event. In training, ages run up to the end of the log. In a query
they run up to that history's own last event, so a user who has long been away keeps a personal
list. The share F never fades, as old events still tell which items are alike. The constant c is the
root mean square of the fading in training, which keeps a penalty in scale with the data.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from recolab.data.histories import Histories
from recolab.models.base import C, Model, Traits
from recolab.models.config import Config, DecayConfig
from recolab.models.popular import decayed
from recolab.types import Array, Floats

LASTING_SHARE = 0.15


class StrengthModel(Model[C]):
    """A model of the matrix of strengths. Its cells are distinct, with strengths as `ratings`."""

    @classmethod
    def traits_with(cls, config: Config) -> Traits:
        """Keep the times for an unset half-life too, which an ensemble may choose later."""
        may_fade = isinstance(config, DecayConfig) and config.half_life != math.inf
        return replace(cls.traits, uses_times=may_fade)

    @cached_property
    def half_life(self) -> float:
        """Return h in days, which is infinite where nothing fades."""
        if self.data.times is None or not isinstance(self.config, DecayConfig):
            return math.inf
        return self.config.half_life or math.inf

    @cached_property
    def by_user(self) -> Histories:
        """Return the training cells."""
        return self.weighed(self.data, None if self.half_life == math.inf else self._fading)

    @cached_property
    def by_item(self) -> Histories:
        return self.by_user.transposed()

    def cells_of(self, histories: Histories) -> Histories:
        """Return the cells of the queries' histories."""
        if histories.times is None or self.half_life == math.inf:
            return self.weighed(histories, None)
        ends = np.full(histories.n_users, np.datetime64("NaT"), histories.times.dtype)
        np.fmax.at(ends, histories.users, histories.times)
        return self.weighed(histories, self._faded(histories, ends[histories.users]))

    def weighed(self, rows: Histories, fading: Floats | None) -> Histories:
        """Return the distinct cells with their strengths, given what is left of each."""
        cells = rows.distinct
        strengths = self.data.strengths(cells)
        if fading is not None:
            strengths = strengths * fading / self._usual_fading
        return Histories(cells.offsets, cells.items, strengths, cells.n_items)

    def _faded(self, rows: Histories, now: Array | np.datetime64) -> Floats:
        """Return what is left of each distinct cell, which takes the value of its latest row."""
        ages = now - cast("Array", rows.times)
        left = LASTING_SHARE + (1 - LASTING_SHARE) * decayed(ages, self.half_life)
        return Histories(rows.offsets, rows.items, left, rows.n_items).distinct.ratings

    @cached_property
    def _fading(self) -> Floats:
        return self._faded(self.data, self.data.last_time)

    @cached_property
    def _usual_fading(self) -> float:
        if self.half_life == math.inf:
            return 1
        return math.sqrt(np.square(self._fading).mean(dtype=np.float64))
