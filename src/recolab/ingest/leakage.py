"""Finding target leakage: attributes that were computed from the log, including its test rows.

An honest attribute, such as a price, can predict an item's mean rating, but not that mean's
sampling noise. So it fits the mean over half of the log nearly as well as the mean over all of it,
while a copy of the mean fits the whole log far better than either half.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.ids import id_hashes, id_keys
from recolab.types import Floats, Role

MOST_IDS = 1000  # only this many are examined
FEWEST_TO_MATCH, FEWEST_TO_CORRELATE = 4, 30  # ids; fewer could agree by accident
FEWEST_NEAR_MISSES = 4
RELATED = 0.3  # a weaker correlation is not worth a closer look
# The forms in which a table may hold a statistic: as it is, as a percentage, or as a logarithm.
FORMS = (np.asarray, partial(np.multiply, 100), np.log1p, np.log, np.log10)
# The variance that an attribute leaves unexplained in the whole log, over that in a half, is 1/2
# or more if it is honest, 0 if it is a copy, and 1/6 if the copy included a test file of 20%.
LARGEST_MISFIT_RATIO = 1 / 3


def leaks(numbers: Mapping[str, pd.Series], log: pd.DataFrame, role: Role) -> dict[str, str]:
    """Map each column (indexed by id) that reproduces a statistic of the log to that statistic."""
    numeric = {name: pd.to_numeric(column, errors="coerce") for name, column in numbers.items()}
    if (table := pd.DataFrame(numeric, dtype=float).dropna(axis="columns", how="all")).empty:
        return {}
    table = table.set_axis(pd.Index(id_keys(table.index.to_series())))
    ids = log[role].drop_duplicates()
    ids = ids[id_keys(ids).isin(table.index)]
    ids = ids.take(np.argsort(id_hashes(ids))[:MOST_IDS])
    table = table.reindex(id_keys(ids))
    rows, partner = log[log[role].isin(ids)], "item" if role == "user" else "user"
    in_first = id_hashes(rows[partner]) % 2 == 0
    whole, *halves = (
        _statistics(part, pd.Index(ids), role, partner, scale)
        for part, scale in ((rows, 1), (rows[in_first], 2), (rows[~in_first], 2))
    )
    found: dict[str, str] = {}
    ranks = table.set_axis(whole.index).rank()
    for statistic in whole.columns:
        with np.errstate(all="ignore"):  # a constant has no correlation
            related = ranks.corrwith(whole[statistic].rank()).abs() > RELATED
        for name in ranks.columns[related]:
            columns = np.column_stack([table[name], *(p[statistic] for p in (whole, *halves))])
            columns = columns[~np.isnan(columns[:, :2]).any(axis=1)]
            if _matches(columns) or _follows(columns):
                found.setdefault(name, statistic)
    return found


def _statistics(
    rows: pd.DataFrame, ids: pd.Index, role: str, partner: str, scale: int
) -> pd.DataFrame:
    """Return each id's counts, sums and means. `scale` makes a half's counts like the whole's."""
    groups = rows.groupby(role, sort=False)
    sums: dict[str, Any] = {"number of rows": groups.size()}
    sums |= {f"number of {c}s": groups[c].nunique() for c in (partner, "basket") if c in rows}
    means = {}
    for column in rows.columns.intersection(["rating", "weight", "label"]):
        sums[f"number of {column}s"] = groups[column].count()
        sums[f"sum of {column}s"] = groups[column].sum()
        means[f"mean {column}"] = groups[column].mean()
    if "label" in rows:
        positives = rows[rows["label"] == 1].groupby(role)[partner]
        sums[f"number of {partner}s with a positive"] = positives.nunique()
    counts = scale * pd.DataFrame(sums).astype(float).reindex(ids).fillna(0)
    return counts.assign(**{name: mean.astype(float).reindex(ids) for name, mean in means.items()})


def _matches(columns: Floats) -> bool:
    """Return whether the attribute equals a form of the statistic, to its last digit."""
    attribute = columns[:, 0]
    distinct, counts = np.unique(attribute, return_counts=True)
    # Many ids may share one value, such as no sales, with no help from the log.
    if (telling := attribute != distinct[counts.argmax()]).sum() < FEWEST_TO_MATCH:
        return False
    if len(distinct) > FEWEST_TO_MATCH and np.corrcoef(attribute, columns[:, 1])[0, 1] > 1 - 1e-7:
        return not np.allclose(columns[:, 1], columns[:, 2])  # without noise it leaks nothing
    digits = next((n for n in range(5) if np.allclose(attribute.round(n), attribute, 1e-6)), 5)
    is_coarse = digits == 0 and np.ptp(distinct) <= 10 and (columns[:, 1] % 1).any()
    for form in FORMS:
        with np.errstate(all="ignore"):
            misses = ~np.isclose(form(columns[:, 1:]), columns[:, :1], 1e-6, 0.5 * 10.0**-digits)
        whole, *halves = misses.sum(axis=0)
        # An honest rating in whole stars may equal nearly every rounded mean.
        if is_coarse and (whole or np.mean(halves) < FEWEST_NEAR_MISSES):
            continue
        if misses[telling, 0].mean() < 0.05 and whole < min(0.05 * len(misses), sum(halves) / 8):
            return True
    return False


def _follows(columns: Floats) -> bool:
    """Return whether the attribute follows the statistic's noise, by rank, so on any scale."""
    columns = columns[~np.isnan(columns).any(axis=1)]
    if len(columns) < FEWEST_TO_CORRELATE:
        return False
    whole, *halves = 1 - pd.DataFrame(columns).corr("spearman").to_numpy()[0, 1:] ** 2
    return bool(whole < LARGEST_MISFIT_RATIO * np.mean(halves) * (1 - 2.5 / np.sqrt(len(columns))))
