"""Finding where the table starts in a grid of text, and whether it has a header."""

import re
from collections import Counter
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.options import DataOptions
from recolab.data.parsing.columns import HeaderTest
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.types import Ints

ROWS_SEARCHED = 100
USUAL_WIDTH = 4  # a log with no header usually has user, item, rating and time
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
ONE_ROW_EACH = "A log needs one row for each user and item"


def find_start(
    top: list[list[str]], is_header: HeaderTest, header: bool | None
) -> tuple[int, bool] | None:
    """Return the first row below any title and whether it is a header, or None for no table."""

    def names_in(row: int) -> int:
        is_data = any(cell.isdigit() for cell in top[row][:2])
        return 0 if is_data else sum(map(is_header, set(top[row])))

    counts = {row: count for row, cells in enumerate(top) if (count := sum(map(bool, cells)))}
    if not counts:
        return None
    if header is not False and names_in(named := max(counts, key=names_in)) >= 2:
        return named, True
    usual = Counter(reversed(counts.values())).most_common(1)[0][0]
    if usual < 2:
        return None
    has_number = {row: any(map(NUMBER.fullmatch, top[row])) for row in counts}
    # A row with fewer values than usual is a title, unless it looks like data with one empty cell.
    width = max(len(top[row]) for row in counts if counts[row] == usual)

    def lacks_one_cell(cells: list[str], count: int) -> bool:
        is_caption = cells[0].endswith(":") or (count == 1 and " " in "".join(cells))
        return len(cells) == width and count == usual - 1 and not is_caption

    start, *below = (row for row, n in counts.items() if n >= usual or lacks_one_cell(top[row], n))
    if header is None:
        words_over_numbers = len(below) > 1 and all(has_number[row] for row in below)
        has_digits = any(character.isdigit() for character in "".join(top[start]))
        header = not has_number[start] and (
            names_in(start) > 0 or not has_digits or words_over_numbers
        )
    return start, header


def refuse_lists(
    top: list[list[str]], is_header: HeaderTest, options: DataOptions, name: str
) -> None:
    """Refuse rows that each hold a user and then all their items, as graph libraries write."""
    rows = [row for row in top if any(row[1:])]
    lengths = Counter(len(list(takewhile(bool, row))) for row in rows)
    if options.item_col or len(lengths) < 3 or max(lengths.values()) >= 0.8 * len(rows):
        return
    headers = [len(row) for row in rows if any(map(is_header, row))]
    is_ids = not any(" " in cell or "." in cell for row in rows for cell in row)
    is_unique = len({row[0] for row in rows}) == len(rows)
    if is_ids and is_unique and max(lengths) > max(headers, default=USUAL_WIDTH):
        raise InputError(
            f"{name} has rows of {min(lengths):,} to {max(lengths):,} values, like a user and then "
            f"all their items. {ONE_ROW_EACH}: give each item a row of its own."
        )


def table_of(
    name: str, header: list[str] | None, cells: pd.DataFrame, unit: str, numbers: Ints, **facts: Any
) -> Table:
    """Make a table from the cells below any header, and drop its empty columns."""
    filled = np.array([column.notna().any() for _, column in cells.items()])
    if header is None:  # positions give the roles, so an empty column between others must stay
        headers = [""] * len(filled)
        filled = (filled.cumsum() > 0) & (filled[::-1].cumsum()[::-1] > 0)
    else:
        headers = [" ".join(cell.split()) for cell in header]
        filled |= np.array(headers) != ""
    cells = cells.set_axis(headers, axis="columns")
    cells = cells if filled.all() else cells.loc[:, filled]
    return Table.of(name, cells, unit, numbers, has_header=header is not None, **facts)
