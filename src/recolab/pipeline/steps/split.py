"""Cut one task's rows into train, validation and test, and settle its models' protocol."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data import backtest, splits
from recolab.data.dataset import Dataset
from recolab.data.durations import spelled
from recolab.data.row_files import count_rows, read_rows, rows_of_users, write_rows
from recolab.data.saved_dataset import SavedDataset
from recolab.errors import InputError
from recolab.evaluation.lists import ListEvaluation
from recolab.evaluation.protocol import Protocol
from recolab.evaluation.requests import NOTABLE_REPEATS, repeat_share
from recolab.files import write_json
from recolab.pipeline.split_facts import described
from recolab.pipeline.split_options import SplitOptions
from recolab.training import hold_outs
from recolab.training.answers import Evaluation, evaluation_of
from recolab.training.decay import with_fallback
from recolab.types import Scenario, SplitName, Task

PARTS = ("train", "validation", "test")
FEWEST_IN_A_WINDOW = 5  # users, for a backtest that nobody asked for
NEEDS: dict[Scenario, str] = {
    "for-you": "It needs users with three or more different items, and times that differ",
    "next-item": "The next-item scenario needs users or sessions with events at different times",
    "cart": "The cart scenario needs baskets with two or more different items",
    "related": "The related scenario needs baskets with two or more different items",
}


@dataclass(frozen=True)
class Parts:
    """The three parts of a split, each indexed by the rows' `position` in time order."""

    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame

    @cached_property
    def known(self) -> pd.DataFrame:
        return pd.concat([self.train, self.validation]).sort_index(kind="stable")

    def evaluation(self, protocol: Protocol) -> Evaluation:
        return evaluation_of(self.test, self.known, protocol)

    def save(self, folder: Path) -> None:
        for part in PARTS:
            table = getattr(self, part)
            write_rows(table.assign(position=table.index), folder / f"{part}.parquet")

    @classmethod
    def load(cls, folder: Path, known_columns: list[str] | None = None) -> "Parts":
        """Read a split. Of the rows before the test, only any `known_columns` are read."""
        train, validation, test = (folder / f"{part}.parquet" for part in PARTS)
        known = read_rows(train, validation, columns=known_columns and [*known_columns, "position"])
        return cls.of(_by_position(known), count_rows(train), _by_position(read_rows(test)))

    @classmethod
    def of(cls, known: pd.DataFrame, n_train: int, test: pd.DataFrame) -> "Parts":
        """`known` has the training rows and then the validation rows, which share its memory."""
        parts = cls(known.iloc[:n_train], known.iloc[n_train:], test)
        if known.index.is_monotonic_increasing:
            vars(parts)["known"] = known
        return parts


def known_rows_of(folder: Path, users: pd.Series) -> pd.DataFrame:
    """Return these users' rows of a split's `known` part."""
    rows = pd.concat(rows_of_users(folder / f"{part}.parquet", users) for part in PARTS[:2])
    return rows.set_index("position").sort_index(kind="stable")


def _by_position(rows: pd.DataFrame) -> pd.DataFrame:
    positions = rows.pop("position").to_numpy()
    is_run = len(positions) and positions[-1] - positions[0] == len(positions) - 1
    if is_run and (positions[1:] > positions[:-1]).all():  # a range takes no memory
        return rows.set_axis(pd.RangeIndex(positions[0], positions[-1] + 1, name="position"))
    return rows.set_axis(pd.Index(positions, name="position", copy=False))


