"""The counts in split.json, from which the report says what was tested and what was left out."""

from typing import Any

import numpy as np
import pandas as pd

from recolab.data import positives, splits
from recolab.data.backtest import Backtest, end_of
from recolab.data.dataset import Dataset
from recolab.data.durations import UNITS, unit_of
from recolab.data.ids import id_keys
from recolab.data.options import EVERY_RATING
from recolab.data.present import real_end
from recolab.evaluation.protocol import Protocol
from recolab.training.answers import Evaluation
from recolab.training.hold_outs import HoldOut

MOST_BARS = 60  # in the timeline


def described(
    dataset: Dataset,
    times: pd.Series | None,
    protocol: Protocol,
    known: pd.DataFrame,
    test: pd.DataFrame,
    evaluation: Evaluation,
    windows: list[HoldOut],
    is_given: bool,
) -> dict[str, Any]:
    """`times` are those of the whole log, if it has any."""
    task, train = protocol.task, windows[-1].train
    parts = {"train": train, "validation": windows[-1].validation, "test": test}
    learned = known.filter(["user", "item", "label"])
    learned = positives.liked(learned) if task == "ranking" else learned
    wanted = test[splits.are_targets(test)] if task == "ranking" else test
    scored = wanted if protocol.scenario == "related" else evaluation.rows
    new_items = scored["item"][~scored["item"].isin(learned["item"].unique())]
    n_users = pd.concat([pd.Series(known["user"].unique()), test["user"]]).nunique()
    facts: dict[str, Any] = protocol.facts | {
        "given_test": is_given,
        "dated": dataset.has_dates,
        "anonymous": dataset.is_anonymous,
        "target_events": dataset.target_events,
        "parts_baskets": protocol.split == "last" and splits.has_baskets(dataset),
        "rows": {part: len(table) for part, table in parts.items()},
        "low_ratings": len(known) - len(learned),
        "requests": len(evaluation.requests),
        "users_evaluated": len(evaluation.user_ids),
        "users_not_evaluated": n_users - scored["user"].nunique(),
        "repeat_targets": int(splits.also_in(wanted, splits.seen(known)).sum() * (task != "click")),
        "new_item_targets": len(new_items),
        "unlisted_targets": int((~_in_table(new_items, dataset)).sum()),
        "new_user_targets": int((~scored["user"].isin(learned["user"].unique())).sum()),
    }
    if task == "click":
        facts["clicks"] = {part: int(table["label"].sum()) for part, table in parts.items()}
        facts["negatives"] = dataset.negatives if dataset.draws_negatives else 0
    if task != "rating":
        is_implied = dataset.positive in (None, EVERY_RATING)
        by_rating = is_implied and positives.rule_for(dataset, task, train)
        facts["threshold"] = positives.middle(dataset, task, train) if by_rating else None
    if backtest := protocol.backtest:
        assert times is not None
        facts["backtest"] |= _history(backtest, times, windows, test, is_given)
    return facts


def _history(
    backtest: Backtest, times: pd.Series, windows: list[HoldOut], test: pd.DataFrame, is_given: bool
) -> dict[str, Any]:
    """Describe the windows, and the rows before and after them."""
    horizon, timeline, n_later, old_share = backtest.horizon, [], 0, 0.0
    shown = times[times <= max(backtest.end, pd.Timestamp(real_end(times.to_numpy())))]
    for held in windows:
        start = backtest.last_start(held.validation["time"])
        timeline.append(_window("validation", held.validation, start, start + horizon))
    if not is_given:
        end = min(backtest.end, end_of(times, UNITS[unit_of(horizon)]))  # the log may end first
        timeline.append(_window("test", test, backtest.cutoff, end))
        n_later = int((times >= backtest.end).sum())
        old_share = float((test["time"] < backtest.cutoff - horizon).mean())
    elif "time" in test:
        timeline.append(_window("test", test, test["time"].min(), test["time"].max()))
        shown = pd.concat([shown, test["time"]])
    return {
        "timeline": timeline,
        "volume": _volume(shown, backtest),
        "later_rows": n_later,
        "old_test_share": old_share,  # of baskets that were open long before
    }


def _in_table(items: pd.Series, dataset: Dataset) -> pd.Series:
    if dataset.item_features is None:
        return pd.Series(False, items.index)
    return id_keys(items).isin(id_keys(dataset.item_features.index.to_series()))


def _window(
    part: str, rows: pd.DataFrame, start: pd.Timestamp, end: pd.Timestamp
) -> dict[str, Any]:
    ends = {"start": start.isoformat(), "end": end.isoformat()}
    return {"part": part, **ends, "rows": len(rows), "users": rows["user"].nunique()}


def _volume(times: pd.Series, backtest: Backtest) -> dict[str, Any]:
    """Count the rows in even periods, whose edges include the cutoff."""
    first, last = times.agg(["min", "max"])
    horizons = max((last - first) / backtest.horizon, 1)
    parts = [n for n in (7, 4, 2, 1) if horizons * n <= MOST_BARS]
    is_daily = not backtest.horizon % pd.Timedelta(days=1)  # a bar must then hold whole days
    parts = [n for n in parts if not is_daily or backtest.horizon.days % n == 0]
    width = backtest.horizon / parts[0] if parts else backtest.horizon * -(-horizons // MOST_BARS)
    bars = ((times - backtest.cutoff) // width).to_numpy(np.int64)
    edges = (backtest.cutoff + n * width for n in range(bars.min(), bars.max() + 2))
    return {
        "edges": [e.isoformat() for e in edges],
        "rows": np.bincount(bars - bars.min()).tolist(),
    }
