"""A mean over users, and how far another sample of users might move it."""

from dataclasses import dataclass

import numpy as np

from recolab.vocabulary import Array, Floats, Ints

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """(sum of `totals` / sum of `counts`) ** `power`, with one entry for each of `users`."""

    users: Ints
    totals: Array
    counts: Ints
    power: float = 1
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of the figure, where totals may stray
    by_seed: tuple[float, ...] = ()  # the figure of each model seed, if it pools several

    @classmethod
    def mean_of(cls, values: Floats, users: Ints) -> "Estimate":
        """Of values that these users have, one or several each."""
        users, rows = np.unique(users, return_inverse=True)
        return cls(users, np.bincount(rows, values), np.bincount(rows))

    @property
    def value(self) -> float:
        return self._over(slice(None))

    def interval(self, seed: int) -> tuple[float, float]:
        """The 95% percentile bootstrap interval."""
        rng, n_users = np.random.default_rng(seed), len(self.totals)
        values = [self._over(rng.integers(n_users, size=n_users)) for _ in range(RESAMPLES)]
        low, high = np.quantile(values, [0.025, 0.975])
        return float(low), float(high)

    @property
    def influences(self) -> Floats:
        """A number for each user, whose mean varies between samples as the figure does."""
        mean = self.totals.sum() / self.counts.sum()
        slope = self.power * mean ** (self.power - 1) if mean else 1
        return np.asarray(slope * (self.totals - mean * self.counts) / self.counts.mean())

    def _over(self, users: Ints | slice) -> float:
        mean = self.totals[users].sum() / self.counts[users].sum()
        return float(min(max(mean**self.power, self.bounds[0]), self.bounds[1]))
