"""One small ridge regression for each user, against the vectors q of that user's items.

    (precision + ridge_u I + Σ weight q qᵀ) x = shift + Σ weight (target - bias) q

Alternating least squares, Newton's method, Gibbs sampling and folding in a new user all reduce
to this. With users and items swapped, it solves for the items.
"""

import math

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.simd import AHEAD, LANES, PARTS, dot, prefetch, row, splat
from recolab.types import Floats, Ints

TILE = 8  # rows of the Gram matrix summed at once, each in a register
GATHERED = 64  # items copied side by side at once, which fit the fastest cache
GRAM_PARTS = 8
SMALLEST_PIVOT = 1e-6  # relative to the diagonal; below it, float32 has only rounding left


@parallel_kernel()
def solve_rows(
    offsets: Ints,
    items: Ints,
    weights: Floats,
    targets: Floats,
    vectors: Floats,
    biases: Floats,
    precision: Floats,
    shift: Floats,
    ridges: Floats,
    solutions: Floats,
) -> None:
    """Each row z of `solutions` becomes x + L⁻ᵀz, where LLᵀ is that user's matrix.

    So zeros give the solution, and standard normals a draw from the Gaussian posterior.
    `weights` holds one weight for each interaction, or a single weight for all.
    """
    size, n_users = len(precision), len(solutions)
    for part in prange(PARTS):
        # The matrix, and in its last row the right-hand side.
        system = np.empty((vectors.shape[1] + 1, vectors.shape[1]), np.float32)
        gathered = np.empty((2 * GATHERED, vectors.shape[1]), np.float32)
        for user in range(n_users * part // PARTS, n_users * (part + 1) // PARTS):
            _start(system, precision, shift, ridges[user])
            for first in range(offsets[user], offsets[user + 1], GATHERED):
                count = min(GATHERED, offsets[user + 1] - first)
                _gather(items, weights, targets, vectors, biases, first, count, gathered, system)
                _add_products(system, size, gathered, 0, GATHERED, count)
            _solve(system, size, solutions, user)


@parallel_kernel()
def gram_of(vectors: Floats) -> Floats:
    """Return Σ q qᵀ over all rows. BLAS is as quick, but its rounding depends on its threads."""
    n_rows, size = vectors.shape
    systems = np.empty((GRAM_PARTS, size, size), np.float32)
    for part in prange(GRAM_PARTS):
        system, end = systems[part], n_rows * (part + 1) // GRAM_PARTS
        system[:] = 0
        for first in range(n_rows * part // GRAM_PARTS, end, GATHERED):
            _add_products(system, size, vectors, first, first, min(GATHERED, end - first))
    gram = np.empty((size, size), np.float32)
    for a in range(size):
        for b in range(a, size):
            summed = 0.0
            for part in range(GRAM_PARTS):
                summed += systems[part, a, b]
            gram[a, b] = gram[b, a] = summed
    return gram


@kernel()
def _start(system: Floats, precision: Floats, shift: Floats, ridge: np.float32) -> None:
    width = system.shape[1] // LANES
    for a in range(len(system)):
        target = row(system, a)
        for f in range(width):
            target[f] = row(precision, a)[f] if a < len(precision) else splat(0)
    for a in range(len(precision)):
        system[a, a] += ridge
        system[-1, a] = shift[a]


@kernel()
def _gather(
    items: Ints,
    weights: Floats,
    targets: Floats,
    vectors: Floats,
    biases: Floats,
    first: int,
    count: int,
    gathered: Floats,
    system: Floats,
) -> None:
    """Copy `count` cells' vectors, plain and then weighted, and add them to the right-hand side."""
    width, right = vectors.shape[1] // LANES, row(system, len(system) - 1)
    for n in range(count):
        at = first + n
        prefetch(vectors, items[min(at + 2 * AHEAD, len(items) - 1)])
        q, weight = row(vectors, items[at]), weights[min(at, len(weights) - 1)]
        plain, weighted = row(gathered, n), row(gathered, GATHERED + n)
        pull = weight * (targets[at] - biases[items[at]])
        for f in range(width):
            plain[f], weighted[f] = q[f], weight * q[f]
            right[f] += pull * q[f]


@kernel()
def _add_products(
    system: Floats, size: int, table: Floats, left: int, right: int, count: int
) -> None:
    """Add to the upper triangle the outer products of two runs of `count` rows of the table."""
    width, q = table.shape[1] // LANES, table[left:]
    for a in range(0, size, TILE):
        for f in range(a // LANES, width):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
            for n in range(count):
                q_f = row(table, right + n)[f]
                s0 += q[n, a] * q_f
                s1 += q[n, a + 1] * q_f
                s2 += q[n, a + 2] * q_f
                s3 += q[n, a + 3] * q_f
                s4 += q[n, a + 4] * q_f
                s5 += q[n, a + 5] * q_f
                s6 += q[n, a + 6] * q_f
                s7 += q[n, a + 7] * q_f
            for below, tile_row in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                row(system, a + below)[f] += tile_row


@kernel(fastmath={"contract", "reassoc"}, error_model="numpy")
def _solve(system: Floats, size: int, solutions: Floats, user: int) -> None:
    """Solve by Cholesky factorisation. Lᵀ overwrites the upper triangle; the rest is never read."""
    width, last = system.shape[1] // LANES, len(system) - 1
    right, x = row(system, last), row(solutions, user)
    for a in range(size):
        current, diagonal = row(system, a), system[a, a]
        for f in range(a // LANES, width):
            even, odd = current[f], splat(0)  # two sums, so that neither waits for the other
            for above in range(0, a - 1, 2):
                even -= system[above, a] * row(system, above)[f]
                odd -= system[above + 1, a] * row(system, above + 1)[f]
            if a % 2:
                even -= system[a - 1, a] * row(system, a - 1)[f]
            current[f] = even + odd
        # A direction that nothing determines, as with no penalty and few items, is left at 0.
        pivot = system[a, a]
        scale = 1 / math.sqrt(pivot) if pivot > SMALLEST_PIVOT * diagonal else 0.0
        forward = np.float32(scale * system[last, a])
        for f in range(a // LANES, width):
            current[f] = scale * current[f]
            right[f] -= forward * current[f]
        system[a, a] = scale
        solutions[user, a] += forward
    for a in range(size):
        system[last, a], solutions[user, a] = solutions[user, a], 0
    for a in range(size - 1, -1, -1):
        solutions[user, a] = (system[last, a] - dot(row(system, a), x, width)) * system[a, a]
