"""Per-user metrics: a table that pools folds and seeds, and the values of a custom metric."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.ids import IdMap, spelled_like
from recolab.errors import InputError
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import Metric
from recolab.types import Array, Ints

PER_USER = "users.parquet"


def per_user_table(estimates: dict[str, Estimate], ids: pd.Index, seed: int) -> pd.DataFrame:
    """Return a row for each metric and user. The estimates' users are positions in `ids`."""
    every = estimates.values()
    lengths = [len(e.users) for e in every]

    def repeated(values: list[Any]) -> Array:
        return np.repeat(values, lengths)

    # The item effects belong to no user, so they are kept in each metric's first row.
    effects = np.full(sum(lengths), np.nan, object)
    for first, estimate in zip(np.cumsum(lengths) - lengths, every, strict=True):
        if len(estimate.users):
            effects[first] = np.array(estimate.item_effects)
    columns = {
        "user": ids[np.concatenate([e.users for e in every])],
        "total": np.concatenate([e.totals for e in every]),
        "count": np.concatenate([e.counts for e in every]),
        "metric": pd.Index(list(estimates)).repeat(lengths),
        "seed": seed,
        "power": repeated([float(e.power) for e in every]),
        "lowest": repeated([e.bounds[0] for e in every]),
        "highest": repeated([e.bounds[1] for e in every]),
        "item_effects": effects,
    }
    return pd.DataFrame(columns)


def pooled(table: pd.DataFrame) -> dict[str, Estimate]:
    """Pool each metric over all folds and seeds. Each user still counts as one sample."""
    estimates = {}
    for name, rows in table.groupby("metric", sort=False):
        whole, seeds = _summed(rows), rows.groupby("seed")
        by_seed = (whole.value,) if len(seeds) == 1 else tuple(_summed(r).value for _, r in seeds)
        effects = tuple(np.mean(rows["item_effects"].dropna().tolist(), axis=0))
        estimates[str(name)] = replace(whole, by_seed=by_seed, item_effects=effects)
    return estimates


def _summed(rows: pd.DataFrame) -> Estimate:
    users, first = pd.factorize(rows["user"])[0], rows.iloc[0]
    totals, counts = (np.bincount(users, rows[name]) for name in ("total", "count"))
    bounds = first["lowest"], first["highest"]
    return Estimate(np.arange(len(totals)), totals, counts, first["power"], bounds)


def own_estimates(
    metric: Metric, answers: pd.DataFrame, test: pd.DataFrame, user_ids: pd.Index, users: Ints
) -> dict[str, Estimate]:
    """Average a custom metric over `users`, which are positions in `user_ids`.

    A user whom the metric omits counts as 0, so that all models are scored on the same users.
    """
    assert metric.function
    answers = answers.assign(item=spelled_like(answers["item"], test["item"]).to_numpy())
    values = metric.function(answers.reset_index(drop=True), test.reset_index(drop=True))
    subject, advice = f"The metric {metric.function}", "It must return a number for each user."
    if not isinstance(values, pd.Series) or values.index.nlevels > 1:
        kind = type(values).__name__
        raise InputError(f"{subject} returned a {kind}, and not a Series indexed by user. {advice}")
    numbers = pd.to_numeric(values.astype(object).fillna(0), errors="coerce").to_numpy(float)
    places = IdMap(user_ids).find(values.index.to_series())
    problems = {
        "a value that is not a finite number": ~np.isfinite(numbers),
        "an index that is not a test user": places < 0,
        "one user twice": values.index.duplicated(),
    }
    for problem, rows in problems.items():
        if rows.any():
            raise InputError(f"{subject} returned {problem}, at {values.index[rows][0]}. {advice}")
    users, totals = np.unique(users), np.zeros(len(user_ids))
    totals[places] = numbers
    return {metric.name: Estimate.mean_of(totals[users], users)}
