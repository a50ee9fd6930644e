"""Per-user metrics: a table that pools folds and seeds, and the values of a custom metric."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data.ids import IdMap, spelled_like
from recolab.errors import InputError
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import Metric
from recolab.types import Ints

PER_USER = "users.parquet"


def per_user_table(estimates: dict[str, Estimate], ids: pd.Index, seed: int) -> pd.DataFrame:
    """Return a row for each metric and user. The estimates' users are positions in `ids`."""
    tables = (
        pd.DataFrame({"user": ids[e.users], "total": e.totals, "count": e.counts}).assign(
            metric=name,
            seed=seed,
            power=float(e.power),
            lowest=e.bounds[0],
            highest=e.bounds[1],
            # The item effects belong to no user, so they are kept in the first row.
            item_effects=pd.Series([np.array(e.item_effects)], dtype=object),
        )
        for name, e in estimates.items()
    )
    return pd.concat(tables, ignore_index=True)


def pooled(table: pd.DataFrame) -> dict[str, Estimate]:
    """Pool each metric over all folds and seeds. Each user still counts as one sample."""
    estimates = {}
    for name, rows in table.groupby("metric", sort=False):
        by_seed = tuple(_summed(own).value for _, own in rows.groupby("seed"))
        effects = tuple(np.mean(rows["item_effects"].dropna().tolist(), axis=0))
        estimates[str(name)] = replace(_summed(rows), by_seed=by_seed, item_effects=effects)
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
