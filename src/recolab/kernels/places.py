"""The probability of each item in each place of a slate drawn by softmax, without replacement.

Give item i a clock that rings after an exponential time of rate w_i = exp(logit_i). The order of
ringing is that slate, so

    P(i in place p) = ∫ w_i exp(-w_i t) P(exactly p others have rung by t) dt

Over log t the integrand is a smooth bump, for which equal steps converge exponentially.

Most clocks of a large catalogue are slow: their hazard h = w t is small. How many of those have
rung follows from the sums of the powers of h, which each slow clock joins only once. The count has
the generating function exp(-Σh) Π(1 + (e^h - 1) z), and Newton's identities give its coefficients
from the sums Σ(e^h - 1)^j.
"""

import math

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.types import Floats

TAIL = 16  # in log t; what is left out below it is 1e-7 of the probability
SLOW_HAZARD, POWERS = 0.05, 12  # higher powers of such a hazard are too small to matter


@parallel_kernel()
def position_probabilities(logits: Floats, k: int, n_wanted: int) -> Floats:
    """Return probabilities as rows x places x the first `n_wanted` items. -inf is never drawn."""
    probabilities = np.zeros((len(logits), k, n_wanted))
    for row in prange(len(logits)):
        _fill_row(logits[row], probabilities[row])
    return probabilities


@kernel()
def _fill_row(logits: Floats, probabilities: Floats) -> None:
    k, n_wanted = probabilities.shape
    wanted, others = np.flatnonzero(logits[:n_wanted] > -np.inf), logits[n_wanted:]
    own, others = logits[wanted], np.sort(others[others > -np.inf])
    places = min(k, len(own) + len(others))
    step, sums = 0.8 / math.sqrt(max(places, 3)), np.zeros((len(wanted), places))
    moments, n_slow, later = np.zeros(POWERS + 1), 0, np.inf
    # Going back in time, ever more clocks are slow.
    for log_time in _instants(_log_rates_left(own, others, places), step)[::-1]:
        for power in range(1, POWERS + 1):
            moments[power] *= math.exp(power * (log_time - later))
        while n_slow < len(others) and others[n_slow] + log_time < math.log(SLOW_HAZARD):
            hazard, term = math.exp(others[n_slow] + log_time), 1.0
            for power in range(1, POWERS + 1):
                term *= hazard
                moments[power] += term
            n_slow += 1
        fast, later = np.concatenate((own, others[n_slow:])), log_time
        _add_instant(np.exp(np.minimum(fast + log_time, 50)), _slow_counts(moments, places), sums)
    for number, item in enumerate(wanted):
        for place in range(places):
            probabilities[place, item] = min(step * sums[number, place], 1)


@kernel()
def _log_rates_left(own: Floats, others: Floats, places: int) -> Floats:
    """Return the log of the total rate of all clocks, then of all but the fastest, and so on."""
    n_behind, total = max(len(others) - places, 0), -np.inf
    if n_behind:
        top = others[n_behind - 1]
        total = top + math.log(np.exp(others[:n_behind] - top).sum())
    rates = np.sort(np.concatenate((own, others[n_behind:])))
    for number, logit in enumerate(rates):
        total = rates[number] = np.logaddexp(total, logit)
    return rates[::-1][:places].copy()


@kernel()
def _instants(log_rates: Floats, step: float) -> list[float]:
    """Return the values of log t to sum over. A long silence between two places is skipped."""
    instants, log_time = [], -np.inf
    for rate in log_rates:
        log_time = max(log_time, -rate - TAIL)
        while log_time < math.log(2 * len(log_rates) + 25) - rate:
            instants.append(log_time)
            log_time += step
    return instants


@kernel()
def _slow_counts(moments: Floats, places: int) -> Floats:
    """Return the probabilities that 0, 1, ... slow clocks have rung, given Σh^r for each r."""
    series, odds = np.zeros(POWERS + 1), np.zeros(POWERS + 1)  # odds[j] is Σ(e^h - 1)^j
    series[0] = 1
    for j in range(1, POWERS + 1):
        for power in range(POWERS, -1, -1):  # multiply the series of (e^h - 1)^j by e^h - 1
            series[power], factorial = 0, 1.0
            for gap in range(1, power + 1):
                factorial *= gap
                series[power] += series[power - gap] / factorial
            odds[j] += series[power] * moments[power]
    counts = np.zeros(places)
    counts[0] = math.exp(-moments[1])
    for count in range(1, places):
        for j in range(1, min(count, POWERS) + 1):
            counts[count] += (1 if j % 2 else -1) * counts[count - j] * odds[j] / count
    return np.maximum(counts, 0)


@kernel(fastmath=True)
def _add_instant(hazards: Floats, slow_counts: Floats, sums: Floats) -> None:
    """Add the integrand at one time t to `sums`. `hazards` are w t, of the clocks that are left.

    A row of `later` or `earlier` holds the probabilities that 0, 1, ... clocks have rung.
    """
    (n_wanted, places), silent = sums.shape, np.exp(-hazards)
    later, earlier = np.zeros((n_wanted + 1, places)), np.zeros(places)
    earlier[0] = 1
    for count in range(places):
        later[n_wanted, count] = slow_counts[count]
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
