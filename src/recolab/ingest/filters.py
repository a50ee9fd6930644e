"""The row filters: --where, --exclude-items, --min-user-rows and --min-item-rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recolab.data.dataset import have_enough_rows
from recolab.data.ids import id_key, id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import some_of
from recolab.data.parsing.conditions import Condition
from recolab.data.parsing.table import Table
from recolab.data.parsing.values import plain_cells
from recolab.errors import InputError
from recolab.types import Bools


@dataclass
class KeptRows:
    """The rows that remain, with a note of how many each filter left out."""

    rows: pd.DataFrame
    source: str
    notes: list[str] = field(default_factory=list)

    def keep(self, kept: pd.Series | Bools, option: str) -> None:
        if not kept.any():
            raise InputError(f"{self.source}: {option} leaves no rows. Loosen it, or remove it.")
        self.notes.append(f"Rows left out by {option}: {np.count_nonzero(~kept):,}.")
        self.rows = self.rows[kept]


def filtered(table: Table, roles: dict[str, str], options: DataOptions) -> KeptRows:
    remaining, item_column = KeptRows(table.cells, table.name), roles["item"]
    for text in options.where:
        condition = Condition.parse(text, "--where", table.columns, table.name)
        holds = condition.holds(remaining.rows, options, table.name)
        if condition.column == roles["user"]:  # notes reach the report, which must name no user
            remaining.keep(holds, f"--where on {condition.column!r}")
            if count := len(condition.doubts(table.cells, options, table.name)):
                remaining.notes.append(f"Users that it names but that are in no row: {count:,}.")
        else:
            remaining.keep(holds, condition.option)
            remaining.notes += condition.doubts(table.cells, options, table.name)
    if options.exclude_items:
        known = set(id_keys(plain_cells(table.cells[item_column]).drop_duplicates()))
        excluded = item_ids(options.exclude_items, known)
        remaining.keep(~id_keys(remaining.rows[item_column]).isin(excluded), "--exclude-items")
        if absent := [item for item in excluded if item not in known]:
            remaining.notes.append(f"These excluded items are not in the data: {some_of(absent)}.")
    return remaining


def item_ids(entries: list[str], known: set[str]) -> list[str]:
    """Split each entry of a flag at its commas, unless it is itself a `known` id."""
    lists = ([entry] if entry in known else entry.split(",") for entry in entries)
    return [id_key(item.strip()) for items in lists for item in items]


def least_rows(options: DataOptions) -> dict[str, int]:
    """Return how many rows a user or an item needs, for each of the two that has a minimum."""
    least = {"user": options.min_user_rows, "item": options.min_item_rows}
    return {role: count for role, count in least.items() if count > 1}


def with_enough_rows(rows: pd.DataFrame, options: DataOptions, source: str) -> KeptRows:
    """Leave out users and items with too few rows, repeatedly, until all the rest have enough."""
    remaining = KeptRows(rows, source)
    if least := least_rows(options):
        kept = have_enough_rows(rows, least)
        remaining.keep(kept, " and ".join(f"--min-{role}-rows {n}" for role, n in least.items()))
    return remaining
