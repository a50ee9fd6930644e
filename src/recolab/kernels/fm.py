"""Training a factorisation machine on sparse rows, parallel without races.

    score = Σ w_j x_j + ½ Σ_k [(Σ_j v_jk x_j)² - Σ_j v_jk² x_j²],  over a row's non-zeros j

Any feature may be in any row, so rows cannot be cut into blocks that share nothing. Each small
batch is instead scored in parallel by row, and then applied in parallel by feature.
"""

import math

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.simd import LANES, row, splat, total
from recolab.types import Floats, Ints

SQUARED, LOGISTIC, PAIRWISE = range(3)
BATCH = 2048  # even, so that a positive and its negative are in one batch
OWNERS = 8  # workers; each updates its own features, assigned by cache line of the weights


@parallel_kernel()
def machine_epoch(
    features: Ints,
    values: Floats,
    targets: Floats,
    offsets: Floats,
    loss: int,
    weights: Floats,
    factors: Floats,
    rates: Floats,
    penalties: Floats,
) -> float:
    """Step once for each row, each feature at its own rate and penalty; return the summed loss.

    The pairwise loss takes rows in twos, a positive and then its negative. A value of 0 pads.
    A row's offset is added to its score.
    """
    width = factors.shape[1] // LANES
    sums = np.empty((BATCH, factors.shape[1]), np.float32)
    scores, pushes = np.empty(BATCH, np.float32), np.empty(BATCH, np.float32)
    losses, summed = np.empty(OWNERS), 0.0
    for first in range(0, len(features), BATCH):
        count = min(BATCH, len(features) - first)
        for owner in prange(OWNERS):
            part = range(BATCH // OWNERS * owner, min(BATCH // OWNERS * (owner + 1), count))
            for n in part:
                own = _score(features, values, first + n, weights, factors, sums, n)
                scores[n] = offsets[first + n] + own
            losses[owner] = 0
            for n in part:
                pushes[n], cost = _slope(scores, n, targets[first + n], loss)
                losses[owner] += cost
        for owner in prange(OWNERS):
            owned = np.empty(count, np.int32)
            for slot in range(features.shape[1]):
                n_owned = 0
                for n in range(count):  # with no branch, which would be unpredictable
                    owned[n_owned] = n
                    is_own = features[first + n, slot] // LANES % OWNERS == owner
                    n_owned += is_own & (values[first + n, slot] != 0)
                for n in owned[:n_owned]:
                    j, x = features[first + n, slot], values[first + n, slot]
                    v, others = row(factors, j), row(sums, n)
                    step, kept = rates[j] * pushes[n] * x, 1 - rates[j] * penalties[j] * x * x
                    weights[j] = kept * weights[j] + step
                    for f in range(width):
                        v[f] = kept * v[f] + step * (others[f] - x * v[f])
        for owner in range(OWNERS):
            summed += losses[owner]
    return summed


@kernel()
def _score(
    features: Ints, values: Floats, at: int, weights: Floats, factors: Floats, sums: Floats, n: int
) -> float:
    """Return row `at`'s score, and store Σ_j v_j x_j, which the gradient needs, in `sums[n]`."""
    linear, crosses = 0.0, splat(0)
    for slot in range(features.shape[1]):
        linear += weights[features[at, slot]] * values[at, slot]
    for f in range(factors.shape[1] // LANES):
        summed = splat(0)
        for slot in range(features.shape[1]):
            term = values[at, slot] * row(factors, features[at, slot])[f]
            summed, crosses = summed + term, crosses - term * term
        row(sums, n)[f], crosses = summed, crosses + summed * summed
    return linear + float(total(crosses)) / 2


@kernel()
def _slope(scores: Floats, n: int, target: float, loss: int) -> tuple[float, float]:
    """Return a row's negative gradient and its loss. A target is a rating, or else 1 or -1."""
    if loss == SQUARED:
        return target - scores[n], (target - scores[n]) ** 2
    lead = target * (scores[n] - (scores[n ^ 1] if loss == PAIRWISE else 0))
    odds = math.exp(-abs(lead))
    return target * (odds if lead > 0 else 1) / (1 + odds), max(-lead, 0) + math.log(1 + odds)
