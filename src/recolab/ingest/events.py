"""Relations between a log's rows: the lines of one order, and exact copies."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data.parsing.columns import plain, some_of
from recolab.data.parsing.table import Table
from recolab.data.selection import ODD, shared
from recolab.types import Bools, Ints

OF_ONE_LINE = ("item", "rating", "weight", "label", "title", "event", "value")
ROW_NUMBERS = ("column1", "unnamed0", "index")  # the headers of a saved DataFrame's index


def with_whole_orders(table: Table, roles: dict[str, str]) -> Table:
    """Copy to every line of an order the columns that are filled on its first line only.

    An order is a run of lines with one basket or, if there are no baskets, one user and time.
    """
    keys = [roles.get(role) for role in (["basket"] if "basket" in roles else ["user", "time"])]
    own = [roles.get(role) for role in OF_ONE_LINE]
    cells = table.cells
    partial = [c for c in table.columns if c not in (*keys, *own) and cells[c].hasnans]
    if None in keys or not partial:
        return table
    continues = np.ones(len(cells), bool)
    for key in keys:
        continues &= (cells[key] == cells[key].shift()).to_numpy(bool, na_value=False)
    opens = ~continues & np.roll(continues, -1)
    firsts = np.flatnonzero(~continues)[np.cumsum(~continues) - 1]
    filled = {
        column: cells[column].take(firsts).set_axis(cells.index)
        for column in partial
        if cells[column][opens].count() > 1 and not cells[column][continues].count()
    }
    if not filled:
        return table
    note = f"These describe a whole order from its first line: {some_of(map(repr, filled))}."
    return replace(table, cells=cells.assign(**filled), notes=(*table.notes, note))


def exact_copies(cells: pd.DataFrame, pairs: Ints, times: pd.Series) -> Bools:
    """Find the rows with a time that equal an earlier row in every column."""
    event_keys = pairs.view(np.uint64) * ODD
    event_keys += times.to_numpy().view(np.uint64)
    copies = shared(event_keys) & times.notna().to_numpy()
    if copies.any():  # only the rows that share a user, item and time need to be compared whole
        columns = [column for column in cells.columns if plain(column) not in ROW_NUMBERS]
        copies[copies.copy()] = cells.loc[copies, columns].astype("str").duplicated()
    return copies
