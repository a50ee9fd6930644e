"""Metrics of predicted click probabilities."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.metrics.estimate import Estimate
from recolab.types import Floats, Ints

QUALITY = ("log_loss", "auc")
EPSILON = 1e-7  # probabilities are clipped to this distance from 0 and 1
N_BINS = 10


def quality(labels: Floats, probabilities: Floats, users: Ints) -> dict[str, Estimate]:
    """Return the log loss and the AUC over rows. `users` has each row's user."""
    clipped = np.clip(np.asarray(probabilities, np.float64), EPSILON, 1 - EPSILON)
    return {
        "log_loss": Estimate.mean_of(-np.log(np.where(labels > 0, clipped, 1 - clipped)), users),
        "auc": replace(
            Estimate.mean_of(_shares_of_auc(labels, probabilities), users), bounds=(0, 1)
        ),
    }


def _shares_of_auc(labels: Floats, scores: Floats) -> Floats:
    """Return a value for each row, such that their mean has the AUC's value and variance.

    This follows DeLong et al. (1988). A tie counts as half. With only one label, the AUC is NaN.
    """
    clicked, levels = labels > 0, np.unique(scores, return_inverse=True)[1]
    if clicked.all() or not clicked.any():
        return np.full(len(labels), np.nan)
    positives, negatives = (np.bincount(levels, kind) / kind.sum() for kind in (clicked, ~clicked))
    beaten, beating = np.cumsum(negatives) - negatives / 2, 1 - np.cumsum(positives) + positives / 2
    placements = np.where(clicked, beaten[levels], beating[levels])
    auc, rate = placements[clicked].mean(), clicked.mean()
    return np.asarray(auc + (placements - auc) / np.where(clicked, rate, 1 - rate))


def calibration(labels: Floats, probabilities: Floats) -> pd.DataFrame:
    """Return the predicted and observed click rates in bins of about equal size."""
    rows = pd.DataFrame({"predicted": probabilities, "observed": labels}, dtype=float)
    # Equal probabilities have the same rank, and so share a bin.
    bins = rows.groupby((rows["predicted"].rank() - 0.5) * N_BINS // len(rows))
    return bins.mean().assign(rows=bins.size()).reset_index(drop=True)
