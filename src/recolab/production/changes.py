"""Compare a version of the data with the version that a registered model was trained on."""

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.parsing.columns import role_of
from recolab.pipeline.plan import Plan
from recolab.production.refit import full_dataset
from recolab.production.registration import Recipe
from recolab.production.unseen import LearnedPairs, pair_codes, task_rows
from recolab.ranking.trained import TrainedModel
from recolab.types import SIDES, Bools, Floats, Role, Task

FEWEST_NEW_RATERS = 30  # a few users may well be harsh, or generous
QUANTILES = np.linspace(0.005, 0.995, 100)
OPTIONAL_ROLES = ("rating", "weight", "label", "time", "basket", "event")
FEWEST_SHARED = 0.5  # the share of the champion's pairs, beyond those shared by coincidence
MOST_ALTERED = 0.3  # the share of the shared pairs whose ratings may differ


def other_columns(dataset: Dataset, champion: TrainedModel, columns: list[str]) -> list[str]:
    """List the columns lost or gained. A renamed header would silently change what a row means."""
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
    """Return the measures of drift that `Limits` bounds, by name."""
    rows, pairs = task_rows(champion, dataset, seed), LearnedPairs(champion, dataset)
    learned, values = pairs.rows, _values(rows, champion.task)
    new, copies = pairs.classify(rows, recipe.last_time)
    found = _losses(dataset, rows, new, pairs, recipe)
    for role, own in zip(SIDES, champion.numbered(rows), strict=True):
        cold = rows[role][champion.scorer.as_trained(role, own) < 0]
        found[f"new_{role}s"] = cold.nunique() / rows[role].nunique()
        if role in champion.features:
            found[f"changed_{role}s"] = _changed(role, dataset.feature_tables[role], champion)
    found["copies"] = float(copies.mean())

    if not np.isnan(values).all() and not np.isnan(learned.ratings).all():
        values = np.nan_to_num(values, nan=float(np.nanmean(values)))  # as training does
        # The champion did not train on low ratings, but a flood of them is still a shift.
        low = dataset.rows_for(champion.task, seed).drop(rows.index)
        low = low[~np.isnan(_values(low, champion.task))]
        lows, is_new = _values(low, champion.task), _are_new(low, champion, recipe)
        before = np.append(learned.ratings, lows[~is_new])
        found["rating_shift"] = _shift(before, np.append(values, lows))
        if pd.concat([rows["user"][new], low["user"][is_new]]).nunique() >= FEWEST_NEW_RATERS:
            found["new_rating_shift"] = _shift(before, np.append(values[new], lows[is_new]))
    return found


def _are_new(low: pd.DataFrame, champion: TrainedModel, recipe: Recipe) -> Bools:
    """Mark the low ratings that came after the champion, by their times or its excluded pairs."""
    users, items = champion.numbered(low)
    new: Bools = users < 0
    if recipe.last_time:
        new |= (low["time"] > recipe.last_time).to_numpy()
    if (disliked := champion.rule.disliked) is not None:
        pairs = pair_codes(users, items, disliked)
        new |= (pairs >= 0) & ~np.isin(pairs, pair_codes(disliked.users, disliked.items, disliked))
    return new


def _losses(
    dataset: Dataset, rows: pd.DataFrame, new: Bools, pairs: LearnedPairs, recipe: Recipe
) -> dict[str, float]:
    """Measure what has become of the champion's rows. `rows` are its task's rows in the new data.

    A row is lost only if the log no longer has it, and not if it was returned or relabelled.
    """
    log, places = dataset.interactions, pairs.places_of(rows)
    log_places = pairs.places_of(log)
    had, in_log, in_task = pairs.counts, pairs.count(log_places), pairs.count(places)
    if recipe.migrated and recipe.last_time:  # it learned from exact copies, which now count once
        had = np.minimum(had, np.maximum(in_log, 1))
    remaining = np.minimum(had, in_log)
    n_unused = np.maximum(remaining - in_task, 0).sum()

    latest = pairs.latest(places[~new], _values(rows, pairs.model.task)[~new])
    relabelled = (in_log > 0) & (in_task == 0)
    if "weight" in log:  # a purchase that was returned stays in the log, with a weight of 0
        relabelled &= pairs.count(log_places[log["weight"].to_numpy() == 0]) == 0
    return {
        "volume": float((len(rows) + n_unused) / had.sum()),
        "lost": float(1 - remaining.sum() / had.sum()),
        "rewritten": float(np.mean(relabelled | (np.abs(latest - pairs.values) > 0))),
    }


