"""Scaling of a model's outputs and of its default regularization, to suit the data."""

import math

import numpy as np

from recolab.data.histories import Histories
from recolab.models.base import AnyModel
from recolab.types import Floats

SMALLEST_EIGENVALUE = 1e-6  # relative to the largest; below it, float32 has only rounding left


def uses_ratings(model: AnyModel) -> bool:
    return model.task == "rating" or model.traits.needs_ratings


def intercept(model: AnyModel) -> float:
    """Return the raw score of a pair about which nothing is known."""
    if model.task != "click":
        return 0
    return math.log(model.data.click_rate / (1 - model.data.click_rate))


def output(model: AnyModel, scores: Floats) -> Floats:
    """Turn standardised ratings into ratings, or log odds into click probabilities.

    A ranking score stays as it is: the sigmoid would round the best items into ties.
    """
    if model.task == "click":
        probabilities: Floats = np.exp(-np.logaddexp(0, -scores - intercept(model)))
        return probabilities
    return model.data.scale.rating(scores) if uses_ratings(model) else scores


def noise_level(data: Histories) -> float:
    """Return the largest singular value of pure noise, of variance 1, on the observed cells."""
    cells = data.distinct
    return math.sqrt(len(cells) / cells.n_users) + math.sqrt(len(cells) / cells.n_items)


def noise_penalty(data: Histories) -> float:
    """Return the penalty per row at which factors stop fitting pure noise."""
    cells = data.distinct
    return math.sqrt(cells.n_users / len(cells)) + math.sqrt(cells.n_items / len(cells))


def penalty_per_row(regularization: float | None, noise_multiple: float, data: Histories) -> float:
    return noise_multiple * noise_penalty(data) if regularization is None else regularization


def floored(spectrum: Floats) -> Floats:
    """Raise the eigenvalues that are next to nothing, so that it is safe to divide by them."""
    floor = SMALLEST_EIGENVALUE * max(spectrum.max(), SMALLEST_EIGENVALUE)
    return np.maximum(spectrum, floor).astype(np.float32)
