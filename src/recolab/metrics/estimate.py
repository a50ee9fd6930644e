"""A mean over users, and how far another sample of users, or of items, might move it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recolab.types import Array, Floats, Ints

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
    other_seeds: tuple[float, ...] = ()  # the figures of seeds that it does not pool
    item_effects: tuple[float, ...] = ()  # like `influences`, for groups of items that were drawn

    @classmethod
    def mean_of(cls, values: Floats, users: Ints) -> "Estimate":
        """Of values that these users have, one or several each."""
        users, rows = np.unique(users, return_inverse=True)
        return cls(users, np.bincount(rows, values), np.bincount(rows))

    @property
    def value(self) -> float:
        return float(self._figure(self.totals.sum(), self.counts.sum()))

    def interval(self, seed: int) -> tuple[float, float]:
        """The 95% percentile bootstrap interval."""
        return intervals([self], seed)[0]

    @property
    def influences(self) -> Floats:
        """A number for each user, whose mean varies between samples as the figure does."""
        mean = self.totals.sum() / self.counts.sum()
        slope = self.power * mean ** (self.power - 1) if mean else 1
        return np.asarray(slope * (self.totals - mean * self.counts) / self.counts.mean())

    def _figure(self, total: Array, count: Array) -> Floats:
        return np.asarray(np.clip((total / count) ** self.power, *self.bounds))


def intervals(estimates: Sequence[Estimate], seed: int) -> list[tuple[float, float]]:
    """Those that have equally many users share their resamples, which are most of the work."""
    found = {}
    for n_users in {len(estimate.totals) for estimate in estimates}:
        alike = {at: one for at, one in enumerate(estimates) if len(one.totals) == n_users}
        table = np.array([(one.totals, one.counts) for one in alike.values()], np.float64)
        rng = np.random.default_rng(seed)
        draws = (rng.integers(n_users, size=n_users) for _ in range(RESAMPLES))
        weights = (np.bincount(users, minlength=n_users).astype(np.float64) for users in draws)
        sums = np.stack([np.einsum("mku,u->mk", table, each) for each in weights], axis=-1)
        for (at, one), (totals, counts) in zip(alike.items(), sums, strict=True):
            figures = one._figure(totals, counts)
            if effects := one.item_effects:
                drawn = np.random.default_rng([seed, 1]).choice(effects, (RESAMPLES, len(effects)))
                figures = np.clip(figures + drawn.mean(axis=1), *one.bounds)
            low, high = np.quantile(figures, [0.025, 0.975])
            found[at] = float(low), float(high)
    return [found[at] for at in range(len(estimates))]
