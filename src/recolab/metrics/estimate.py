"""A mean over users, and how far another sample of users might move it."""

from dataclasses import dataclass

import numpy as np

from recolab.vocabulary import Array, Floats, Ints

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """(sum of `totals` / sum of `counts`) ** `power`, with one entry for each user."""

    totals: Array
    counts: Ints
    power: float = 1

    @classmethod
    def mean_of(cls, values: Floats) -> "Estimate":
        return cls(values, np.ones(len(values), np.int64))

    @property
    def value(self) -> float:
        return self._over(slice(None))

    def interval(self, seed: int) -> tuple[float, float]:
        """The 95% percentile bootstrap interval."""
        rng = np.random.default_rng(seed)
        n_users = len(self.totals)
        values = [self._over(rng.integers(n_users, size=n_users)) for _ in range(RESAMPLES)]
        low, high = np.quantile(values, [0.025, 0.975])
        return float(low), float(high)

    def _over(self, users: Ints | slice) -> float:
        return float((self.totals[users].sum() / self.counts[users].sum()) ** self.power)
