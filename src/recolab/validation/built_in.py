"""The expectations that every log of interactions must meet."""

from collections.abc import Iterator
from typing import Any

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
from great_expectations.expectations.metadata_types import FailureSeverity

from recolab.ingest.events import shared
from recolab.ingest.inference import Reading
from recolab.ingest.rules import READABLE, Rule
from recolab.types import Array, Bools

FEWEST_ROWS = 20
FEWEST_USERS_FOR_A_CROWD = 30
# These rows are read as they should be, but their owner may not expect them.
WARNINGS = {
    "is_rated_again": "no row repeats a user and item (the rating task keeps the last)",
    "is_in_1970": "no time falls in 1970, as a small number does (it still gives an order; see "
    "--time-col and --time-format)",
    "is_of_a_crowd": "no one user has over a fifth of the rows, as a shop's guest account may "
    "(--where leaves such rows out)",
}


def expectations(reading: Reading, trains: bool) -> tuple[pd.DataFrame, list[Any]]:
    """The columns to judge, and the expectations.

    Great Expectations takes 64-bit numbers all at once, and the rest one by one. So ids are
    numbered for it, and what concerns their pairs is flagged beforehand.
    """
    rows = reading.dataset.interactions
    (users, user_ids), (items, item_ids) = pd.factorize(rows["user"]), pd.factorize(rows["item"])
    judged = rows.filter(list(READABLE)).assign(user_number=users, item_number=items)
    judged = judged.assign(**{_column_of(rule): rule.values for rule in reading.rules})
    flags, pairs = {}, users * len(item_ids) + items
    if "rating" in rows:
        flags["is_rated_again"] = _repeats(pairs)
    if "time" in rows:
        flags["is_in_1970"] = (judged.pop("time").dt.year == 1970).to_numpy()
    if len(user_ids) >= FEWEST_USERS_FOR_A_CROWD:
        flags["is_of_a_crowd"] = (np.bincount(users) > len(rows) / 5)[users]
    warnings = [
        gxe.ExpectColumnValuesToBeInSet(
            column=flag,
            value_set=[False],
            description=WARNINGS[flag],
            severity=FailureSeverity.WARNING,
        )
        for flag in flags
    ]
    volume = _volume(len(rows)) if trains else ()
    return judged.assign(**flags), [*_values(reading), *warnings, *volume]


def _repeats(keys: Array) -> Bools:
    repeats = shared(keys)
    repeats[repeats.copy()] = pd.Index(keys[repeats]).duplicated()
    return repeats


def _column_of(rule: Rule) -> str:
    if rule.role == "time":
        return "year_of_time"
    return rule.role if rule.bounds else f"{rule.role}_as_read"


def _values(reading: Reading) -> Iterator[Any]:
    yield gxe.ExpectTableRowCountToBeBetween(
        min_value=reading.fewest_usable, description=reading.usable_requirement
    )
    for rule in reading.rules:
        common: dict[str, Any] = {"column": _column_of(rule), "description": rule.meaning}
        if rule.bounds is None:
            yield gxe.ExpectColumnValuesToNotBeNull(**common)
        else:
            low, high = map(float, rule.bounds)
            yield gxe.ExpectColumnValuesToBeBetween(min_value=low, max_value=high, **common)


def _volume(n_rows: int) -> Iterator[Any]:
    yield gxe.ExpectTableRowCountToBeBetween(
        min_value=FEWEST_ROWS, description=f"there are at least {FEWEST_ROWS} rows"
    )
    yield gxe.ExpectColumnUniqueValueCountToBeBetween(
        column="item_number", min_value=2, description="there are at least 2 items (see --item-col)"
    )
    yield gxe.ExpectColumnUniqueValueCountToBeBetween(
        column="user_number",
        min_value=2,
        max_value=max(2, n_rows - 1),  # a row number is no user
        description="there are at least 2 users, and fewer users than rows (see --user-col)",
    )
