"""Choose on validation how fast old events should fade, for a model and for the fallback."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.options import EVERY_RATING
from recolab.evaluation.protocol import Protocol
from recolab.evaluation.significance import lead
from recolab.metrics.estimate import Difference, Estimate
from recolab.metrics.registry import DEFAULT_K
from recolab.models import registry
from recolab.models.abilities import Shape, cost_of
from recolab.models.config import DecayConfig
from recolab.models.iterative import fit_with
from recolab.models.popular import Popular
from recolab.training import hold_outs
from recolab.training.answers import estimates
from recolab.training.hold_outs import HoldOut
from recolab.training.setup import untrained

# The half-lives that are tried against no decay, in horizons. A model that only counts tries many.
COUNTING_HORIZONS, HORIZONS, COSTLY_HORIZONS = (8, 4, 2, 1, 1 / 2, 1 / 4, 1 / 8), (4, 1), (2,)
COSTLY_SECONDS = 100
TRIAL_EPOCHS = 2
FEWEST_USERS = 10  # with fewer, the choice would be luck


def best_half_life(
    name: str, config: DecayConfig, dataset: Dataset, windows: Sequence[HoldOut]
) -> float:
    """Return the half-life, in days, that scores best on validation.

    A short one throws data away, so it must lead no decay by a standard error. Otherwise a log that
    does not drift would often get one by luck.
    """
    if sum(map(_n_users, windows)) < FEWEST_USERS:
        return math.inf
    unit = windows[-1].evaluation.protocol.horizon_in_days(windows[-1].train["time"])
    if issubclass(registry.model_class(name), Popular):
        return _best_of_all((_Trial(name, config, dataset, held) for held in windows), unit)
    return _walk_down(_Trial(name, config, dataset, max(reversed(windows), key=_n_users)), unit)


class _Trial:
    """Scores half-lives in one window. All of them share the window's numbered rows."""

    def __init__(self, name: str, config: DecayConfig, dataset: Dataset, held: HoldOut) -> None:
        self.held, self.protocol = held, held.evaluation.protocol
        self.shared = untrained(
            name, config, dataset, self.protocol, self.protocol.seed, held.train
        )
        self.undecayed = self._score(math.inf)

    def gain(self, half_life: float) -> Difference:
        """Return this half-life's lead over no decay."""
        return lead(self._score(half_life), self.undecayed, self.protocol.metric)

    @property
    def seconds(self) -> float:
        """Return roughly how long the model's whole step takes."""
        model, data = self.shared.model, self.shared.model.data
        shape = Shape(data.n_users, data.n_items, len(data))
        return cost_of(type(model), model.config, model.task, shape).seconds

    def _score(self, half_life: float) -> Estimate:
        blank = self.shared.model
        config = blank.config.having({"half_life": half_life})
        trained = replace(
            self.shared, model=type(blank)(config, blank.task, blank.data, blank.seed)
        )
        fit_with(trained.model, lambda epoch, loss: epoch < TRIAL_EPOCHS)
        return estimates(trained, self.held.evaluation)[self.protocol.metric.name]


def _best_of_all(trials: Iterable[_Trial], unit: float) -> float:
    """Take the best mean over the windows. The longest only has to beat no decay."""
    days = _in_days(COUNTING_HORIZONS, unit)
    gains = [[trial.gain(half_life) for half_life in days] for trial in trials]
    totals = np.sum([[gain.value for gain in window] for window in gains], axis=0)
    best = int(np.argmax(totals))
    if totals[best] > math.hypot(*(np.nan_to_num(window[best].error) for window in gains)):
        return days[best]
    return days[0] if totals[0] > 0 else math.inf


def _walk_down(trial: _Trial, unit: float) -> float:
    """Shorten the half-life in coarse steps, for as long as the score rises."""
    chosen, highest = math.inf, 0.0
    for half_life in _in_days(
        COSTLY_HORIZONS if trial.seconds > COSTLY_SECONDS else HORIZONS, unit
    ):
        if not (gain := trial.gain(half_life)).value > highest:
            break
        highest = gain.value
        if gain.value > gain.error:
            chosen = half_life
    return chosen


def _in_days(horizons: Sequence[float], unit: float) -> list[float]:
    return [float(f"{n * unit:.3g}") for n in horizons]


def _n_users(held: HoldOut) -> int:
    return len(held.evaluation.user_ids)


def with_fallback(
    protocol: Protocol, dataset: Dataset, train: pd.DataFrame, validation: pd.DataFrame
) -> Protocol:
    """Give the protocol the half-life of `trending`, which answers new users if there are dates."""
    if protocol.task == "click" or not dataset.has_dates:  # a click model needs click rates
        return protocol
    if protocol.task == "rating":
        dataset = dataset.with_positive(EVERY_RATING)
    windows = hold_outs.windows(train, validation, protocol.for_lists(DEFAULT_K))
    days = best_half_life("trending", DecayConfig(), dataset, windows)
    return replace(protocol, fallback_half_life=days if days < math.inf else None)
