"""One Gibbs sweep of a Bayesian linear regression with sparse inputs and a vector of outputs."""

import numpy as np

from recolab.kernels.compilation import kernel
from recolab.kernels.simd import LANES, row, splat
from recolab.types import Floats, Ints


@kernel()
def redraw_coefficients(
    columns: tuple[Ints, Ints, Floats],
    gains: Floats,
    shifts: Floats,
    coefficients: Floats,
    residuals: Floats,
) -> None:
    """Set each input's vector in turn to gain Σ x (the other inputs' residual) + shift.

    The caller works out the gains, and the random shifts, from the precisions. `residuals` is kept
    up to date. Each input needs the last one's result, so nothing here is parallel.
    """
    offsets, rows, values = columns
    for column in range(len(coefficients)):
        first, end = offsets[column], offsets[column + 1]
        squares = np.float32(0)
        for at in range(first, end):
            squares += values[at] * values[at]
        for f in range(coefficients.shape[1] // LANES):
            old, pull = row(coefficients, column)[f], splat(0)
            for at in range(first, end):
                pull += values[at] * row(residuals, rows[at])[f]
            new = row(gains, column)[f] * (pull + squares * old) + row(shifts, column)[f]
            row(coefficients, column)[f] = new
            for at in range(first, end):
                row(residuals, rows[at])[f] -= values[at] * (new - old)
