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
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of the figure, where totals may stray

    @classmethod
    def mean_of(cls, values: Floats, users: Ints) -> "Estimate":
        """Of values that these users have, one or several each."""
        users = np.unique(users, return_inverse=True)[1]
        return cls(np.bincount(users, values), np.bincount(users))

    @property
    def value(self) -> float:
        return self._over(slice(None))

    def interval(self, seed: int) -> tuple[float, float]:
        """The 95% percentile bootstrap interval."""
        return _middle(self._resampled(seed))

    def lead_over(self, other: "Estimate", seed: int) -> tuple[float, float]:
        """The same for this figure less another of the same users, which are drawn together."""
        return _middle(self._resampled(seed) - other._resampled(seed))

    def _resampled(self, seed: int) -> Floats:
        rng, n_users = np.random.default_rng(seed), len(self.totals)
        return np.array([self._over(rng.integers(n_users, size=n_users)) for _ in range(RESAMPLES)])

    def _over(self, users: Ints | slice) -> float:
        mean = self.totals[users].sum() / self.counts[users].sum()
        return float(min(max(mean**self.power, self.bounds[0]), self.bounds[1]))


def _middle(values: Floats) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
