"""The roles of a table's columns, given its header or lack of one, and what is a positive."""

import re

from recolab.data.columns import HEADERLESS_ROLES, assign_roles
from recolab.data.conditions import NUMBER, Condition
from recolab.data.formats.table import Table
from recolab.data.options import EVERY_RATING, DataOptions
from recolab.errors import InputError

TIME = re.compile(r"\d{9,}(\.\d+)?|\d+[-/.]\d+[-/.]\d+.*")
WIDEST_HEADERLESS = 8


def roles_of(table: Table, options: DataOptions) -> tuple[dict[str, str], Condition | None]:
    by_position = None if table.has_header else _roles_by_position(table, options)
    roles = assign_roles(table.columns, options, table.name, by_position)
    roles = {
        r: c for r, c in roles.items() if r in ("user", "item") or table.cells[c].notna().any()
    }
    if options.positive in (None, EVERY_RATING):
        return roles, None
    judged = next((roles[role] for role in ("label", "rating", "weight") if role in roles), None)
    positive = Condition.parse(str(options.positive), "--positive", table, judged)
    if not all(NUMBER.fullmatch(value.strip()) for value in positive.value.split(",")):
        # A column of words, whatever it is called, holds no ratings.
        roles = {
            r: c for r, c in roles.items() if c != positive.column or r not in ("rating", "weight")
        }
        roles["label"] = positive.column
    return roles, positive


def _roles_by_position(table: Table, options: DataOptions) -> list[str]:
    width = len(table.columns)
    if width > WIDEST_HEADERLESS and not (options.user_col and options.item_col):
        raise InputError(
            f"{table.name} has {width:,} columns and no header. A log has a row for each user and "
            "item: give their columns' numbers with --user-col and --item-col."
        )
    roles = list(HEADERLESS_ROLES)
    if width == 3 and TIME.fullmatch(str(table.cells.iloc[0, 2])):
        roles.remove("rating")
    return roles[:2] if width > WIDEST_HEADERLESS else roles
