"""Estimates as a table with a row for each metric and user, in which folds and seeds add up."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.metrics.estimate import Estimate

PER_USER = "users.parquet"


def per_user_table(estimates: dict[str, Estimate], ids: pd.Index, seed: int) -> pd.DataFrame:
    """`ids` has the users that the estimates number, and `seed` is the model's."""
    tables = (
        pd.DataFrame({"user": ids[e.users], "total": e.totals, "count": e.counts}).assign(
            metric=name,
            seed=seed,
            power=float(e.power),
            lowest=e.bounds[0],
            highest=e.bounds[1],
            # They belong to no user, and are kept in the first row.
            item_effects=pd.Series([np.array(e.item_effects)], dtype=object),
        )
        for name, e in estimates.items()
    )
    return pd.concat(tables, ignore_index=True)


def pooled(table: pd.DataFrame) -> dict[str, Estimate]:
    """Each figure over all the rows of every fold and seed. A user stays one unit."""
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
