"""BPR: learning from triples of a user, a positive item and a sampled negative item.

As in `sgd`, workers run at once on rows that share nothing. There are W groups of users and 2W of
items. In round r, worker w has user group w, positives from item group 2w + r, and negatives from
that group and the one `turn` further on. `turn` is odd, so no two workers share an item.
"""

import math
from typing import Any

import numpy as np
from numba import njit, prange

from recolab.kernels.compilation import parallel_kernel
from recolab.kernels.simd import AHEAD, LANES, prefetch, row, splat, total
from recolab.types import Floats, Ints

ATTEMPTS = 8  # draws for an unseen item, after which the row is skipped for this epoch
LARGEST_EXPONENT = np.float32(30)


@njit(inline="always")
def _random_bits(seed: np.uint64, count: np.int64) -> np.uint64:
    """Return the nth number of SplitMix64 (Steele, Lea and Flood 2014), which keeps no state."""
    bits = seed + np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@njit(inline="always")
def _between(bits: np.uint64, low: np.int64, high: np.int64) -> np.int64:
    return low + np.int64((bits >> np.uint64(32)) * np.uint64(high - low) >> np.uint64(32))


@parallel_kernel()
def draw_negatives(
    offsets: Ints,
    items: Ints,
    skip_offsets: Ints,
    skips: Ints,
    skip_share: float,
    user_bounds: Ints,
    item_bounds: Ints,
    turn: int,
    seed: np.uint64,
    places: Ints,
    negatives: Ints,
) -> None:
    """Write an unseen item, or -1, to `negatives[places[n]]` for each of the sorted `items[n]`.

    With probability `skip_share` it is one of the user's sorted `skips`, if the group holds any.
    """
    n_groups, skip_bar = len(item_bounds) - 1, np.uint64(skip_share * 2**16)
    for worker in prange(len(user_bounds) - 1):
        seen_by = np.full(item_bounds[-1], -1, np.int32)
        for user in range(user_bounds[worker], user_bounds[worker + 1]):
            rows = range(np.uint64(offsets[user]), np.uint64(offsets[user + 1]))
            for n in rows:
                seen_by[np.uint32(items[n])] = user
            own_skips, group = skips[skip_offsets[user] : skip_offsets[user + 1]], 0
            for n in rows:
                while items[n] >= item_bounds[group + 1]:
                    group += 1
                negative = np.int64(-1)
                for attempt in range(ATTEMPTS):
                    bits = _random_bits(seed, np.int64(n) * ATTEMPTS + attempt)
                    source = (group + turn * np.int64(bits >> np.uint64(16) & 1)) & (n_groups - 1)
                    low, high = item_bounds[source], item_bounds[source + 1]
                    item = _between(bits, low, high)
                    if len(own_skips) and bits & np.uint64(0xFFFF) < skip_bar:
                        first, end = (
                            np.searchsorted(own_skips, low),
                            np.searchsorted(own_skips, high),
                        )
                        item = own_skips[_between(bits, first, end)] if first < end else item
                    if low < high and seen_by[np.uint32(item)] != user:
                        negative = item
                        break
                negatives[np.uint64(places[n])] = negative


@njit(inline="always")
def _lead(p: Any, q_i: Any, q_j: Any, width: int) -> np.float32:
    products = splat(0)
    for f in range(width):
        products += p[f] * (q_i[f] - q_j[f])
    lead: np.float32 = total(products)
    return lead


@njit(inline="always")
def _push(lead: np.float32, margin: np.float32) -> np.float32:
    """Return the negative gradient of the hinge loss, or of the log loss if `margin` is 0."""
    if margin > 0:
        return np.float32(lead < margin)
    return np.float32(1) / (np.float32(1) + math.exp(min(lead, LARGEST_EXPONENT)))


@parallel_kernel(error_model="numpy")
def triples_epoch(
    users: Ints,
    items: Ints,
    negatives: Ints,
    starts: Ints,
    rounds: Ints,
    user_factors: Floats,
    item_factors: Floats,
    item_bias: Floats,
    rate: np.float32,
    penalty: np.float32,
    margin: np.float32,
) -> float:
    """Take one SGD step per row, in place. Return the mean of how far positives trail negatives.

    That mean falls with either loss, and needs no logarithm, which costs as much as the update.
    """
    width, kept = user_factors.shape[1] // LANES, np.float32(1 - rate * penalty)
    n_groups = len(rounds)
    deficits = np.empty(len(starts) - 1)
    for number in rounds:
        for worker in prange(n_groups // 2):
            block = np.int64(worker) * n_groups + (2 * np.int64(worker) + number) % n_groups
            deficit = 0.0
            for n in range(np.uint64(starts[block]), np.uint64(starts[block + 1])):
                soon = min(np.int64(n) + AHEAD, starts[block + 1] - 1)
                prefetch(user_factors, users[soon])
                prefetch(item_factors, items[soon])
                prefetch(item_factors, max(negatives[soon], 0))
                if negatives[n] < 0:
                    continue
                i, j = np.uint32(items[n]), np.uint32(negatives[n])
                p, q_i, q_j = (
                    row(user_factors, users[n]),
                    row(item_factors, i),
                    row(item_factors, j),
                )
                lead = item_bias[i] - item_bias[j] + _lead(p, q_i, q_j, width)
                deficit += abs(lead) - lead
                step = rate * _push(lead, margin)
                item_bias[i] = kept * item_bias[i] + step
                item_bias[j] = kept * item_bias[j] - step
                for f in range(width):
                    p_f, i_f, j_f = p[f], q_i[f], q_j[f]
                    p[f] = kept * p_f + step * (i_f - j_f)
                    q_i[f], q_j[f] = kept * i_f + step * p_f, kept * j_f - step * p_f
            deficits[block] = deficit / 2
    mean = 0.0
    for block in range(len(deficits)):  # a parallel sum would depend on the number of threads
        mean += deficits[block] / len(users)
    return mean


@parallel_kernel(error_model="numpy")
def fit_users(
    offsets: Ints,
    items: Ints,
    negatives: Ints,
    user_factors: Floats,
    item_factors: Floats,
    item_bias: Floats,
    rate: np.float32,
    penalty: np.float32,
    margin: np.float32,
) -> None:
    """Fit only the users' factors, with one SGD step for each of a user's `negatives`.

    The steps cycle through a short history, and take even strides through a long one. The penalty
    pulls the factors back to where they started.
    """
    width, n_steps = item_factors.shape[1] // LANES, negatives.shape[1]
    starts = user_factors.copy()
    for user in prange(len(user_factors)):
        start = row(starts, user)
        p, count = row(user_factors, user), offsets[user + 1] - offsets[user]
        for n in range(n_steps if count and negatives[user, 0] >= 0 else 0):
            i, j = (
                items[offsets[user] + n * max(count, n_steps) // n_steps % count],
                negatives[user, n],
            )
            q_i, q_j = row(item_factors, i), row(item_factors, j)
            push = _push(item_bias[i] - item_bias[j] + _lead(p, q_i, q_j, width), margin)
            for f in range(width):
                slope = push * (q_i[f] - q_j[f]) - penalty * (p[f] - start[f])
                p[f] += rate * (1 - n / n_steps) * slope
