"""Turning a `Dataset` back into a log, for a run that reads its data from a file."""

from typing import Any

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.parsing.columns import NO_COLUMN
from recolab.data.returns import PAIR, are_purchases, replayed


def as_log(dataset: Dataset) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return rows, and the options that read their events, values, sessions and returns again."""
    rows, targets = dataset.interactions.copy(deep=False), dataset.target_events
    options: dict[str, Any] = {
        f"{r}_col": r if r in rows else NO_COLUMN for r in ("event", "value")
    }
    options |= {f"min_{role}_rows": count for role, count in dataset.min_rows.items()}
    if "event" in rows:
        options |= {"event_weights": dataset.event_weights, "target_events": targets}
    if (trades := dataset.trades) is not None:
        rows = replayed(rows, trades[trades["weight"] > 0], targets)
        bought = rows[are_purchases(rows, targets) & rows["user"].isin(trades["user"].unique())]
        others = bought.drop(columns=["time", "weight"]).drop_duplicates(PAIR)
        rows = pd.concat([rows, trades[trades["weight"] < 0].merge(others)], ignore_index=True)
        options["max_set_aside"] = 1  # the returns are the only rows that are set aside
    if dataset.has_sessions:  # only its header says that a basket is a session
        options["basket_col"] = "session of the log" if "session" in rows else "session"
        rows = rows.rename(columns={"basket": options["basket_col"]})
    if dataset.is_anonymous:
        options["user_col"] = options.setdefault("basket_col", "basket")
        rows = rows.drop(columns="user")
    return rows, options
