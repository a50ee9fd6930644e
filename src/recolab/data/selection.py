"""Selecting rows of a long log, with as few copies and as little hashing as possible."""

import numpy as np
import pandas as pd

from recolab.types import Array, Bools

ODD = np.uint64(0x9E3779B97F4A7C15)  # a product with it mixes every bit into the highest ones
CACHED_ROWS = 2**16  # the arrays of so many rows stay in the processor's cache
SLOTS_FOR_A_ROW, MOST_SLOT_BITS = 16, 26


def selected(rows: pd.DataFrame, kept: Bools | pd.Series) -> pd.DataFrame:
    """Return `rows[kept]`. If those rows follow one another, they share the log's memory."""
    marks = np.asarray(kept, bool)
    count = np.count_nonzero(marks)
    first = int(marks.argmax()) if count else 0
    run = slice(first, first + count)
    return rows.iloc[run] if marks[run].all() else rows[marks]


def parted(rows: pd.DataFrame, held: Bools | pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows that are not `held`, and those that are."""
    return selected(rows, ~held), selected(rows, held)


def shared(keys: Array) -> Bools:
    """Mark the keys that occur more than once. On millions of rows, sorting beats hashing."""
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return np.zeros(len(keys), bool)
    return np.asarray(pd.Index(keys, copy=False).isin(repeated))


def repeated_pairs(rows: pd.DataFrame) -> Bools:
    """Mark the rows whose user and item are also those of another row, and very few others."""
    ids = (rows[side] for side in ("user", "item"))
    users, items = (c.to_numpy() if c.dtype == "int64" else pd.factorize(c)[0] for c in ids)
    return shared(_mixed(users, items))


def duplicated_pairs(rows: pd.DataFrame, keep_last: bool = False) -> Bools:
    """Mark every row of each user and item but the first, or but the last."""
    marks = repeated_pairs(rows)
    pairs = rows[["user", "item"]][marks]
    marks[marks.copy()] = pairs.duplicated(keep="last" if keep_last else "first")
    return marks


def near_pairs(others: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the users and items of `others`, less most of the pairs that `rows` does not have."""
    others, rows = others[["user", "item"]], rows[["user", "item"]]
    if not all(kind == "int64" for kind in (*others.dtypes, *rows.dtypes)):
        return others
    bits = min((SLOTS_FOR_A_ROW * len(rows) + 1).bit_length(), MOST_SLOT_BITS)

    def slots(users: Array, items: Array) -> Array:
        return (_mixed(users, items) * ODD >> np.uint64(64 - bits)).view(np.int64)

    taken = np.zeros(2**bits, bool)
    taken[slots(rows["user"].to_numpy(), rows["item"].to_numpy())] = True
    users, items = others["user"].to_numpy(), others["item"].to_numpy()
    near = np.empty(len(others), bool)
    for start in range(0, len(others), CACHED_ROWS):
        block = slice(start, start + CACHED_ROWS)
        near[block] = taken.take(slots(users[block], items[block]))
    return others[near]


def _mixed(users: Array, items: Array) -> Array:
    keys = users.view(np.uint64) * ODD
    keys += items.view(np.uint64)
    return keys
