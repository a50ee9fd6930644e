"""The rows that came after a champion was trained: the only ones on which it can be judged."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data import positives, splits
from recolab.data.dataset import Dataset
from recolab.data.histories import Histories
from recolab.files import write_json
from recolab.models.scaling import uses_ratings
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.split import PARTS
from recolab.production.refit import whole
from recolab.ranking.trained import TrainedModel
from recolab.types import Array, Bools, Ints

JUDGED_SHARE = 0.5
FEWEST_JUDGES = 10  # users; on fewer, one's luck could pass for a clear difference


def learned_rows(champion: TrainedModel, dataset: Dataset) -> Histories:
    """Without the negatives that training made up."""
    data = champion.model.data
    drawn = champion.task == "click" and dataset.draws_negatives
    return data.where(data.ratings > 0) if drawn else data


def task_rows(champion: TrainedModel, dataset: Dataset, seed: int) -> pd.DataFrame:
    """Return the rows that a model like the champion would learn from, with their labels."""
    task = champion.task
    (rows,) = positives.with_labels([dataset.rows_for(task, seed)], dataset, task)
    return positives.liked(rows) if task == "ranking" and not uses_ratings(champion.model) else rows


def pair_numbers(users: Ints, items: Ints, data: Histories) -> Ints:
    """-1 for a pair that has a stranger in it."""
    met = (users >= 0) & (users < data.n_users) & (items >= 0) & (items < data.n_items)
    return np.where(met, users.astype(np.int64) * data.n_items + items, -1)


def unseen(
    rows: pd.DataFrame, champion: TrainedModel, learned: Histories, last_time: datetime | None
) -> Bools:
    """Each pair's rows beyond as many as the champion had of it, and all that are later than its
    last. A second rating of one pair is not among them, as the first gives it away.
    """
    new = _surplus(rows, champion, learned) & ~copies(rows, champion, learned, last_time)
    if last_time and champion.task != "rating":
        new |= (rows["time"] > last_time).to_numpy()
    return new


def copies(
    rows: pd.DataFrame, champion: TrainedModel, learned: Histories, last_time: datetime | None
) -> Bools:
    """Find old events that are logged once more, under another row id or order number, say.

    Reading has already dropped the exact copies. Without times, a copy is like any other repeat.
    """
    if last_time is None:
        return np.zeros(len(rows), bool)
    again = rows.duplicated(["user", "item", "time"]) & (rows["time"] <= last_time)
    found: Bools = again.to_numpy() & _surplus(rows, champion, learned)
    return found


def _surplus(rows: pd.DataFrame, champion: TrainedModel, learned: Histories) -> Bools:
    pairs = pair_numbers(*champion.numbered(rows), learned)
    had = pd.Series(pair_numbers(learned.users, learned.items, learned)).value_counts(sort=False)
    earlier = pd.Series(pairs).groupby(pairs, sort=False).cumcount().to_numpy()
    beyond: Bools = earlier >= had.reindex(pairs, fill_value=0).to_numpy()
    return beyond


def split_unseen(
    out: Path, validated: Path, champion: Source, last_time: datetime | None, seed: int
) -> None:
    """Half of the unseen rows are the test. Challengers learn from all the others."""
    recommender = TrainedModel.load(champion.path)
    task, rng = recommender.task, np.random.default_rng(seed)
    dataset = whole(validated, task)
    rows = task_rows(recommender, dataset, seed)
    learned = learned_rows(recommender, dataset)
    fresh = rows[unseen(rows, recommender, learned, last_time)]
    test = fresh[:0]
    if dataset.has_order and len(fresh):
        test = splits.hold_out(fresh, "time", task, rng, JUDGED_SHARE)[1]
    if test.empty and len(fresh):  # no order, or one date for them all
        test = splits.hold_out(fresh, "new-users", task, rng, JUDGED_SHARE)[1]
    known = dataset.rows_for(task, seed).drop(test.index)
    if len(test):  # a low rating from the test's time would tell the challengers of the future
        known = known[known.index.isin(rows.index) | (known.index < test.index.min())]
    name = splits.default_split(task, dataset, known)
    train, validation = splits.hold_out(known, name, task, rng)
    parts = splits.labelled([train, validation, test], dataset, task, name, seed)
    for part, table in zip(PARTS, parts, strict=True):
        table.assign(position=table.index).to_parquet(out / f"{part}.parquet", index=False)
    scored = splits.targets(test, known, task, recommender.allow_seen)
    facts: dict[str, object] = {"name": name, "seed": seed, "context": dataset.context_columns}
    facts |= {"fraction": splits.HELD_OUT_FRACTION, "allow_seen": recommender.allow_seen}
    counts = {"new_rows": len(fresh), "users_evaluated": scored["user"].nunique()}
    counts |= {"rows": len(rows), "dominated": _few_dominate(fresh["user"], learned)}
    write_json(out / "split.json", facts | counts)


def _few_dominate(users: pd.Series, learned: Histories) -> bool:
    """Say whether a handful of users wrote most of the new rows, as they did not the old ones.

    A test gives such users no more say than the others, so it is blind to most of the change.
    """
    counts = users.value_counts().to_numpy(np.int64)
    usual = min(len(counts), _effective_users(learned.lengths))
    return len(counts) > 0 and _effective_users(counts) < min(FEWEST_JUDGES, usual / 2)


def _effective_users(counts: Array) -> float:
    """Return how many equally active users these counts of rows are worth (Kish's formula)."""
    return float(counts.sum() ** 2 / np.square(counts).sum())
