"""How a version of the data differs from the one that the champion learned from."""

from datetime import datetime

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.production.unseen import learned_rows, pair_numbers, unseen
from recolab.recommender import Recommender
from recolab.vocabulary import SIDES, Floats

FEWEST_NEW_RATERS = 30  # a few users may well be harsh, or generous
QUANTILES = np.linspace(0.005, 0.995, 100)


def changes(
    dataset: Dataset, champion: Recommender, last_time: datetime | None, seed: int
) -> dict[str, float]:
    rows, learned = dataset.rows_for(champion.task, seed), learned_rows(champion, dataset)
    new = unseen(rows, champion, learned, last_time)
    numbers = champion.numbered(rows)
    found = {"volume": len(rows) / len(learned)}
    for role, own in zip(SIDES, numbers, strict=True):
        strangers = rows[role][champion.scorer.as_trained(role, own) < 0]
        found[f"new_{role}s"] = strangers.nunique() / rows[role].nunique()

    column = rows.get("label" if champion.task == "click" else "rating")
    values = np.full(len(rows), np.nan) if column is None else column.to_numpy(np.float32)
    now = pd.Series(values, pair_numbers(*numbers, learned))[~new]
    now, cells = now[~now.index.duplicated(keep="last")], learned.distinct
    places = now.index.get_indexer(pd.Index(pair_numbers(cells.users, cells.items, learned)))
    altered = np.abs(np.append(now, np.nan)[places] - cells.ratings) > 0
    found["rewritten"] = float(np.mean((places < 0) | altered))

    if not np.isnan(values).all() and not np.isnan(learned.ratings).all():
        values = np.nan_to_num(values, nan=np.nanmean(values))  # as training has them
        found["rating_shift"] = _shift(learned.ratings, values)
        if rows["user"][new].nunique() >= FEWEST_NEW_RATERS:
            found["new_rating_shift"] = _shift(learned.ratings, values[new])
    return found


def _shift(before: Floats, after: Floats) -> float:
    """How far a rating moves on average to turn one mix into the other, in standard deviations."""
    gaps = np.quantile(after, QUANTILES) - np.quantile(before, QUANTILES)
    return float(np.abs(gaps).mean() / (before.std() or 1))
