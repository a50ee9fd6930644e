"""Choose on validation how fast old events should fade, for a model and for the fallback."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.durations import DAY
from recolab.data.options import EVERY_RATING
from recolab.evaluation.protocol import Protocol
from recolab.evaluation.significance import lead
from recolab.metrics.estimate import Difference
from recolab.metrics.registry import DEFAULT_K
from recolab.models.config import DecayConfig
from recolab.training import hold_outs
from recolab.training.answers import estimates
from recolab.training.hold_outs import HoldOut
from recolab.training.setup import untrained

# The half-lives that are tried, in horizons.
HORIZONS = (math.inf, 8, 4, 2, 1, 1 / 2, 1 / 4, 1 / 8)
FEWEST_USERS = 10  # with fewer, the choice would be luck


def best_half_life(
    name: str, config: DecayConfig, dataset: Dataset, windows: Sequence[HoldOut]
) -> float:
    """Return the half-life, in days, that has the best mean score over the windows.

    A short one throws data away, so it must lead no decay by a standard error. Otherwise a log that
    does not drift would often get one by luck. The longest costs too little to need that margin.
    """
    if sum(len(held.evaluation.user_ids) for held in windows) < FEWEST_USERS:
        return math.inf
    protocol, times = windows[-1].evaluation.protocol, windows[-1].train["time"]
    horizon = protocol.backtest.horizon if protocol.backtest else (times.max() - times.min()) / 10
    days = [float(f"{n * (horizon / DAY or 1):.3g}") for n in HORIZONS]
    metric, gains = protocol.metric, list[list[Difference]]()
    for held in windows:
        shared = untrained(name, config, dataset, protocol, protocol.seed, held.train)
        model, scores = shared.model, []
        for half_life in days:
            own = config.having({"half_life": half_life})
            trained = replace(shared, model=type(model)(own, model.task, model.data, model.seed))
            trained.model.fit()
            scores.append(estimates(trained, held.evaluation)[metric.name])
        gains.append([lead(score, scores[0], metric) for score in scores])
    totals = np.sum([[gain.value for gain in window] for window in gains], axis=0)
    best = int(np.argmax(totals))
    error = math.hypot(*(np.nan_to_num(window[best].error) for window in gains))
    return days[best if totals[best] > error else int(np.argmax(totals[:2]))]


def with_fallback(
    protocol: Protocol, dataset: Dataset, train: pd.DataFrame, validation: pd.DataFrame
) -> Protocol:
    """Give the protocol the half-life of `trending`, which answers new users if there are dates."""
    if protocol.task == "click" or not dataset.has_dates:  # a click model needs click rates
        return protocol
    if protocol.task == "rating":
        dataset = replace(dataset, positive=EVERY_RATING)
    windows = hold_outs.windows(train, validation, protocol.for_lists(DEFAULT_K))
    days = best_half_life("trending", DecayConfig(), dataset, windows)
    return replace(protocol, fallback_half_life=days if days < math.inf else None)
