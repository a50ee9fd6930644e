"""Turning the result of a user's metric into an estimate like any other."""

import numpy as np
import pandas as pd

from recolab.data.ids import IdMap
from recolab.errors import InputError
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import Metric
from recolab.types import Ints


def own_estimates(
    metric: Metric, answers: pd.DataFrame, test: pd.DataFrame, user_ids: pd.Index, users: Ints
) -> dict[str, Estimate]:
    """Average the metric over `users`, which are places in `user_ids`.

    A user whom it leaves out counts as 0. Otherwise each model would be scored on other users.
    """
    assert metric.function
    values = metric.function(answers.reset_index(drop=True), test.reset_index(drop=True))
    subject, cure = f"The metric {metric.function}", "It must return a number for each user."
    if not isinstance(values, pd.Series) or values.index.nlevels > 1:
        kind = type(values).__name__
        raise InputError(f"{subject} returned a {kind}, and not a Series indexed by user. {cure}")
    numbers = pd.to_numeric(values.fillna(0), errors="coerce").to_numpy(float)
    places = IdMap(user_ids).find(values.index.to_series())
    problems = {
        "a value that is not a finite number": ~np.isfinite(numbers),
        "an index that is not a test user": places < 0,
        "one user twice": values.index.duplicated(),
    }
    for problem, rows in problems.items():
        if rows.any():
            raise InputError(f"{subject} returned {problem}, at {values.index[rows][0]}. {cure}")
    users, totals = np.unique(users), np.zeros(len(user_ids))
    totals[places] = numbers
    return {metric.name: Estimate.mean_of(totals[users], users)}
