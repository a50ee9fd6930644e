"""How a version of the data differs from the one that the champion learned from."""

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.production.pairs import LearnedPairs, values_of
from recolab.production.recipe import Recipe
from recolab.production.unseen import copies, pair_numbers, task_rows, unseen
from recolab.ranking.trained import TrainedModel
from recolab.types import SIDES, Bools, Floats, Role

FEWEST_NEW_RATERS = 30  # a few users may well be harsh, or generous
QUANTILES = np.linspace(0.005, 0.995, 100)


def other_columns(dataset: Dataset, champion: TrainedModel, columns: list[str]) -> list[str]:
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
    dataset: Dataset, champion: TrainedModel, recipe: Recipe, seed: int
) -> dict[str, float]:
    rows, pairs = task_rows(champion, dataset, seed), LearnedPairs.of(champion, dataset)
    learned, values = pairs.rows, values_of(rows, champion.task)
    new = unseen(rows, champion, learned, recipe.last_time)
    found = _losses(dataset, rows, new, pairs, recipe)
    for role, own in zip(SIDES, champion.numbered(rows), strict=True):
        strangers = rows[role][champion.scorer.as_trained(role, own) < 0]
        found[f"new_{role}s"] = strangers.nunique() / rows[role].nunique()
        if role in champion.features:
            found[f"changed_{role}s"] = _changed(role, dataset.feature_tables[role], champion)
    found["copies"] = float(copies(rows, champion, learned, recipe.last_time).mean())

    if not np.isnan(values).all() and not np.isnan(learned.ratings).all():
        values = np.nan_to_num(values, nan=float(np.nanmean(values)))  # as training has them
        # The champion holds no low rating, and yet a flood of them is a shift like any other.
        low = dataset.rows_for(champion.task, seed).drop(rows.index)
        low = low[~np.isnan(values_of(low, champion.task))]
        lows, is_new = values_of(low, champion.task), _are_new(low, champion, recipe)
        before = np.append(learned.ratings, lows[~is_new])
        found["rating_shift"] = _shift(before, np.append(values, lows))
        if pd.concat([rows["user"][new], low["user"][is_new]]).nunique() >= FEWEST_NEW_RATERS:
            found["new_rating_shift"] = _shift(before, np.append(values[new], lows[is_new]))
    return found


def _are_new(low: pd.DataFrame, champion: TrainedModel, recipe: Recipe) -> Bools:
    """Tell which low ratings came after the champion, by their times or by what it has barred."""
    users, items = champion.numbered(low)
    new: Bools = users < 0
    if recipe.last_time:
        new |= (low["time"] > recipe.last_time).to_numpy()
    if (barred := champion.rule.disliked) is not None:
        pairs = pair_numbers(users, items, barred)
        new |= (pairs >= 0) & ~np.isin(pairs, pair_numbers(barred.users, barred.items, barred))
    return new


def _losses(
    dataset: Dataset, rows: pd.DataFrame, new: Bools, pairs: LearnedPairs, recipe: Recipe
) -> dict[str, float]:
    """Measure what has become of the champion's rows. `rows` are those that its task now takes.

    A row is lost only if the log no longer has it, and not if it was returned or labelled anew.
    """
    log, places = dataset.interactions, pairs.places_of(rows)
    log_places = pairs.places_of(log)
    had, in_log, in_task = pairs.counts, pairs.count(log_places), pairs.count(places)
    if recipe.migrated and recipe.last_time:  # it learned from exact copies, which now count once
        had = np.minimum(had, np.maximum(in_log, 1))
    remaining = np.minimum(had, in_log)
    n_unused = np.maximum(remaining - in_task, 0).sum()

    latest = pairs.latest(places[~new], values_of(rows, pairs.model.task)[~new])
    relabelled = (in_log > 0) & (in_task == 0)
    if "weight" in log:  # a purchase that was returned stays in the log, with a weight of 0
        relabelled &= pairs.count(log_places[log["weight"].to_numpy() == 0]) == 0
    return {
        "volume": float((len(rows) + n_unused) / had.sum()),
        "lost": float(1 - remaining.sum() / had.sum()),
        "rewritten": float(np.mean(relabelled | (np.abs(latest - pairs.values) > 0))),
    }


def _changed(role: Role, table: pd.DataFrame, champion: TrainedModel) -> float:
    """Of the attributes that the champion knows, the share that it would now read otherwise."""
    features, ids = champion.catalogue.features, champion.catalogue.ids[role]
    encoder, before = features.encoders[role], features.tables[role]
    places = np.full(len(ids) + 1, -1)  # the last is for ids that are new
    places[ids.find(table.index.to_series())] = np.arange(len(table))
    after = encoder.encode(table).take(places[:-1])
    old, new = (np.where(side.values != 0, side.codes, -1) for side in (before, after))
    known = np.array([(old[:, slots] >= 0).any(axis=1) for slots in encoder.slots.values()])
    moved = (old != new) | ~np.isclose(before.values, after.values, atol=0.01)  # as a vector's do
    differs = np.array([moved[:, slots].any(axis=1) for slots in encoder.slots.values()])
    return float(differs[known].mean())


def _shift(before: Floats, after: Floats) -> float:
    """How far a rating moves on average to turn one mix into the other, in standard deviations."""
    gaps = np.quantile(after, QUANTILES) - np.quantile(before, QUANTILES)
    return float(np.abs(gaps).mean() / (before.std() or 1))
