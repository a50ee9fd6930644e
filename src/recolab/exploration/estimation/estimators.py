"""Four estimators of a policy's click rate. A row's weight w is π(its item) / its propensity.

ips     mean of w click
snips   Σ w click / Σ w
dm      mean of Σ_i π(i) q(i),  where π is the target policy and q is the click model
dr      dm + mean of w (click - q(the row's item))       Dudík, Langford and Li 2011
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from recolab.exploration.estimation.click_model import ClickModel
from recolab.exploration.estimation.log import Log
from recolab.exploration.estimation.targets import Target
from recolab.types import Floats, Ints

TAIL = 0.025


@dataclass(frozen=True)
class Terms:
    """The quantities that the estimators need. All but `exposure` have one value per log row."""

    weights: Floats
    expected: Floats  # the policy's click rate, according to the click model
    predicted: Floats  # the click model's prediction for the logged item
    model_influence: Floats  # how far the row's click moves the sum of `expected`
    exposure: Floats  # each item's share of what the policy shows

    @classmethod
    def of(cls, target: Target, rng: np.random.Generator) -> "Terms":
        log, model = target.log, ClickModel(target, rng)
        own, expected, predicted = np.empty((3, len(log)))
        exposure = np.zeros(len(target.items))
        for rows, probs, scores in target.blocks(rng):
            rates, logged = model.predict(rows, scores), (np.arange(len(rows)), target.logged[rows])
            earned = probs * rates
            own[rows], predicted[rows] = probs[logged], rates[logged]
            expected[rows] = earned.sum(axis=1)
            exposure += probs.sum(axis=0) / len(log)
            model.add_gradient(rows, scores, earned * (1 - rates))
        return cls(own / log.propensities, expected, predicted, model.influences(), exposure)


def estimates(log: Log, terms: Terms) -> pd.DataFrame:
    """Return each estimator's value, with the bounds of its 95% confidence interval."""
    weights, clicks, n_rows = terms.weights, log.clicks, len(log)
    if not (total := weights.sum()):  # with no overlap, only dm has a value
        weights, total = weights * np.nan, np.nan
    one_click = np.square(weights).sum() / total / n_rows  # the expected effect of one more click
    robust = terms.expected + weights * (clicks - terms.predicted)
    ips, snips, dm = weights @ clicks / n_rows, weights @ clicks / total, terms.expected.mean()
    # Leave-one-out errors, since a row with a large weight pulls snips in and hides its own error.
    left_out = weights * (clicks - snips) / np.maximum(total - weights, 1e-12 * total)
    rows = {
        "ips": (ips, weights * clicks - ips, one_click),
        "snips": (snips, left_out * n_rows, one_click * n_rows / total),
        "dm": (dm, terms.expected - dm + terms.model_influence, 1 / n_rows),
        "dr": (robust.mean(), robust - robust.mean(), one_click),
    }
    return pd.DataFrame(
        [
            (name, value, *interval(value, variance(influences, log.clusters), step))
            for name, (value, influences, step) in rows.items()
        ],
        columns=["estimator", "value", "low", "high"],
    )


def variance(influences: Floats, clusters: Ints) -> float:
    """Return the cluster-robust variance of a mean whose error is the mean of `influences`."""
    n_clusters = np.count_nonzero(np.bincount(clusters))
    squares = np.square(np.bincount(clusters, influences)).sum()
    return float(squares / len(clusters) ** 2 * n_clusters / max(n_clusters - 1, 1))


def interval(value: float, variance: float, one_click: float) -> tuple[float, float]:
    """Return the gamma interval of Fay and Feuer (1997), for a weighted count of rare events.

    A log that missed a heavily weighted click has both a low value and a low variance, so a normal
    interval would be overconfident. The upper bound therefore allows for one more click.
    """

    def quantile(level: float, mean: float, variance: float) -> float:
        if mean <= 0 or variance <= 1e-12 * mean**2:
            return mean
        return float(gammaincinv(mean**2 / variance, level) * variance / mean)

    low = quantile(TAIL, value, variance)
    high = quantile(1 - TAIL, max(value, 0) + one_click, variance + one_click**2)
    # With a variance far above the square of the mean, a gamma's quantiles fall back to 0.
    high = np.maximum(high, value + 1.96 * variance**0.5)
    return low, float(high if value > 1 else np.minimum(high, 1))
