"""Implicit least squares by preconditioned conjugate gradient (Takács, Pilászy and Tikk 2011).

    (diag(spectrum) + ridge_u I + Σ w q qᵀ) x = Σ w q,  summed over the user's items of weights w

The vectors q are in the basis that makes their Gram matrix diagonal, so a product with the matrix
costs one pass over the user's items and nothing more. That diagonal is the preconditioner. From 0,
a user with n items is then solved exactly in n steps, and for the others, last epoch's x is so near
that a few steps are enough.
"""

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.products import Sparse
from recolab.kernels.simd import AHEAD, LANES, PARTS, dot, prefetch, row, splat, total
from recolab.types import Floats, Ints

# A step that would gain less than this, or than this share of the loss, is not taken.
SETTLED, SETTLED_SHARE = 1e-14, 1e-10


@parallel_kernel()
def improve_rows(
    cells: Sparse,
    vectors: Floats,
    spectrum: Floats,
    ridges: Floats,
    n_steps: int,
    solutions: Floats,
) -> Floats:
    """Move each row of `solutions` towards its x, and return its xᵀAx - 2xᵀb.

    A row with at most `n_steps` items starts from 0, whatever it holds.
    """
    n_users = len(solutions)
    losses = np.empty(n_users, np.float32)
    for part in prange(PARTS):
        work = np.empty((5, vectors.shape[1]), np.float32)
        for user in range(n_users * part // PARTS, n_users * (part + 1) // PARTS):
            losses[user] = _improve(
                cells, vectors, spectrum, ridges[user], n_steps, work, solutions, user
            )
    return losses


@kernel(error_model="numpy")
def _improve(
    cells: Sparse,
    vectors: Floats,
    spectrum: Floats,
    ridge: np.float32,
    n_steps: int,
    work: Floats,
    solutions: Floats,
    user: int,
) -> np.float32:
    (offsets, all_items, all_weights), width = cells, vectors.shape[1] // LANES
    start, end, x = offsets[user], offsets[user + 1], row(solutions, user)
    items, weights = all_items[start:end], all_weights[start:end]
    direction, product, residual, inverse = row(work, 0), row(work, 1), row(work, 2), row(work, 4)
    for a in range(len(spectrum)):
        work[3, a] = spectrum[a] + ridge
        work[4, a] = np.float32(1) / work[3, a]
    for soon in range(start + AHEAD, min(start + AHEAD + min(len(items), 4), len(all_items))):
        prefetch(vectors, all_items[soon])
    for f in range(width):
        direction[f] = x[f] = x[f] if len(items) > n_steps else splat(0)
    scores = _multiply(items, weights, vectors, np.float32(1), work)
    loss = dot(x, product, width) - scores
    for f in range(width):
        residual[f] = splat(0) - product[f]
        direction[f] = inverse[f] * residual[f]
    square = dot(residual, direction, width)
    for _ in range(min(n_steps, len(items))):
        if square < SETTLED - SETTLED_SHARE * loss:
            break
        _multiply(items, weights, vectors, np.float32(0), work)
        length = square / dot(direction, product, width)
        loss -= length * square
        for f in range(width):
            x[f] += length * direction[f]
            residual[f] -= length * product[f]
            product[f] = inverse[f] * residual[f]
        square, before = dot(residual, product, width), square
        for f in range(width):
            direction[f] = product[f] + square / before * direction[f]
    return loss


@kernel(fastmath={"contract"})
def _multiply(
    items: Ints, weights: Floats, vectors: Floats, pull: np.float32, work: Floats
) -> np.float32:
    """Set `work[1]` to the matrix times `work[0]`, minus pull Σ w q. Return Σ w qᵀ`work[0]`."""
    width, v, product = vectors.shape[1] // LANES, row(work, 0), row(work, 1)
    for f in range(width):
        product[f] = row(work, 3)[f] * v[f]
    scores = np.float32(0)
    # Four items at a time, so that the processor has four sums to work on.
    whole = len(items) // 4 * 4
    for n in range(0, whole, 4):
        if pull:  # later products find the vectors in the cache
            for soon in range(n + AHEAD, min(n + AHEAD + 4, len(items))):
                prefetch(vectors, items[soon])
        q0, q1 = row(vectors, items[n]), row(vectors, items[n + 1])
        q2, q3 = row(vectors, items[n + 2]), row(vectors, items[n + 3])
        s0 = s1 = s2 = s3 = splat(0)
        for f in range(width):
            s0, s1 = s0 + v[f] * q0[f], s1 + v[f] * q1[f]
            s2, s3 = s2 + v[f] * q2[f], s3 + v[f] * q3[f]
        d0, d1, d2, d3 = total(s0), total(s1), total(s2), total(s3)
        w0, w1, w2, w3 = weights[n], weights[n + 1], weights[n + 2], weights[n + 3]
        scores += (w0 * d0 + w1 * d1) + (w2 * d2 + w3 * d3)
        c0, c1, c2, c3 = w0 * (d0 - pull), w1 * (d1 - pull), w2 * (d2 - pull), w3 * (d3 - pull)
        for f in range(width):
            product[f] += (c0 * q0[f] + c1 * q1[f]) + (c2 * q2[f] + c3 * q3[f])
    for n in range(whole, len(items)):
        q0 = row(vectors, items[n])
        d0 = dot(v, q0, width)
        scores += weights[n] * d0
        for f in range(width):
            product[f] += weights[n] * (d0 - pull) * q0[f]
    return scores
