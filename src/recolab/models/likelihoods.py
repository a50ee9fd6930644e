"""How a standardised score f becomes a distribution of ratings.

Each is scaled so that, near the mean rating, it pulls on f as the Gaussian does. One prior then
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
        """The slope of the log-likelihood in f, and a curvature with which a step is safe."""

    @abstractmethod
    def forecast(self, scores: Floats, variances: Floats) -> Forecast: ...


class Gaussian(Likelihood):
    def mean(self, scores: Floats) -> Floats:
        return self.scale.rating(scores)

    def newton(self, ratings: Floats, scores: Floats) -> tuple[Floats, float]:
        return self.scale.standardise(ratings) - scores, 1

    def forecast(self, scores: Floats, variances: Floats) -> Forecast:
        from scipy.stats import norm

        normal = norm(
            self.mean(scores), self.scale.spread * np.sqrt(np.maximum(variances, SMALLEST_VARIANCE))
        )
        return Forecast(normal.ppf, normal.logpdf)


class _Counts(Likelihood):
    """Ratings rounded to whole numbers, and counted up from `lowest`."""

    lowest: float
    spread: float  # of the noise
    slope: float  # of the mean against the link, at a typical rating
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
        # With the rate alone as the curvature, a count far above it would throw the step too far.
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

    def _chance(self, scores: Floats) -> Floats:
        odds: Floats = np.exp(self._link(scores))
        return odds / (1 + odds)

    def mean(self, scores: Floats) -> Floats:
        return self.lowest + self.trials * self._chance(scores)

    def newton(self, ratings: Floats, scores: Floats) -> tuple[Floats, float]:
        return self._slope(ratings, scores), self.trials / 4 / self.slope  # the most it can be

    def forecast(self, scores: Floats, variances: Floats) -> Forecast:
        from scipy.stats import binom

        return self._forecast(
            binom(self.trials, self._chance(scores.astype(float)), loc=self.lowest)
        )


LIKELIHOODS: dict[str, type[Likelihood]] = {
    "gaussian": Gaussian,
    "poisson": Poisson,
    "binomial": Binomial,
}
