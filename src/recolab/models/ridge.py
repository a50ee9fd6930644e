"""One side's factors and biases by ridge regression, with the other side held still."""

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.least_squares import solve_rows
from recolab.kernels.simd import padded
from recolab.models.factors import Factors
from recolab.types import Floats

Prior = tuple[Floats, Floats]  # a mean and a precision


def regress(
    cells: Histories,
    targets: Floats,
    others: Factors,
    n_factors: int,
    *,
    weights: Floats | float = 1,
    ridges: Floats | float = 0,
    prior: Prior | None = None,
    noise: Floats | None = None,
    biases: bool = True,
) -> Factors:
    """Minimise Σ weight (target - score)² + ridge ‖x‖² for each row's x = [factors, bias].

    A `prior` of a mean m and a precision Λ adds (x - m)ᵀΛ(x - m). With standard normal `noise`, the
    result is a draw from the Gaussian whose negative log density is half of all that.
    """
    size = n_factors + 1
    design = padded(others.factors[:, :n_factors], size)
    design[:, n_factors] = biases
    mean, precision = prior or (np.zeros(size), np.zeros((size, size)))
    solutions = padded(np.empty((cells.n_users, 0)) if noise is None else noise, size)
    solve_rows(
        cells.offsets,
        cells.items,
        np.array(weights, np.float32, ndmin=1, copy=None),
        np.asarray(targets, np.float32),
        design,
        others.bias,
        padded(precision),
        (precision @ mean).astype(np.float32),
        np.full(cells.n_users, ridges, np.float32),
        solutions,
    )
    return Factors(padded(solutions[:, :n_factors]), solutions[:, n_factors] * np.float32(biases))
