"""Cut validation rows as the test rows are cut. They choose every epoch and setting."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recolab.data import splits
from recolab.data.dataset import Dataset
from recolab.evaluation.lists import ListEvaluation
from recolab.evaluation.protocol import Protocol
from recolab.evaluation.requests import has_returning_users
from recolab.models.config import MOST_VALIDATION_USERS
from recolab.training.answers import Evaluation, discovery_of, evaluation_of
from recolab.types import Scenario

FOR_NEW_USERS: tuple[Scenario, ...] = ("next-item", "cart")


@dataclass(frozen=True)
class HoldOut:
    """The rows to train on, the validation rows that follow them, and their evaluation."""

    train: pd.DataFrame
    validation: pd.DataFrame
    evaluation: Evaluation
    discovery: ListEvaluation | None = None


def cut(
    rows: pd.DataFrame, dataset: Dataset, protocol: Protocol, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training rows and the validation rows. In a backtest, that is the last window."""
    if protocol.backtest:
        return protocol.backtest.last_window(rows)
    split = protocol.split or splits.untimed_split(protocol.task, dataset, rows)
    rng = np.random.default_rng(seed)
    return splits.hold_out(rows, split, protocol.task, rng, protocol.fraction)


def labelled_cut(
    rows: pd.DataFrame, dataset: Dataset, protocol: Protocol, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    train, validation = parts = cut(rows, dataset, protocol, seed)
    if len(train):
        train, validation = splits.labelled([*parts], dataset, protocol.task, protocol.split, seed)
    return train, validation


def in_suitable_scenario(
    protocol: Protocol, dataset: Dataset, train: pd.DataFrame, validation: pd.DataFrame
) -> Protocol:
    """Where most events come from new users, take the first scenario that can serve them."""
    if has_returning_users(validation, train):
        return protocol
    for scenario in FOR_NEW_USERS:
        own = replace(protocol, scenario=scenario)
        is_possible = not splits.scenario_problem(scenario, protocol.split, dataset)
        if is_possible and len(evaluation_of(validation, train, own, 1).requests):
            return own
    return protocol


def windows(
    train: pd.DataFrame, validation: pd.DataFrame, protocol: Protocol, discovers: bool = False
) -> list[HoldOut]:
    """Return the hold-outs that have rows to score, oldest first. Only a backtest has several.

    Each scores the same users for every model, and few enough to score after every epoch. With
    `discovers`, it also scores lists of new items alone.
    """
    found, backtest = list[HoldOut](), protocol.backtest
    for number in range(backtest.windows if backtest else 1):
        if backtest and number:
            train, validation = backtest.last_window(train)
        if train.empty:
            break
        if held := of_rows(train, validation, protocol, discovers):
            found.insert(0, held)
    return found


def of_rows(
    train: pd.DataFrame, validation: pd.DataFrame, protocol: Protocol, discovers: bool = False
) -> HoldOut | None:
    """Return the hold-out of these validation rows, or None if none of them is scored."""
    given = validation, train, protocol, MOST_VALIDATION_USERS
    if not len((evaluation := evaluation_of(*given)).requests):
        return None
    return HoldOut(train, validation, evaluation, discovery_of(*given) if discovers else None)
