"""The quality of predicted chances of a click."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.metrics.estimate import Estimate
from recolab.types import Floats, Ints

QUALITY = ("log_loss", "auc")
SUREST = 1e-7  # no chance is taken to be nearer to 0 or 1
N_BINS = 10


def quality(labels: Floats, chances: Floats, users: Ints) -> dict[str, Estimate]:
    """Over rows. `users` has each row's, since one user's rows go together."""
    sure = np.clip(np.asarray(chances, np.float64), SUREST, 1 - SUREST)
    return {
        "log_loss": Estimate.mean_of(-np.log(np.where(labels > 0, sure, 1 - sure)), users),
        "auc": replace(Estimate.mean_of(_shares_of_auc(labels, chances), users), bounds=(0, 1)),
    }


def _shares_of_auc(labels: Floats, scores: Floats) -> Floats:
    """Numbers whose mean is the AUC, and which vary as it does (DeLong et al. 1988).

    A tie counts as half. With only one label, there is no AUC.
    """
    clicked, levels = labels > 0, np.unique(scores, return_inverse=True)[1]
    if clicked.all() or not clicked.any():
        return np.full(len(labels), np.nan)
    positives, negatives = (np.bincount(levels, kind) / kind.sum() for kind in (clicked, ~clicked))
    beaten, beating = np.cumsum(negatives) - negatives / 2, 1 - np.cumsum(positives) + positives / 2
    placements = np.where(clicked, beaten[levels], beating[levels])
    auc, rate = placements[clicked].mean(), clicked.mean()
    return np.asarray(auc + (placements - auc) / np.where(clicked, rate, 1 - rate))


def calibration(labels: Floats, chances: Floats) -> pd.DataFrame:
    """predicted, observed and rows, in bins of about equal size. Equal chances share a bin."""
    rows = pd.DataFrame({"predicted": chances, "observed": labels}, dtype=float)
    bins = rows.groupby((rows["predicted"].rank() - 0.5) * N_BINS // len(rows))
    return bins.mean().assign(rows=bins.size()).reset_index(drop=True)
