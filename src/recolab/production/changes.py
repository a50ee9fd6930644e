"""How a version of the data differs from the one that the champion learned from."""

from datetime import datetime

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.production.unseen import copies, learned_rows, pair_numbers, unseen
from recolab.recommender import Recommender
from recolab.vocabulary import SIDES, Floats, Role

FEWEST_NEW_RATERS = 30  # a few users may well be harsh, or generous
QUANTILES = np.linspace(0.005, 0.995, 100)


def other_columns(dataset: Dataset, champion: Recommender, columns: list[str]) -> list[str]:
    """Roles are found by their headers, so a renamed one would silently change what a row means."""
    now = set(dataset.interactions.columns)
    lost = [name for name in columns if name not in now] + [
        f"the {role}s' {name}"
        for role in SIDES
        for name in champion.features.get(role, ())
        if name not in dataset.kinds.get(role, ())
    ]
    return [f"it lacks {name}" for name in lost] + [f"it has {n}" for n in sorted(now - {*columns})]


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
        if role in champion.features:
            found[f"changed_{role}s"] = _changed(role, dataset.feature_tables[role], champion)
    found["copies"] = float(copies(rows, champion, learned, last_time).mean())

    column = rows.get("label" if champion.task == "click" else "rating")
    values = np.full(len(rows), np.nan) if column is None else column.to_numpy(np.float32)
    now = pd.Series(values, pair_numbers(*numbers, learned))[~new]
    now, cells = now[~now.index.duplicated(keep="last")], learned.distinct
    places = now.index.get_indexer(pd.Index(pair_numbers(cells.users, cells.items, learned)))
    altered = np.abs(np.append(now, np.nan)[places] - cells.ratings) > 0
    found["rewritten"] = float(np.mean((places < 0) | altered))
    if not new.any():  # an older export, or one that was cut short
        found["lost"] = float(np.mean(places < 0))

    if not np.isnan(values).all() and not np.isnan(learned.ratings).all():
        values = np.nan_to_num(values, nan=np.nanmean(values))  # as training has them
        found["rating_shift"] = _shift(learned.ratings, values)
        if rows["user"][new].nunique() >= FEWEST_NEW_RATERS:
            found["new_rating_shift"] = _shift(learned.ratings, values[new])
    return found


def _changed(role: Role, table: pd.DataFrame, champion: Recommender) -> float:
    """Of the attributes that the champion knows, the share that it would now read otherwise."""
    features, ids = champion.catalogue.features, champion.catalogue.ids[role]
    encoder, before = features.encoders[role], features.tables[role]
    places = np.full(len(ids) + 1, -1)  # the last is for ids that are new
    places[ids.find(table.index.to_series())] = np.arange(len(table))
    after = encoder.encode(table).take(places[:-1])
    old, new = (np.where(side.values != 0, side.codes, -1) for side in (before, after))
    known = np.array([(old[:, slots] >= 0).any(axis=1) for slots in encoder.slots.values()])
    differs = np.array([(old != new)[:, slots].any(axis=1) for slots in encoder.slots.values()])
    return float(differs[known].mean())


def _shift(before: Floats, after: Floats) -> float:
    """How far a rating moves on average to turn one mix into the other, in standard deviations."""
    gaps = np.quantile(after, QUANTILES) - np.quantile(before, QUANTILES)
    return float(np.abs(gaps).mean() / (before.std() or 1))
