"""The error of predicted ratings, and the calibration of their predictive intervals."""

from dataclasses import replace

import numpy as np

from recolab.metrics.estimate import Estimate
from recolab.types import Floats, Ints

ERRORS = ("rmse", "mae")
CALIBRATION = ("interval_coverage", "interval_width", "log_likelihood")


def errors(truth: Floats, predictions: Floats, users: Ints) -> dict[str, Estimate]:
    """Return the RMSE and the MAE over rows. `users` has each row's user."""
    error = np.asarray(truth, np.float64) - predictions
    return {
        "rmse": replace(Estimate.mean_of(error**2, users), power=0.5),
        "mae": Estimate.mean_of(np.abs(error), users),
    }


def calibration(
    truth: Floats, low: Floats, high: Floats, log_likelihood: Floats
) -> dict[str, float]:
    # Compare in the models' float32, or an interval that ends at the top rating could just miss it.
    low, high, truth = (values.astype(np.float32) for values in (low, high, truth))
    inside = (low <= truth) & (truth <= high)
    by_row = (inside, high - low, log_likelihood)
    return {
        name: float(values.mean(dtype=np.float64))
        for name, values in zip(CALIBRATION, by_row, strict=True)
    }