def _changed(role: Role, table: pd.DataFrame, champion: TrainedModel) -> float:
    """Return the share of the champion's known attribute values that are now gone or different."""
    features, ids = champion.catalogue.features, champion.catalogue.ids[role]
    encoder, before = features.encoders[role], features.tables[role]
    places = np.full(len(ids) + 1, -1)  # the last is for ids that are new
    places[ids.find(table.index.to_series())] = np.arange(len(table))
    after = encoder.encode(table).take(places[:-1])
    old, new = (np.where(side.values != 0, side.codes, -1) for side in (before, after))
    known = np.array([(old[:, slots] >= 0).any(axis=1) for slots in encoder.slots.values()])
    moved = (old != new) | ~np.isclose(before.values, after.values, atol=0.01)  # as in a vector
    differs = np.array([moved[:, slots].any(axis=1) for slots in encoder.slots.values()])
    return float(differs[known].mean())


def _shift(before: Floats, after: Floats) -> float:
    """Return the Wasserstein distance between two sets of ratings, in standard deviations."""
    gaps = np.quantile(after, QUANTILES) - np.quantile(before, QUANTILES)
    return float(np.abs(gaps).mean() / (before.std() or 1))


def withdrawn_share(
    dataset: Dataset, champion: TrainedModel, withdrawn: TrainedModel, recipe: Recipe
) -> float | None:
    """Return the share of a rolled-back version's own rows that the data still has.

    Its own rows are those that the champion lacks, or has with another rating or label. If it has
    none, the result is None. `recipe` is the rolled-back version's.
    """
    pairs, trusted = LearnedPairs(withdrawn, dataset), LearnedPairs(champion, dataset).rows
    trusted_places = pairs.places(
        withdrawn.users.find(champion.users.ids.to_series())[trusted.users],
        withdrawn.items.find(champion.items.ids.to_series())[trusted.items],
    )
    n_trusted = pairs.count(trusted_places)

    rows = task_rows(withdrawn, dataset, recipe.experiment.seed)
    if recipe.last_time and "time" in rows:  # a later row of the same pair is a new event
        rows = rows[rows["time"] <= recipe.last_time]
    places = pairs.places_of(rows)
    values = pairs.latest(places, _values(rows, champion.task))
    is_corrected = np.abs(values - pairs.values) > 0

    added = np.maximum(pairs.counts - n_trusted, 0)
    still_added = np.clip(pairs.count(places) - n_trusted, 0, added)
    # A model stores the mean for a missing rating, and the mean moves between versions.
    altered = (added == 0) & ~np.isnan(values)
    altered &= np.abs(pairs.latest(trusted_places, trusted.ratings) - pairs.values) > 0
    if not (n_own := added.sum() + altered.sum()):
        return None
    return float((still_added + altered)[~is_corrected].sum() / n_own)


def mismatch(plan: Plan, champion: TrainedModel, recipe: Recipe) -> str | None:
    """Say how a run's data differs from the champion's, unless both are versions of one log.

    The rows decide, since two logs may share a path, and one log may have moved.
    """
    dataset = full_dataset(plan.validate.folder, champion.task)
    if differences := _other_roles(plan, dataset, recipe):
        return f"This run has other column roles: {', '.join(differences)}."
    pairs = LearnedPairs(champion, dataset)
    users, items = champion.numbered(dataset.interactions)
    # Two logs that both count their ids from 1 share some pairs by coincidence. To estimate how
    # many, give each user's rows to the next user.
    others = np.where(users < 0, -1, (users + 1) % pairs.rows.n_users)
    shared, coincident = (np.mean(pairs.count(pairs.places(u, items)) > 0) for u in (users, others))
    if shared < coincident + FEWEST_SHARED * (1 - coincident):
        return (
            f"This run is of other data: {plan.label} has only {shared:.0%} of the champion's "
            "pairs of user and item."
        )
    rows = task_rows(champion, dataset, plan.experiment.seed)
    values = pairs.latest(pairs.places_of(rows), _values(rows, champion.task))
    if (altered := np.mean(np.abs(values - pairs.values) > 0) / shared) > MOST_ALTERED:
        return f"This run is of other data: {altered:.0%} of the champion's ratings differ in it."
    return None


def _other_roles(plan: Plan, dataset: Dataset, recipe: Recipe) -> list[str]:
    differences = []
    for role in OPTIONAL_ROLES:
        had, has = role in recipe.columns, role in dataset.interactions
        named = (getattr(e.data, f"{role}_col") for e in (recipe.experiment, plan.experiment))
        if had != has:
            differences.append(f"it has {'a' if has else 'no'} {role}")
        elif has and _are_other_columns(role, *named):
            differences.append(f"its {role} is another column")
    return differences


def _are_other_columns(role: str, one: str | None, other: str | None) -> bool:
    """Say if two values of an option like --time-col name different columns. None is automatic."""
    if one and other:
        return one.casefold() != other.casefold() and one.isdecimal() == other.isdecimal()
    named = one or other
    return named is not None and not named.isdecimal() and role_of(named) != role


def _values(rows: pd.DataFrame, task: Task) -> Floats:
    """Return each row's label in the click task, and otherwise its rating or NaN."""
    column = rows.get("label" if task == "click" else "rating")
    return np.full(len(rows), np.nan, np.float32) if column is None else column.to_numpy(np.float32)
