"""Find and hold out the rows that a champion has not seen. Only those can test it fairly."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data import positives, splits
from recolab.data.dataset import Dataset
from recolab.data.histories import Histories
from recolab.errors import InputError
from recolab.evaluation.protocol import Protocol
from recolab.files import write_json
from recolab.models.scaling import uses_ratings
from recolab.pipeline.split_options import SplitOptions
from recolab.pipeline.steps.download import Source
from recolab.pipeline.steps.split import Parts
from recolab.production.refit import full_dataset
from recolab.ranking.trained import TrainedModel
from recolab.training import hold_outs
from recolab.training.decay import with_fallback
from recolab.types import Array, Bools, Floats, Ints

TEST_SHARE = 0.5  # of the unseen rows
FEWEST_TEST_USERS = 10  # with fewer, one user's luck could pass for a clear difference


def task_rows(champion: TrainedModel, dataset: Dataset, seed: int) -> pd.DataFrame:
    """Return the rows that a model like the champion would learn from, with their labels."""
    task = champion.task
    (rows,) = positives.with_labels([dataset.rows_for(task, seed)], dataset, task)
    return positives.liked(rows) if task == "ranking" and not uses_ratings(champion.model) else rows


def pair_codes(users: Ints, items: Ints, data: Histories) -> Ints:
    """Return each pair's code, or -1 if its user or item is unknown."""
    known = (users >= 0) & (users < data.n_users) & (items >= 0) & (items < data.n_items)
    return np.where(known, users.astype(np.int64) * data.n_items + items, -1)


class LearnedPairs:
    """The distinct user-item pairs that a model was trained on, without its sampled negatives.

    A pair's place is its index in `counts`, its number of training rows, and in `values`, its
    latest rating or label. Any other pair has the place -1.
    """

    def __init__(self, model: TrainedModel, dataset: Dataset) -> None:
        rows = model.model.data
        if model.task == "click" and dataset.draws_negatives:
            rows = rows.where(rows.ratings > 0)
        self.model, self.rows, self.values = model, rows, rows.distinct.ratings
        self._index = pd.Index(pair_codes(rows.distinct.users, rows.distinct.items, rows))
        self.counts = self.count(self.places(rows.users, rows.items))

    def places(self, users: Ints, items: Ints) -> Ints:
        """Return the places of pairs that are given in the model's own numbering."""
        return self._index.get_indexer(pd.Index(pair_codes(users, items, self.rows)))

    def places_of(self, rows: pd.DataFrame) -> Ints:
        return self.places(*self.model.numbered(rows))

    def count(self, places: Ints) -> Ints:
        """Count the rows of each pair, given each row's place."""
        return np.bincount(places + 1, minlength=len(self._index) + 1)[1:]

    def latest(self, places: Ints, values: Floats) -> Floats:
        """Return the value in each pair's last row, or NaN for a pair that has no row."""
        last = np.full(len(self._index) + 1, -1)
        np.maximum.at(last, places, np.arange(len(places)))
        found: Floats = np.append(values, np.float32(np.nan))[last[:-1]]
        return found

    def classify(self, rows: pd.DataFrame, last_time: datetime | None) -> tuple[Bools, Bools]:
        """Mark the rows that the model has not seen, and those that are copies of old events.

        A row is unseen if its pair has more rows than in training, or if it is later than
        `last_time`. In the rating task, being later is not enough: the pair's old rating would
        give the new one away.

        A copy is an old event that is logged again, say under another order number. Reading has
        already dropped the exact copies. Without times, a copy looks like any other repeat.
        """
        places = self.places_of(rows)
        n_earlier = pd.Series(places).groupby(places, sort=False).cumcount().to_numpy()
        extra = n_earlier >= np.append(self.counts, 0)[places]
        if last_time is None:
            return extra, np.zeros(len(rows), bool)
        again = rows.duplicated(["user", "item", "time"]) & (rows["time"] <= last_time)
        copies = extra & again.to_numpy()
        later = (rows["time"] > last_time).to_numpy() & (self.model.task != "rating")
        return (extra & ~copies) | later, copies


def split_unseen(
    out: Path,
    validated: Path,
    champion: Source,
    last_time: datetime | None,
    options: SplitOptions,
    seed: int,
) -> None:
    """Hold out half of the unseen rows as the test. Challengers learn from all the other rows."""
    recommender = TrainedModel.load(champion.path)
    task, rng = recommender.task, np.random.default_rng(seed)
    dataset = full_dataset(validated, task)
    rows, pairs = task_rows(recommender, dataset, seed), LearnedPairs(recommender, dataset)
    fresh = rows[pairs.classify(rows, last_time)[0]]
    test = fresh[:0]
    if dataset.has_order and len(fresh):
        test = splits.hold_out(fresh, "time", task, rng, TEST_SHARE)[1]
    if test.empty and len(fresh):  # the rows have no order, or all share one date
        test = splits.hold_out(fresh, "new-users", task, rng, TEST_SHARE)[1]
    known = dataset.rows_for(task, seed).drop(test.index)
    if len(test):  # a low rating from the test's time would leak the future to the challengers
        known = known[known.index.isin(rows.index) | (known.index < test.index.min())]
    name = options.name or splits.untimed_split(task, dataset, known)
    protocol = options.model_copy(update={"split": name}).protocol(task, dataset, known, seed)
    train, validation = hold_outs.cut(known, dataset, protocol, seed)
    if train.empty:
        raise InputError(f"{dataset.name} is now too short for the champion's {name!r} split.")
    parts = Parts(*splits.labelled([train, validation, test], dataset, task, name, seed))
    parts.save(out)
    facts = with_fallback(protocol, dataset, parts.train, parts.validation).facts
    is_testable = bool(hold_outs.windows(parts.train, parts.validation, protocol))
    n_users = len(parts.evaluation(of_the_test(protocol)).user_ids) if is_testable else 0
    counts = {"new_rows": len(fresh), "users_evaluated": n_users}
    counts |= {"rows": len(rows), "dominated": _few_dominate(fresh["user"], pairs.rows)}
    write_json(out / "split.json", facts | counts)


def of_the_test(protocol: Protocol) -> Protocol:
    """The unseen rows are the latest, whichever split cuts the validation rows."""
    return replace(protocol, split="time")


def _few_dominate(users: pd.Series, learned: Histories) -> bool:
    """Say whether a handful of users wrote most of the new rows, unlike the old rows.

    The test weighs every user equally, so it would miss most of such a change.
    """
    counts = users.value_counts().to_numpy(np.int64)
    usual = min(len(counts), _effective_users(learned.lengths))
    return len(counts) > 0 and _effective_users(counts) < min(FEWEST_TEST_USERS, usual / 2)


def _effective_users(counts: Array) -> float:
    """Return how many equally active users these counts of rows are worth (Kish's formula)."""
    return float(counts.sum() ** 2 / np.square(counts).sum())
