"""Cut one task's rows into train, validation and test, once, for all its models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recolab.data import positives, splits
from recolab.data.dataset import Dataset
from recolab.data.ids import id_keys
from recolab.data.options import EVERY_RATING
from recolab.errors import InputError
from recolab.files import write_json
from recolab.types import SplitName, Task

PARTS = ("train", "validation", "test")


@dataclass(frozen=True)
class Parts:
    """The three parts of a split, each indexed by the rows' `position` in time order."""

    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame

    @property
    def known(self) -> pd.DataFrame:
        return pd.concat([self.train, self.validation]).sort_index(kind="stable")

    def targets(self, task: Task, allow_seen: bool) -> pd.DataFrame:
        """Return the test rows that are scored."""
        rows = splits.targets(self.test, self.validation, task, allow_seen)
        return splits.targets(rows, self.train, task, allow_seen)

    @classmethod
    def load(cls, folder: Path) -> "Parts":
        return cls(*(pd.read_parquet(folder / f"{p}.parquet").set_index("position") for p in PARTS))


def split(
    out: Path,
    validated: Path,
    task: Task,
    name: SplitName | None,
    fraction: float,
    allow_seen: bool,
    seed: int,
    fold: tuple[int, int],
) -> None:
    """Write the three parts and split.json. `fold` is (number of folds, this fold) for kfold."""
    dataset = Dataset.load(validated / "dataset")
    rows, given = dataset.rows_for(task, seed), given_test(validated, dataset, task, name)
    name = name or splits.default_split(task, dataset, rows)
    splits.check_split(name, dataset)
    if given:
        if task == "click" and given.draws_negatives and not dataset.draws_negatives:
            raise InputError("The click task needs a test file with labels of both kinds.")
        test = given.rows_for(task, seed)
        test.index += len(rows)
        # Another rating of the same pair would leak the test rating, whatever its time.
        by_pair = task == "rating" or (task == "click" and dataset.clicks_are_ratings)
        known = rows[~(splits.also_in(rows, test) if by_pair else splits.copies_of(test, rows))]
        if known.empty:
            raise InputError(f"The test file holds every row of {dataset.name}, so none can train.")
    elif name == "kfold":
        known, test = splits.fold(rows, task, np.random.default_rng([seed, 1]), *fold)
    else:
        known, test = splits.hold_out(rows, name, task, np.random.default_rng([seed, 1]), fraction)
    train, validation = splits.hold_out(known, name, task, np.random.default_rng(seed), fraction)
    left_out = len(dataset.interactions) - len(known) - (0 if given else len(test))
    train, validation, test = splits.labelled([train, validation, test], dataset, task, name, seed)
    learned, n_test_rows = known, len(test)
    if task == "ranking":  # where a low rating is neither learned from nor a target
        learned = positives.liked(pd.concat([train, validation]).sort_index())
        test = test[test["label"] == 1] if "label" in test else test
    scored = splits.targets(test, known, task, allow_seen)
    if given and len(test) and scored.empty:
        raise InputError(
            f"Every row of the test file repeats an item that its user has in {dataset.name}, and "
            "a seen item is never listed. To score repeats, pass --allow-seen."
        )
    for part, targets in (
        ("test", scored),
        ("validation", splits.targets(validation, train, task, allow_seen)),
    ):
        if targets.empty:
            raise InputError(
                f"{dataset.name}: the {name!r} split leaves no {part} rows to score for {task}. "
                "It needs users with three or more different items, and times that differ; "
                "try another --split or --task or, if users only repeat items, --allow-seen."
            )
    if train.empty:
        raise InputError(f"{dataset.name}: the {name!r} split leaves no rows to train on.")
    parts = dict(zip(PARTS, (train, validation, test), strict=True))
    for part, table in parts.items():
        table.assign(position=table.index).to_parquet(out / f"{part}.parquet", index=False)
    facts: dict[str, Any] = {
        "name": name,
        "fraction": fraction,
        "seed": seed,
        "given_test": bool(given),
        "allow_seen": allow_seen,
        "parts_baskets": name == "last" and splits.has_baskets(dataset),
        "rows": {part: len(table) for part, table in parts.items()},
        "rows_left_out": left_out + (0 if given else n_test_rows - len(test)),
        "rows_also_in_test": len(rows) - len(known) if given else 0,
        "low_ratings": len(known) - len(learned),
        "context": dataset.context_columns,
        "users_evaluated": scored["user"].nunique(),
        "users_not_evaluated": pd.concat([known["user"], test["user"]]).nunique()
        - scored["user"].nunique(),
        "repeat_targets": 0 if task == "click" else int(splits.also_in(test, known).sum()),
        "new_item_targets": int((~scored["item"].isin(learned["item"])).sum()),
        "unlisted_targets": int((~_in_catalogue(scored["item"], learned, dataset)).sum()),
        "new_user_targets": int((~scored["user"].isin(learned["user"])).sum()),
    }
    if task == "click":
        facts["clicks"] = {part: int(table["label"].sum()) for part, table in parts.items()}
        facts["negatives"] = dataset.negatives if dataset.draws_negatives else 0
    if task != "rating":
        is_implied = dataset.positive in (None, EVERY_RATING)
        by_rating = is_implied and positives.rule_for(dataset, task, train)
        facts["threshold"] = positives.middle(dataset, task, train) if by_rating else None
    write_json(out / "split.json", facts)


def _in_catalogue(items: pd.Series, known: pd.DataFrame, dataset: Dataset) -> pd.Series:
    if dataset.item_features is None:
        return items.isin(known["item"])
    described = id_keys(dataset.item_features.index.to_series())
    return items.isin(known["item"]) | id_keys(items).isin(described)


def given_test(
    validated: Path, dataset: Dataset, task: Task, name: SplitName | None
) -> Dataset | None:
    """Return the user's test file or, if no split was chosen, the publisher's test ratings."""
    if (given := validated / "dataset" / "test").exists():
        return Dataset.load(given)
    if dataset.rating_test is not None and task == "rating" and name is None:
        return Dataset(dataset.rating_test)
    return None
