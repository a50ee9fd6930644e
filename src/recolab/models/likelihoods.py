"""How a standardised score f becomes a distribution of ratings.

Each likelihood is scaled to have the Gaussian's gradient near the mean rating, so that one prior
suits all three.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from recolab.data.training_data import RatingScale
from recolab.errors import InputError
from recolab.models.abilities import Forecast
from recolab.types import Floats

LARGEST_EXPONENT = 30
# These keep everything finite when every rating is the same.
SMALLEST_RATE, SMALLEST_VARIANCE = 1e-3, 1e-6


class Likelihood(ABC):
    def __init__(self, ratings: Floats, scale: RatingScale) -> None:
        self.scale = scale

    @abstractmethod
    def mean(self, scores: Floats) -> Floats: ...

    @abstractmethod
    def newton(self, ratings: Floats, scores: Floats) -> tuple[Floats, Floats | float]:
        """Return the log-likelihood's gradient in f, and a curvature that makes a step safe."""

    @abstractmethod
    def forecast(self, scores: Floats, variances: Floats) -> Forecast: ...


class Gaussian(Likelihood):
    def mean(self, scores: Floats) -> Floats:
        return self.scale.rating(scores)

    def newton(self, ratings: Floats, scores: Floats) -> tuple[Floats, float]:
        return self.scale.standardise(ratings) - scores, 1

    def forecast(self, scores: Floats, variances: Floats) -> Forecast:
        from scipy.stats import norm

        spreads = self.scale.spread * np.sqrt(np.maximum(variances, SMALLEST_VARIANCE))
        normal = norm(self.mean(scores), spreads)
        return Forecast(normal.ppf, normal.logpdf)


class _Counts(Likelihood):
    """A likelihood for ratings that are rounded to integers and counted up from `lowest`."""

    lowest: float
    spread: float  # of the noise
    slope: float  # the derivative of the mean by the link, at a typical rating
    intercept: float

    def __init__(self, ratings: Floats, scale: RatingScale) -> None:
        super().__init__(ratings, scale)
        if np.ptp(ratings) and not np.ptp(np.round(ratings)):
            raise InputError(
                "This likelihood counts in whole numbers, and every rating rounds to the same one. "
                "Scale the ratings up, or use likelihood=gaussian."
            )

    def _link(self, scores: Floats) -> Floats:
        link = self.intercept + self.spread / self.slope * scores
        return np.clip(link, -LARGEST_EXPONENT, LARGEST_EXPONENT)

    def _slope(self, ratings: Floats, scores: Floats) -> Floats:
        return (np.round(ratings) - self.mean(scores)) / self.spread

    def _forecast(self, counts: Any) -> Forecast:
        return Forecast(
            counts.ppf, lambda ratings: counts.logpmf(np.clip(np.round(ratings), *counts.support()))
        )


class Poisson(_Counts):
    def __init__(self, ratings: Floats, scale: RatingScale) -> None:
        super().__init__(ratings, scale)
        self.lowest = min(0, round(ratings.min()))
        counts = np.round(ratings) - self.lowest
        # A heavy tail would set the mean and the spread, and so flatten every ordinary count.
        typical = min(counts.mean(), 2 * np.expm1(np.log1p(counts).mean()))
        self.slope = max(float(typical), SMALLEST_RATE)
        self.spread = min(scale.spread, self.slope**0.5)
        self.intercept = float(np.log(self.slope))

    def mean(self, scores: Floats) -> Floats:
        return self.lowest + np.exp(self._link(scores))

    def newton(self, ratings: Floats, scores: Floats) -> tuple[Floats, Floats]:
        # With the rate as the curvature, a count far above it would make the step overshoot.
        larger = np.maximum(self.mean(scores), ratings) - self.lowest
        return self._slope(ratings, scores), np.maximum(larger, SMALLEST_RATE) / self.slope

    def forecast(self, scores: Floats, variances: Floats) -> Forecast:
        from scipy.stats import poisson

        return self._forecast(poisson(np.exp(self._link(scores)), loc=self.lowest))


class Binomial(_Counts):
    def __init__(self, ratings: Floats, scale: RatingScale) -> None:
        super().__init__(ratings, scale)
        self.lowest, self.spread = round(ratings.min()), scale.spread
        self.trials = max(round(ratings.max()) - self.lowest, 1)
        share = (float(np.round(ratings).mean()) - self.lowest) / self.trials
        share = min(max(share, SMALLEST_RATE), 1 - SMALLEST_RATE)
        self.slope = self.trials * share * (1 - share)
        self.intercept = float(np.log(share / (1 - share)))

    def _probability(self, scores: Floats) -> Floats:
        odds: Floats = np.exp(self._link(scores))
        return odds / (1 + odds)

    def mean(self, scores: Floats) -> Floats:
        return self.lowest + self.trials * self._probability(scores)

    def newton(self, ratings: Floats, scores: Floats) -> tuple[Floats, float]:
        return self._slope(ratings, scores), self.trials / 4 / self.slope  # an upper bound

    def forecast(self, scores: Floats, variances: Floats) -> Forecast:
        from scipy.stats import binom

        probabilities = self._probability(scores.astype(float))
        return self._forecast(binom(self.trials, probabilities, loc=self.lowest))


LIKELIHOODS: dict[str, type[Likelihood]] = {
    "gaussian": Gaussian,
    "poisson": Poisson,
    "binomial": Binomial,
}
