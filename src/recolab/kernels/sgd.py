"""Stochastic gradient descent for matrix factorisation, parallel without races.

Users and items are each cut into GROUPS groups, which makes a grid of blocks. The blocks on one
diagonal share no user and no item, so they can run at once, and the result is the same for any
number of threads.
"""

import numpy as np
from numba import prange

from recolab.kernels.compilation import parallel_kernel
from recolab.kernels.grouping import by_group
from recolab.kernels.simd import AHEAD, LANES, dot, prefetch, row
from recolab.types import Floats, Ints

GROUPS = 16


def group_of(numbers: Ints, count: int, n_groups: int) -> Ints:
    """Return each number's group. Groups are ranges, so threads seldom share a cache line."""
    return (np.arange(count) * n_groups // count).astype(np.int32).take(numbers)


def shuffled_blocks(blocks: Ints, n_blocks: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Return an order of the rows, shuffled within each block, and where each block starts."""
    order, starts = by_group(blocks, n_blocks)
    for rows in np.split(order, starts[1:-1]):
        rng.shuffle(rows)
    return order, starts


@parallel_kernel()
def sgd_epoch(
    users: Ints,
    items: Ints,
    ratings: Floats,
    starts: Ints,
    diagonals: Ints,
    user_factors: Floats,
    user_bias: Floats,
    item_factors: Floats,
    item_bias: Floats,
    rate: np.float32,
    bias_rate: np.float32,
    penalty: np.float32,
) -> float:
    """Update the biases and factors in place, once for each row; return the mean squared error."""
    width, kept = user_factors.shape[1] // LANES, np.float32(1 - rate * penalty)
    squares = np.empty(GROUPS * GROUPS)
    for diagonal in diagonals:
        for group in prange(GROUPS):
            user_group = np.int64(group)  # prange counts in unsigned integers
            block = user_group * GROUPS + (user_group + diagonal) % GROUPS
            square = 0.0
            # Unsigned indices avoid numba's check for negative ones.
            for n in range(np.uint64(starts[block]), np.uint64(starts[block + 1])):
                soon = min(np.int64(n) + AHEAD, starts[block + 1] - 1)
                prefetch(user_factors, users[soon])
                prefetch(item_factors, items[soon])
                user, item = np.uint32(users[n]), np.uint32(items[n])
                p, q = row(user_factors, user), row(item_factors, item)
                b, c = user_bias[user], item_bias[item]
                error = ratings[n] - b - c - dot(p, q, width)
                square += error * error
                user_bias[user] = b + bias_rate * (error - penalty * b)
                item_bias[item] = c + bias_rate * (error - penalty * c)
                step = rate * error
                for f in range(width):
                    p_f, q_f = p[f], q[f]
                    p[f], q[f] = kept * p_f + step * q_f, kept * q_f + step * p_f
            squares[block] = square
    mean = 0.0
    for block in range(len(squares)):  # a parallel sum would depend on the number of threads
        mean += squares[block] / len(ratings)
    return mean
