"""Tests that stay valid however often someone looks at them.

A fixed 95% interval that is checked every day for a month finds a false difference about one time
in four. These are mixture tests (Robbins, 1970), whose error rate covers every look at once.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaln

from recolab.types import Floats

ERROR_RATE = 0.025  # for each of the two metrics, so that either errs in at most 5% of tests
MIXTURE_SLATES = 200  # the interval is tightest, for its time, at about ten times this many slates
FEWEST_USERS, FEWEST_EARNERS = 30, 20  # in each arm, and in both together
MARGIN = 0.05  # a lead below this share of the control's figure is no difference
MISMATCH_ODDS, MISMATCH_PRIOR = 1000, 100


class Sample(NamedTuple):
    """One arm's users. Its figure is the sum of their `amounts` over the sum of their `units`."""

    amounts: Floats
    units: Floats

    @property
    def mean(self) -> float:
        return float(self.amounts.sum() / self.units.sum()) if len(self.units) else math.nan

    @property
    def squares(self) -> float:
        """Users are the independent units, since one user's slates resemble each other."""
        return float(np.square(self.amounts - self.mean * self.units).sum())


class Lead(NamedTuple):
    """The challenger's figure less the control's. With too little data, `error` is NaN."""

    control: float
    lead: float
    error: float  # the standard error
    n_slates: int

    @classmethod
    def of(cls, control: Sample, challenger: Sample, n_slates: int) -> "Lead":
        arms, error = (control, challenger), math.nan
        sizes = np.array([len(arm.units) for arm in arms])
        n_earners = sum(np.count_nonzero(arm.amounts) for arm in arms)
        if sizes.min() >= FEWEST_USERS and n_earners >= FEWEST_EARNERS:
            squares = np.array([arm.squares for arm in arms])
            scales = sizes / np.square([arm.units.sum() for arm in arms])
            # A small arm that has had no large order yet would understate its own variance.
            own, pooled = squares / (sizes - 1), squares.sum() / (sizes.sum() - 2)
            error = math.sqrt(max(own @ scales, pooled * scales.sum()))
        return cls(control.mean, challenger.mean - control.mean, error, n_slates)

    def half_width(self, growth: float = 1) -> float:
        """Return half the confidence sequence's width, once there is `growth` times the data."""
        n = growth * self.n_slates / MIXTURE_SLATES
        z = math.sqrt((1 + 1 / n) * (math.log1p(n) - 2 * math.log(ERROR_RATE)))
        return z * self.error / math.sqrt(growth)

    @property
    def low(self) -> float:
        return self.lead - self.half_width()

    @property
    def high(self) -> float:
        return self.lead + self.half_width()

    @property
    def outcome(self) -> str:
        if self.low > 0 or self.high < 0:
            return "challenger" if self.lead > 0 else "control"
        return "level" if self.half_width() < self._decisive_width else "open"

    @property
    def growth_needed(self) -> float:
        """Return how many times the data would end the test, if the lead stayed as it is."""
        if self.outcome != "open":
            return 1
        if not self.half_width(most := 1e12) < self._decisive_width:
            return math.nan
        return float(brentq(lambda n: self.half_width(n) - self._decisive_width, 1, most))

    @property
    def _decisive_width(self) -> float:
        """A narrower interval either leaves out 0 or lies within the margin."""
        return max(abs(self.lead), MARGIN * self.control - abs(self.lead))


def is_mismatch(n_control: int, n_challenger: int, share: float) -> bool:
    """Say whether the arms' sizes contradict `share`. A sound test fails this once in 1,000."""
    a, b = MISMATCH_PRIOR * share, MISMATCH_PRIOR * (1 - share)
    if_other = betaln(a + n_challenger, b + n_control) - betaln(a, b)
    if_sound = n_challenger * math.log(share) + n_control * math.log1p(-share)
    return bool(if_other - if_sound > math.log(MISMATCH_ODDS))
