"""A metric's mean over users, its confidence interval, and the paired test between two models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recolab.types import Array, Floats, Ints

RESAMPLES = 1000
DRAWS_IN_A_BLOCK = 2**16
LEVEL = 0.05
ROUNDING = 1e-7  # a smaller difference is float32 rounding error


@dataclass(frozen=True)
class Estimate:
    """A metric, (sum(totals) / sum(counts)) ** power, with an entry for each of `users`."""

    users: Ints
    totals: Array
    counts: Ints
    power: float = 1
    bounds: tuple[float, float] = (-np.inf, np.inf)  # the metric is clipped to these
    by_seed: tuple[float, ...] = ()  # the metric for each seed, if several are pooled
    other_seeds: tuple[float, ...] = ()  # the metric for extra seeds that are not pooled
    item_effects: tuple[float, ...] = ()  # like `influences`, for groups of sampled items

    @classmethod
    def mean_of(cls, values: Floats, users: Ints) -> "Estimate":
        """Average `values`, where `users` has the user of each. A user may have several."""
        users, rows = np.unique(users, return_inverse=True)
        return cls(users, np.bincount(rows, values), np.bincount(rows))

    @classmethod
    def total_of(cls, values: Floats, users: Ints) -> "Estimate":
        """Add up each user's values, and average those totals."""
        mean = cls.mean_of(values, users)
        return cls(mean.users, mean.totals, np.ones_like(mean.counts))

    @property
    def value(self) -> float:
        return float(self._figure(self.totals.sum(), self.counts.sum()))

    def interval(self, seed: int) -> tuple[float, float]:
        """Return the 95% percentile bootstrap confidence interval."""
        return intervals([self], seed)[0]

    @property
    def influences(self) -> Floats:
        """Each user's influence value. Their mean has the same sampling variance as the metric."""
        mean = self.totals.sum() / self.counts.sum()
        slope = self.power * mean ** (self.power - 1) if mean else 1
        return np.asarray(slope * (self.totals - mean * self.counts) / self.counts.mean())

    def _figure(self, total: Array, count: Array) -> Floats:
        return np.asarray(np.clip((total / count) ** self.power, *self.bounds))


def intervals(estimates: Sequence[Estimate], seed: int) -> list[tuple[float, float]]:
    """Return bootstrap confidence intervals. Estimates of equal size share their resamples."""
    found = {}
    for n_users in {len(estimate.totals) for estimate in estimates}:
        alike = {at: one for at, one in enumerate(estimates) if len(one.totals) == n_users}
        table = np.array([(one.totals, one.counts) for one in alike.values()], np.float64)
        blocks = _resamples(n_users, seed)
        sums = np.concatenate([np.einsum("mku,ru->mkr", table, block) for block in blocks], axis=-1)
        for (at, one), (totals, counts) in zip(alike.items(), sums, strict=True):
            figures = one._figure(totals, counts)
            if effects := one.item_effects:
                drawn = np.random.default_rng([seed, 1]).choice(effects, (RESAMPLES, len(effects)))
                figures = np.clip(figures + drawn.mean(axis=1), *one.bounds)
            low, high = np.quantile(figures, [0.025, 0.975])
            found[at] = float(low), float(high)
    return [found[at] for at in range(len(estimates))]


def _resamples(n_users: int, seed: int) -> Iterator[Floats]:
    """Yield blocks of resamples x users, with the number of times that each user was drawn."""
    rng, most = np.random.default_rng(seed), max(DRAWS_IN_A_BLOCK // max(n_users, 1), 1)
    for done in range(0, RESAMPLES, most):
        draws = rng.integers(n_users, size=(min(most, RESAMPLES - done), n_users))
        draws[1:] += n_users * np.arange(1, len(draws))[:, None]
        counts = np.bincount(draws.ravel(), minlength=draws.size)
        yield counts.reshape(draws.shape).astype(np.float64)


@dataclass(frozen=True)
class Difference:
    value: float
    low: float  # of the 95% confidence interval
    high: float
    p: float  # two-sided

    @property
    def error(self) -> float:
        """Roughly the standard error, which is a quarter of the interval."""
        return (self.high - self.low) / 4

    def __neg__(self) -> "Difference":
        return Difference(0 - self.value, 0 - self.high, 0 - self.low, self.p)


def difference(one: Estimate, other: Estimate) -> Difference:
    """Test `one` minus `other`, which have the same users, with a paired t-test over users.

    Sampled items and the models' seeds each add a variance, with Satterthwaite's degrees of
    freedom.
    """
    from scipy.special import stdtr, stdtrit

    value = one.value - other.value
    if len(one.users) < 2 or np.isnan(value):
        return Difference(value, np.nan, np.nan, 1)
    # Each source of variance has a sample, and the number of draws that the metric averages.
    sources = [(one.influences - other.influences, len(one.users))]
    if one.item_effects and other.item_effects:
        sources.append((np.subtract(one.item_effects, other.item_effects), len(one.item_effects)))
    for each in (one, other):
        if len(seeds := each.by_seed + each.other_seeds) > 1:
            sources.append((np.array(seeds), len(each.by_seed)))
    sizes = np.array([len(sample) for sample, _ in sources])
    variances = np.array([sample.var(ddof=1) / draws for sample, draws in sources]) + ROUNDING**4
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    error = max(float(np.sqrt(variances.sum())), ROUNDING)
    half_width = float(stdtrit(freedom, 1 - LEVEL / 2)) * error
    p = float(2 * stdtr(freedom, -abs(value) / error))
    return Difference(value, value - half_width, value + half_width, p)


def holm(ps: Sequence[float]) -> list[float]:
    """Apply Holm's correction, which limits the probability of any false positive among tests."""
    order = np.argsort(ps)
    raised = np.maximum.accumulate(np.array(ps)[order] * np.arange(len(ps), 0, -1))
    return [min(float(p), 1) for p in raised[np.argsort(order)]]
