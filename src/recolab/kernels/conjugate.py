"""Implicit least squares by a few steps of conjugate gradient (Takács, Pilászy and Tikk 2011).

    (gram + ridge_u I + Σ w q qᵀ) x = Σ w q,  summed over the user's items, whose weights are w

The matrix is never formed. A product with it costs one pass over the user's items, and last
epoch's x is so near that a few products are enough.
"""

import numpy as np
from numba import prange

from recolab.kernels.compilation import kernel, parallel_kernel
from recolab.kernels.simd import AHEAD, LANES, PARTS, dot, prefetch, row, splat, total
from recolab.types import Floats, Ints

SETTLED = 1e-12  # a smaller squared residual counts as converged


@parallel_kernel()
def improve_rows(
    offsets: Ints,
    items: Ints,
    weights: Floats,
    vectors: Floats,
    gram: Floats,
    ridges: Floats,
    n_steps: int,
    solutions: Floats,
) -> Floats:
    """Move each row of `solutions` towards its x. Return each row's xᵀAx - 2xᵀb before the move."""
    n_users = len(solutions)
    losses = np.empty(n_users, np.float32)
    for part in prange(PARTS):
        work = np.empty((3, vectors.shape[1]), np.float32)
        for user in range(n_users * part // PARTS, n_users * (part + 1) // PARTS):
            own = slice(offsets[user], offsets[user + 1])
            losses[user] = _improve(
                items[own],
                weights[own],
                vectors,
                gram,
                ridges[user],
                n_steps,
                work,
                solutions,
                user,
            )
    return losses


@kernel(error_model="numpy")
def _improve(
    items: Ints,
    weights: Floats,
    vectors: Floats,
    gram: Floats,
    ridge: np.float32,
    n_steps: int,
    work: Floats,
    solutions: Floats,
    user: int,
) -> np.float32:
    width, x = vectors.shape[1] // LANES, row(solutions, user)
    direction, product, residual = row(work, 0), row(work, 1), row(work, 2)
    for f in range(width):
        direction[f] = x[f]
    scores = _multiply(items, weights, vectors, gram, np.float32(1), ridge, work)
    loss = dot(x, product, width) - scores
    for f in range(width):
        direction[f] = residual[f] = splat(0) - product[f]
    square = dot(residual, residual, width)
    for _ in range(n_steps):
        if square < SETTLED:
            break
        _multiply(items, weights, vectors, gram, np.float32(0), ridge, work)
        length = square / dot(direction, product, width)
        for f in range(width):
            x[f] += length * direction[f]
            residual[f] -= length * product[f]
        square, before = dot(residual, residual, width), square
        for f in range(width):
            direction[f] = residual[f] + square / before * direction[f]
    return loss


@kernel(fastmath={"contract"})
def _multiply(
    items: Ints,
    weights: Floats,
    vectors: Floats,
    gram: Floats,
    pull: np.float32,
    ridge: np.float32,
    work: Floats,
) -> np.float32:
    """Set `work[1]` to the matrix times `work[0]`, minus pull Σ w q. Return Σ w qᵀ`work[0]`."""
    width, v, product = vectors.shape[1] // LANES, row(work, 0), row(work, 1)
    for f in range(width):
        s0, s1, s2, s3 = ridge * v[f], splat(0), splat(0), splat(0)
        for a in range(0, len(gram), 4):
            s0 += work[0, a] * row(gram, a)[f]
            s1 += work[0, a + 1] * row(gram, a + 1)[f]
            s2 += work[0, a + 2] * row(gram, a + 2)[f]
            s3 += work[0, a + 3] * row(gram, a + 3)[f]
        product[f] = (s0 + s1) + (s2 + s3)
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
