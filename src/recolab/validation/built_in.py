"""The expectations that every log of interactions must meet."""

from collections.abc import Iterator
from typing import Any

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd

from recolab.data.ids import row_counts
from recolab.data.parsing.headers import is_step
from recolab.data.selection import duplicated_pairs, selected
from recolab.ingest.inference import Reading
from recolab.ingest.value_columns import VALUE_COLUMNS
from recolab.types import SIDES

FEWEST_ROWS = 20
FEWEST_USERS_FOR_A_CROWD = 30
# These rows are read correctly, but may surprise their owner. For each flag: what is expected, and
# the end of a message that starts with "3 of 900 rows".
WARNINGS = {
    "is_rated_again": (
        "each user rates an item only once",
        "repeat an earlier row's user and item. The rating task keeps the last rating.",
    ),
    "is_in_1970": (
        "no time falls in 1970",
        "have a time in 1970, which is how a small number is read. Such times still give an "
        "order. If they are wrong, see --time-col and --time-format.",
    ),
    "is_of_a_crowd": (
        "no user has over a fifth of the rows",
        "belong to a user with over a fifth of the rows, which may be a shop's guest account. "
        "To leave them out, use --where.",
    ),
}


def expectations(reading: Reading, trains: bool) -> tuple[pd.DataFrame, list[Any]]:
    """Return the columns to validate, and the expectations for them.

    Great Expectations is quick only on 64-bit numbers. So text ids are numbered for it, and the rows
    that deserve a warning are flagged beforehand.
    """
    rows = reading.dataset.interactions
    ids = {side: rows[side] for side in SIDES}
    texts = {side: pd.factorize(ids[side])[0] for side in SIDES if ids[side].dtype != "int64"}
    pairs = pd.DataFrame(ids | texts, rows.index, copy=False)
    numbered = {f"{side}_number": pairs[side] for side in SIDES}
    columns = pd.DataFrame({c: rows[c] for c in VALUE_COLUMNS if c in rows} | numbered, copy=False)
    usable = f"at most {reading.options.max_set_aside:.0%} of the rows are unusable"
    built: list[Any] = [
        gxe.ExpectTableRowCountToBeBetween(
            min_value=reading.fewest_usable, description=usable, meta={"counts_usable": True}
        )
    ]
    for rule in reading.rules:
        name = rule.role if rule.bounds else f"{rule.role}_as_read"
        name = "year_of_time" if rule.role == "time" else name
        columns[name] = rule.values
        common: Any = {"column": name, "description": rule.meaning, "meta": {"fault": rule.fault}}
        if rule.bounds is None:
            built.append(gxe.ExpectColumnValuesToNotBeNull(**common))
        else:
            low, high = map(float, rule.bounds)
            built.append(gxe.ExpectColumnValuesToBeBetween(min_value=low, max_value=high, **common))
    flags = {}
    if "rating" in rows:
        flags["is_rated_again"] = repeats = rows["rating"].notna().to_numpy(copy=True)
        repeats[repeats.copy()] = duplicated_pairs(selected(pairs, repeats))
    if "time" in rows:
        del columns["time"]
        if not is_step(reading.roles["time"]):
            flags["is_in_1970"] = (columns["year_of_time"] == 1970).to_numpy()
    if len(counts := row_counts(pairs["user"])) >= FEWEST_USERS_FOR_A_CROWD:
        crowds = counts.index[counts > len(rows) / 5]
        flags["is_of_a_crowd"] = np.isin(pairs["user"], crowds)
    for flag in flags:
        meaning, fault = WARNINGS[flag]
        common = {"description": meaning, "meta": {"fault": fault}, "severity": "warning"}
        built.append(gxe.ExpectColumnValuesToBeInSet(column=flag, value_set=[False], **common))
    return columns.assign(**flags), [*built, *(_enough_to_train(len(rows)) if trains else ())]


def _enough_to_train(n_rows: int) -> Iterator[Any]:
    yield gxe.ExpectTableRowCountToBeBetween(
        min_value=FEWEST_ROWS, description=f"there are at least {FEWEST_ROWS} rows"
    )
    yield gxe.ExpectColumnUniqueValueCountToBeBetween(
        column="item_number", min_value=2, description="there are at least 2 items (see --item-col)"
    )
    yield gxe.ExpectColumnUniqueValueCountToBeBetween(
        column="user_number",
        min_value=2,
        max_value=max(2, n_rows - 1),  # a column of row numbers does not hold users
        description="there are at least 2 users, and fewer users than rows (see --user-col)",
    )
