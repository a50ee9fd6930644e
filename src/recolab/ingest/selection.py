"""The rows that the user chose to leave out. Each filter says what it took."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recolab.data.ids import id_key, id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import some_of
from recolab.data.parsing.conditions import Condition
from recolab.data.parsing.table import Table
from recolab.data.parsing.values import plain_cells
from recolab.errors import InputError
from recolab.types import Bools


@dataclass
class Selection:
    rows: pd.DataFrame
    source: str
    notes: list[str] = field(default_factory=list)

    def keep(self, kept: pd.Series | Bools, option: str) -> None:
        if not kept.any():
            raise InputError(f"{self.source}: {option} leaves no rows. Loosen it, or remove it.")
        self.notes.append(f"Rows left out by {option}: {np.count_nonzero(~kept):,}.")
        self.rows = self.rows[kept]


def filtered(table: Table, roles: dict[str, str], options: DataOptions) -> Selection:
    selection, item_column = Selection(table.cells, table.name), roles["item"]
    for text in options.where:
        condition = Condition.parse(text, "--where", table)
        holds, doubts = condition.holds(selection.rows, options, table.name), condition.doubts
        if condition.column == roles["user"]:  # notes reach the report, which names no user
            selection.keep(holds, f"--where on {condition.column!r}")
            if count := len(doubts(table, options)):
                selection.notes.append(f"Users that it names but that are in no row: {count:,}.")
        else:
            selection.keep(holds, condition.option)
            selection.notes += doubts(table, options)
    if options.exclude_items:
        known = set(id_keys(plain_cells(table.cells[item_column]).drop_duplicates()))
        excluded = excluded_items(options, known)
        selection.keep(~id_keys(selection.rows[item_column]).isin(excluded), "--exclude-items")
        if absent := [item for item in excluded if item not in known]:
            selection.notes.append(f"These excluded items are not in the data: {some_of(absent)}.")
    return selection


def excluded_items(options: DataOptions, known: set[str]) -> list[str]:
    """An entry is a list, unless it is a `known` id that has a comma of its own."""
    lists = ([entry] if entry in known else entry.split(",") for entry in options.exclude_items)
    return [id_key(item.strip()) for items in lists for item in items]


def with_enough_rows(rows: pd.DataFrame, options: DataOptions, source: str) -> Selection:
    """Leaving out an item can leave a user short, so this goes on until all have enough."""
    selection = Selection(rows, source)
    least = {"user": options.min_user_rows, "item": options.min_item_rows}
    if least := {role: count for role, count in least.items() if count > 1}:
        codes = {role: pd.factorize(rows[role])[0] for role in least}
        kept, before = np.ones(len(rows), bool), -1
        while before != (before := int(kept.sum())):
            for role, count in least.items():
                kept &= np.bincount(codes[role], kept)[codes[role]] >= count
        selection.keep(kept, " and ".join(f"--min-{role}-rows {n}" for role, n in least.items()))
    return selection