def split(
    out: Path, validated: Path, task: Task, options: SplitOptions, seed: int, fold: tuple[int, int]
) -> None:
    """Write the three parts and split.json. `fold` is (number of folds, this fold) for kfold."""
    dataset = Dataset.load(validated / "dataset")
    given = given_test(validated, dataset, task, options.name)
    name = options.name or _default_split(task, dataset, given, options.scenario, seed)
    _check(name, options, dataset)
    asked, n_copies = options.model_copy(update={"split": name}), 0
    if given:
        known, test, n_copies = _beside(given, dataset, task, seed)
        protocol = asked.protocol(task, dataset, known, seed)
    else:
        dataset = dataset.ordered(seed)
        known, test, protocol = _cut(dataset, task, asked, seed, fold)
    times, n_rows = dataset.interactions.get("time"), len(dataset.interactions)
    dataset = SavedDataset.open(validated / "dataset")  # its rows are no longer needed
    train, validation = (
        hold_outs.cut(known, dataset, protocol, seed) if len(known) else (known,) * 2
    )
    if train.empty:
        raise _refusal("no rows to train on", dataset, protocol, is_short=True)
    left_out = n_rows - len(known) - (0 if given else len(test))
    train, validation, test = splits.labelled([train, validation, test], dataset, task, name, seed)
    if task == "ranking" and "label" in test:  # a low rating is not a target
        left_out += 0 if given else int((test["label"] == 0).sum())
        test = test[test["label"] == 1]
    known = pd.concat([train, validation])
    parts = Parts.of(known, len(train), test)
    train, validation = parts.train, parts.validation
    repeats = repeat_share(validation, train)
    if options.allow_seen is None and name != "new-items":  # nobody has had a new item before
        protocol = replace(protocol, allow_seen=repeats > NOTABLE_REPEATS)
    if options.scenario is None and ((name == "time" and not given) or dataset.is_anonymous):
        protocol = hold_outs.in_suitable_scenario(protocol, dataset, train, validation)

    evaluation, windows = parts.evaluation(protocol), hold_outs.windows(train, validation, protocol)
    if given and len(test) and evaluation.requests.empty and protocol.scenario == "for-you":
        raise InputError(
            f"Every row of the test file repeats an item that its user has in {dataset.name}, and "
            "a seen item is never listed. To score repeats, pass --allow-seen."
        )
    if protocol.scenario != "for-you" and len(test) and evaluation.requests.empty:
        raise InputError(
            f"{NEEDS[protocol.scenario]}, and the test rows of {dataset.name} have none."
        )
    fewest = FEWEST_IN_A_WINDOW if protocol.backtest and not options.name else 1
    if (n_users := len(evaluation.user_ids)) < (1 if given else fewest):
        problem = f"test rows of only {n_users} users" if n_users else "no test rows"
        raise _refusal(f"{problem} to score", dataset, protocol)
    if not windows or len(windows[-1].train) < len(train):
        raise _refusal("no validation rows to score", dataset, protocol)
    if len(windows) < (options.windows or 1):
        problem = f"rows to score in only {len(windows)} of {options.windows} validation windows"
        raise _refusal(problem, dataset, protocol, is_short=True)
    if protocol.backtest:
        protocol = replace(protocol, backtest=replace(protocol.backtest, windows=len(windows)))
    protocol = with_fallback(protocol, dataset, train, validation)

    parts.save(out)
    history = evaluation.history if isinstance(evaluation, ListEvaluation) else None
    if history is not None and history["in_cart"].any():
        carts = history.loc[history["in_cart"], ["request", "user", "item"]]
        carts.to_parquet(out / "carts.parquet", index=False)
    facts = described(dataset, times, protocol, parts.known, test, evaluation, windows, bool(given))
    facts |= {
        "scenario_inferred": options.scenario is None,
        "allow_seen_inferred": options.allow_seen is None,
        "repeat_share": repeats,
        "literature": dataset.is_research and options.name is None,
        "rows_left_out": left_out,
        "rows_also_in_test": n_copies,
    }
    write_json(out / "split.json", facts)


def _default_split(
    task: Task, dataset: Dataset, given: Dataset | None, scenario: Scenario | None, seed: int
) -> SplitName:
    """A log with dates is backtested, unless its literature or its own test file does otherwise."""
    if dataset.has_dates and not dataset.is_research:
        tested = given.interactions.get("time") if given else None
        if tested is None or tested.median() >= dataset.interactions["time"].max():
            return "time"
    name = splits.untimed_split(task, dataset, dataset.rows_for(task, seed))
    return "last-basket" if name == "last" and scenario in ("cart", "related") else name


