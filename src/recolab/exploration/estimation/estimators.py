"""The four estimates of a policy's click rate, with w = its chance of a row's item / the log's.

ips     mean of w click
snips   Σ w click / Σ w
dm      mean of Σ_i chance(i) q(i),  where q is the click model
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
    """For each row of the log."""

    weights: Floats
    expected: Floats  # of the policy, by the click model
    predicted: Floats  # of the row's own item
    model_luck: Floats  # what its click has added to the sum of `expected`
    exposure: Floats  # for each item: its share of what the policy shows

    @classmethod
    def of(cls, target: Target, rng: np.random.Generator) -> "Terms":
        log, model = target.log, ClickModel(target, rng)
        own, expected, predicted = np.empty((3, len(log)))
        exposure = np.zeros(len(target.items))
        for rows, chances, scores in target.blocks(rng):
            rates, logged = model.predict(rows, scores), (np.arange(len(rows)), target.logged[rows])
            earned = chances * rates
            own[rows], predicted[rows], expected[rows] = (
                chances[logged],
                rates[logged],
                earned.sum(1),
            )
            exposure += chances.sum(axis=0) / len(log)
            model.note_use(rows, scores, earned * (1 - rates))
        return cls(own / log.propensities, expected, predicted, model.influences(), exposure)


def estimates(log: Log, terms: Terms) -> pd.DataFrame:
    """estimator, value, low and high."""
    weights, clicks, n_rows = terms.weights, log.clicks, len(log)
    if not (total := weights.sum()):  # then only the click model says anything
        weights, total = weights * np.nan, np.nan
    one_click = np.square(weights).sum() / total / n_rows  # what one more would be expected to add
    robust = terms.expected + weights * (clicks - terms.predicted)
    ips, snips, dm = weights @ clicks / n_rows, weights @ clicks / total, terms.expected.mean()
    # How far snips would move without the row: a heavy one draws it close, and hides its own error.
    left_out = weights * (clicks - snips) / np.maximum(total - weights, 1e-12 * total)
    rows = {
        "ips": (ips, weights * clicks - ips, one_click),
        "snips": (snips, left_out * n_rows, one_click * n_rows / total),
        "dm": (dm, terms.expected - dm + terms.model_luck, 1 / n_rows),
        "dr": (robust.mean(), robust - robust.mean(), one_click),
    }
    return pd.DataFrame(
        [
            (name, value, *interval(value, variance(influences, log.units), step))
            for name, (value, influences, step) in rows.items()
        ],
        columns=["estimator", "value", "low", "high"],
    )


def variance(influences: Floats, units: Ints) -> float:
    """Of a mean whose error is the mean of `influences`."""
    n_units = np.count_nonzero(np.bincount(units))
    squares = np.square(np.bincount(units, influences)).sum()
    return float(squares / len(units) ** 2 * n_units / max(n_units - 1, 1))


def interval(value: float, variance: float, one_click: float) -> tuple[float, float]:
    """The gamma interval of Fay and Feuer (1997), for a weighted count of rare events.

    A log that missed a heavy click has a low value and a low variance at once, and a normal
    interval would be sure of it. So the upper end allows for one more click.
    """

    def quantile(chance: float, mean: float, variance: float) -> float:
        if mean <= 0 or variance <= 1e-12 * mean**2:
            return mean
        return float(gammaincinv(mean**2 / variance, chance) * variance / mean)

    low = quantile(TAIL, value, variance)
    high = quantile(1 - TAIL, max(value, 0) + one_click, variance + one_click**2)
    # With a variance far above the square of the mean, a gamma's quantiles fall back to 0.
    high = np.maximum(high, value + 1.96 * variance**0.5)
    return low, float(high if value > 1 else np.minimum(high, 1))
