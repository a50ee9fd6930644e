"""The probability of each item in each place of a slate drawn by softmax, without replacement.

Give item i a clock that rings after an exponential time of rate w_i = exp(logit_i). The order of
ringing is that slate, so

    P(i in place p) = ∫ w_i exp(-w_i t) P(exactly p others have rung by t) dt

Over log t the integrand is a smooth bump, for which equal steps converge exponentially.
"""

import math

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.types import Floats

TAIL = 16  # in log t; what is left out below it is 1e-7 of the probability


@parallel_kernel()
def position_probabilities(logits: Floats, k: int, n_wanted: int) -> Floats:
    """Return probabilities as rows x places x the first `n_wanted` items. -inf is never drawn."""
    probabilities = np.zeros((len(logits), k, n_wanted))
    for row in prange(len(logits)):
        present = np.flatnonzero(logits[row] > -np.inf)
        own, places = logits[row][present], min(k, len(present))
        wanted = present[present < n_wanted]
        sums = np.zeros((len(wanted), places))
        step, log_time = 0.8 / math.sqrt(max(places, 3)), -np.inf
        for rate in _log_rates_left(own, places):  # a long silence between two places is skipped
            log_time = max(log_time, -rate - TAIL)
            while log_time < math.log(2 * places + 25) - rate:
                _add_instant(np.exp(np.minimum(own + log_time, 50)), sums)
                log_time += step
        for number, item in enumerate(wanted):
            probabilities[row, :places, item] = np.minimum(step * sums[number], 1)
    return probabilities


@kernel()
def _log_rates_left(logits: Floats, places: int) -> Floats:
    """Return the log of the total rate of all clocks, then of all but the fastest, and so on."""
    ordered, rates, total = np.sort(logits), np.empty(len(logits)), -np.inf
    for number, logit in enumerate(ordered):
        total = rates[number] = np.logaddexp(total, logit)
    return rates[::-1][:places].copy()


@kernel(fastmath=True)
def _add_instant(hazards: Floats, sums: Floats) -> None:
    """Add the integrand at one time t to `sums`. `hazards` are w t.

    A row of `later` or `earlier` holds the probabilities that 0, 1, ... clocks have rung.
    """
    (n_wanted, places), silent = sums.shape, np.exp(-hazards)
    later, earlier = np.zeros((n_wanted + 1, places)), np.zeros(places)
    later[n_wanted, 0] = earlier[0] = 1
    for item in range(len(hazards) - 1, -1, -1):
        source, target = min(item + 1, n_wanted), min(item, n_wanted)
        stays, rung = silent[item], 1 - silent[item]
        for count in range(places - 1, 0, -1):
            later[target, count] = stays * later[source, count] + rung * later[source, count - 1]
        later[target, 0] = stays * later[source, 0]
    for item in range(n_wanted):
        stays, rung = silent[item], 1 - silent[item]
        for place in range(places - 1, -1, -1):
            others = 0.0
            for count in range(place + 1):
                others += earlier[count] * later[item + 1, place - count]
            sums[item, place] += hazards[item] * stays * others
            earlier[place] = stays * earlier[place] + (rung * earlier[place - 1] if place else 0)