def _check(name: SplitName, options: SplitOptions, dataset: Dataset) -> None:
    splits.check_split(name, dataset, options.scenario or "for-you")
    if (options.cutoff or options.horizon or options.windows) and not dataset.has_dates:
        raise InputError(
            f"--cutoff, --horizon and --windows need dates, and {dataset.name} has none. Name "
            "their column with --time-col."
        )
    if options.cutoff:
        first, last = dataset.interactions["time"].agg(["min", "max"])
        if not first < pd.Timestamp(options.cutoff) <= last:
            raise InputError(
                f"--cutoff {options.cutoff} is outside {dataset.name}, which runs from {first} to "
                f"{last}. It is the first instant of the test window."
            )


def _cut(
    dataset: Dataset, task: Task, options: SplitOptions, seed: int, fold: tuple[int, int]
) -> tuple[pd.DataFrame, pd.DataFrame, Protocol]:
    """Return the rows that models may know, the test rows, and the protocol that cut them."""
    fraction, rng = options.test_fraction, np.random.default_rng([seed, 1])
    protocol = options.protocol(task, dataset, None, seed)
    if options.name == "time" and dataset.has_dates:
        cutoff = pd.Timestamp(options.cutoff) if options.cutoff else None
        log = (dataset.before(cutoff) if cutoff else dataset).interactions
        windows = backtest.planned(log, fraction, cutoff, options.length, options.windows)
        return *windows.cut(dataset, task, seed), replace(protocol, backtest=windows)
    rows = dataset.rows_for(task, seed)
    if options.name == "kfold":
        return *splits.fold(rows, task, rng, *fold), protocol
    assert options.name
    return *splits.hold_out(rows, options.name, task, rng, fraction), protocol


def _beside(
    given: Dataset, dataset: Dataset, task: Task, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """Return the log's rows that the test file lacks, the file's rows, and how many both had."""
    if task == "click" and given.draws_negatives and not dataset.draws_negatives:
        raise InputError("The click task needs a test file with labels of both kinds.")
    rows, test = dataset.rows_for(task, seed), given.rows_for(task, seed)
    test.index += len(rows)
    # Another rating of the same pair would leak the test rating, whatever its time.
    by_pair = task == "rating" or (task == "click" and dataset.clicks_are_ratings)
    known = rows[~(splits.also_in(rows, test) if by_pair else splits.copies_of(test, rows))]
    if known.empty:
        raise InputError(f"The test file holds every row of {dataset.name}, so none can train.")
    return known, test, len(rows) - len(known)


def _refusal(
    problem: str, dataset: Dataset, protocol: Protocol, is_short: bool = False
) -> InputError:
    """`problem` is what the split leaves, as in "no test rows to score"."""
    task = protocol.task
    if not (windows := protocol.backtest):
        return InputError(
            f"{dataset.name}: the {protocol.split!r} split leaves {problem} for {task}. "
            f"{NEEDS[protocol.scenario]}; try another --split or --task or, if users only repeat "
            "items, --allow-seen."
        )
    first, last = dataset.interactions["time"].agg(["min", "max"])
    other = "random" if first == last else splits.untimed_split(task, dataset, dataset.interactions)
    need = "" if protocol.scenario == "for-you" else f" {NEEDS[protocol.scenario]}."
    return InputError(
        f"{dataset.name} is too {'short' if is_short else 'thin'} for a backtest of {task}. It "
        f"runs from {first} to {last}, and windows of {spelled(windows.horizon)} with the test "
        f"from {windows.cutoff} leave {problem}.{need} Use --split {other}, which lets training "
        "see other users' futures, or set other windows with --cutoff and --horizon."
    )


def given_test(
    validated: Path, dataset: Dataset, task: Task, name: SplitName | None
) -> Dataset | None:
    """Return the user's test file or, if no split was chosen, the publisher's test ratings."""
    if (given := validated / "dataset" / "test").exists():
        return Dataset.load(given)
    if dataset.rating_test is not None and task == "rating" and name is None:
        return Dataset(dataset.rating_test)
    return None
