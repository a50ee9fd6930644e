"""Decides which events are positives: those that a model learns from and a list should hold.

A rule is a condition such as "rating>=3" or "event=buy". With no rule, every event is a positive.
"""

import numpy as np
import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.options import EVERY_RATING, DataOptions
from recolab.data.parsing.columns import plain, role_of
from recolab.data.parsing.conditions import WRITTEN, Condition
from recolab.data.selection import repeated_pairs, selected
from recolab.errors import InputError
from recolab.types import Bools, Task

# People mostly rate what they like, so a larger share of low values suggests a column of counts.
MOST_BELOW_THE_MIDDLE = 0.85


def middle(dataset: Dataset, task: Task, train: pd.DataFrame) -> float:
    """Return the middle of the rating scale, which is stated or comes from the training rows.

    The click task needs ratings on both sides, so it uses their observed range. Otherwise a
    scale is assumed to start at 1 or below, so that a log of 4 and 5 stars has no low rating.
    """
    if dataset.rating_range:
        return float(np.mean(dataset.rating_range))
    lowest, highest = train["rating"].min(), train["rating"].max()
    if task != "click":
        lowest = min(lowest, 1 if highest > 1 else 0)
    return float(lowest + highest) / 2


def rule_for(dataset: Dataset, task: Task, train: pd.DataFrame) -> str | None:
    """Return the rule that was given, or else the one that the training rows' ratings imply."""
    if dataset.positive not in (None, EVERY_RATING):
        return dataset.positive
    if "rating" not in train or train["rating"].isna().all():
        return None
    if "label" in dataset.columns and task == "click":
        return None
    if task != "click" and dataset.positive == EVERY_RATING:
        return None
    bar = middle(dataset, task, train)
    if task == "rating" and _look_like_counts(train, bar, dataset):
        return None  # only the fallback would use the rule, and it should count every row
    value = np.format_float_positional(bar, trim="-")
    return f"rating{'>' if task == 'click' else '>='}{value}"


def _look_like_counts(train: pd.DataFrame, bar: float, dataset: Dataset) -> bool:
    return not dataset.rating_range and (train["rating"] < bar).mean() > MOST_BELOW_THE_MIDDLE


def column_of(rule: str | None, table: pd.DataFrame) -> str | None:
    """Return the column of a table that a rule is about, if it has one."""
    if rule is None or not (match := WRITTEN.fullmatch(rule)):
        return None
    named = [column for column in table.columns if plain(column) == plain(match[1])]
    alike = [column for column in table.columns if role_of(column) == match[1]]
    return next(iter(named + alike), None)


def is_positive(rule: str | None, table: pd.DataFrame) -> Bools:
    """Mark the rows that meet the rule. A row with no value in its column is a positive."""
    if rule is None or (column := column_of(rule, table)) is None:
        return np.ones(len(table), bool)
    cells = pd.DataFrame({"value": table[column]})
    text = WRITTEN.sub(r"value\2\3", rule, count=1)
    condition = Condition.parse(text, "--positive", ["value"], "The events")
    holds = condition.holds(cells, DataOptions(), "The events") | cells["value"].isna()
    return holds.to_numpy(bool)


def with_labels(parts: list[pd.DataFrame], dataset: Dataset, task: Task) -> list[pd.DataFrame]:
    """Label the rated rows of each part, using the rating scale of the first (training) part."""
    if task == "rating":
        return parts
    labelled: list[pd.DataFrame] = []
    for rows in parts:
        # Only a given test file can have ratings where the training rows have none.
        rule = rule_for(dataset, task, parts[0] if "rating" in parts[0] else rows)
        # In ranking, rows labelled 0 were dropped, but the rest may still have low ratings.
        is_open = "label" not in rows or (task == "ranking" and dataset.positive is None)
        if rule and "rating" in rows and is_open:
            rows = rows.assign(label=is_positive(rule, rows).astype(np.int8))
            if not labelled:
                _check_share(rows, rule, dataset, task)
        labelled.append(rows)
    return labelled


def _check_share(train: pd.DataFrame, rule: str, dataset: Dataset, task: Task) -> None:
    low = 1 - train["label"].mean()
    if low == 1:
        raise InputError(
            f"{dataset.name}: no training row has {rule}, so there is no positive to learn from. "
            "Define a positive with --positive."
        )
    if task == "ranking" and _look_like_counts(train, middle(dataset, task, train), dataset):
        raise InputError(
            f"{dataset.name}: only {1 - low:.0%} of the rows have {rule}, the middle of the scale, "
            "so these ratings may be counts. If they are, name their column with --weight-col. If "
            "not, pass --rating-range, or say what a positive is, as in --positive all."
        )


def liked(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the positives of rows in time order, less those that a later low rating cancels."""
    if "label" not in rows or rows["label"].all():
        return rows
    kept, repeated = (rows["label"] == 1).to_numpy(bool, copy=True), repeated_pairs(rows)
    pairs = rows[["user", "item", "label"]][repeated].groupby(["user", "item"], sort=False)
    kept[repeated] &= (pairs["label"].transform("last") == 1).to_numpy(bool)
    return selected(rows, kept)
