"""Subtracting returns from purchases, and undoing the returns that came after a given time.

A table of trades has user, item, time and weight. It holds the returns, with negative weights, and
the purchases of the same pairs as they were made, in the log's order.
"""

import numpy as np
import pandas as pd

from recolab.types import Array, Bools, Floats, Ints

PAIR = ["user", "item"]
EVENT = [*PAIR, "time"]


def after_returns(pairs: Ints, quantities: Floats, times: Array) -> Floats:
    """Return what is left of each purchase. A return has a negative quantity, and is left as 0.

    A return cancels the latest purchases of its user and item that are not later than it.
    """
    left = np.maximum(quantities, 0)
    rows = np.flatnonzero(pd.Index(pairs).isin(pairs[quantities < 0]))
    rows = rows[np.lexsort((quantities[rows] < 0, times[rows], pairs[rows]))]
    # Purchases pile up and returns take from the top, so what is left of a purchase is how far
    # the pile stays, from then on, above the height that it had before.
    height = pd.Series(quantities[rows]).groupby(pairs[rows]).cumsum()
    lowest = height[::-1].groupby(pairs[rows][::-1]).cummin()[::-1]
    left[rows] = np.clip((lowest - height + quantities[rows]).round(9), 0, left[rows])
    return left


def are_purchases(rows: pd.DataFrame, target_events: list[str]) -> Bools:
    """Mark the rows that a return can cancel: the target events that are not labelled 0."""
    bought = np.ones(len(rows), bool)
    if "label" in rows:
        bought &= rows["label"].fillna(1).to_numpy() == 1
    if "event" in rows:
        bought &= rows["event"].isin(target_events).to_numpy()
    return bought


def replayed(rows: pd.DataFrame, trades: pd.DataFrame, target_events: list[str]) -> pd.DataFrame:
    """Return the rows with the weights that these trades, and no others, leave their purchases."""
    pairs = np.asarray(trades.groupby(PAIR, sort=False).ngroup(), np.int64)
    left = after_returns(pairs, trades["weight"].to_numpy(), trades["time"].to_numpy())
    purchases = trades.assign(weight=left)[trades["weight"] > 0]
    near = rows.filter([*EVENT, "label", "event"]).reset_index(drop=True)
    for column in EVENT:  # this leaves few rows to join
        near = near[near[column].isin(purchases[column].unique())]
    near = near.loc[are_purchases(near, target_events), EVENT]
    found = _numbered(near).reset_index(names="row").merge(_numbered(purchases))
    weights = rows["weight"].to_numpy(copy=True)
    weights[found["row"]] = found["weight"]
    return rows.assign(weight=weights)


def _numbered(rows: pd.DataFrame) -> pd.DataFrame:
    """Number the lines that have the same user, item and time, so that each can be told apart."""
    return rows.assign(line=rows.groupby(EVENT, sort=False).cumcount())
