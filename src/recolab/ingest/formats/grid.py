"""Where the table starts in a grid of text, and whether it starts with a header."""

import re
from collections import Counter
from itertools import takewhile
from typing import Any

import pandas as pd

from recolab.data.options import DataOptions
from recolab.data.parsing.columns import HeaderTest
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.types import Ints

ROWS_SEARCHED = 100
USUAL_WIDTH = 4  # of a log with no header: user, item, rating and time
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
ONE_ROW_EACH = "A log needs one row for each user and item"


def find_start(
    top: list[list[str]], is_header: HeaderTest, header: bool | None
) -> tuple[int, bool] | None:
    """The first row below any title, and whether it is a header. None if there is no table."""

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
    # A row that is short of the usual is a title, unless it is plainly one with an empty cell.
    width = max(len(top[row]) for row in counts if counts[row] == usual)
    start, *below = (
        row
        for row, count in counts.items()
        if count >= usual or (len(top[row]) == width and _is_near(top[row], count, usual))
    )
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


def _is_near(cells: list[str], count: int, usual: int) -> bool:
    is_caption = cells[0].endswith(":") or (count == 1 and " " in "".join(cells))
    return count == usual - 1 and not is_caption


def table_of(
    name: str, grid: pd.DataFrame, unit: str, numbers: Ints, has_header: bool, **facts: Any
) -> Table:
    """`grid` starts where the table does. Columns with nothing in them are left out."""
    grid = grid.loc[:, grid.notna().any() | (not has_header and _inside(grid))]
    if not has_header:
        grid = grid.set_axis([""] * grid.shape[1], axis="columns")
        return Table.of(name, grid, unit, numbers, has_header=False, **facts)
    headers = [" ".join(cell.split()) for cell in grid.iloc[0].fillna("")]
    cells = grid.iloc[1:].set_axis(headers, axis="columns")
    return Table.of(name, cells, unit, numbers[1:], **facts)


def _inside(grid: pd.DataFrame) -> Any:
    """The columns from the first that is filled to the last, whose positions give their roles."""
    filled = grid.notna().any()
    return filled.cummax() & filled[::-1].cummax()
