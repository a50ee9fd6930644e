"""Whether two models differ by more than the luck of the users, items and seeds explains."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recolab.metrics.estimate import Estimate

LEVEL = 0.05
ROUNDING = 1e-7  # a difference this small is float32's


@dataclass(frozen=True)
class Difference:
    value: float
    low: float  # of the 95% interval
    high: float
    p: float  # two-sided

    def __neg__(self) -> "Difference":
        return Difference(0 - self.value, 0 - self.high, 0 - self.low, self.p)


def difference(one: Estimate, other: Estimate) -> Difference:
    """`one` less `other`, which have the same users, by a paired t-test over those.

    Drawn items and the models' seeds each add a variance, with Satterthwaite's degrees of freedom.
    """
    from scipy.special import stdtr, stdtrit

    value = one.value - other.value
    if len(one.users) < 2 or np.isnan(value):
        return Difference(value, np.nan, np.nan, 1)
    # Each source of luck has a sample, and the number of draws that the figure is a mean of.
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
    reach = float(stdtrit(freedom, 1 - LEVEL / 2)) * error
    p = float(2 * stdtr(freedom, -abs(value) / error))
    return Difference(value, value - reach, value + reach, p)


def holm(ps: Sequence[float]) -> list[float]:
    """Raised so that any false alarm among them all is as rare as one in a single test."""
    order = np.argsort(ps)
    raised = np.maximum.accumulate(np.array(ps)[order] * np.arange(len(ps), 0, -1))
    return [min(float(p), 1) for p in raised[np.argsort(order)]]
