"""The expectations that every log of interactions must meet."""

from collections.abc import Iterator
from typing import Any

import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
from great_expectations.expectations.metadata_types import FailureSeverity

from recolab.data.meaning import Reading
from recolab.data.measures import REQUIREMENTS
from recolab.vocabulary import Array, Bools

FEWEST_ROWS = 20
FEWEST_USERS_FOR_A_CROWD = 30
FIRST_YEAR, LAST_YEAR = 1900, 2100
# What a row should not be, though it can be used.
WARNINGS = {
    "is_rated_again": "no row repeats a user and item (the rating task keeps the last)",
    "is_logged_again": "no row repeats a user, item and time (each counts as an event)",
    "is_in_1970": "no time falls in 1970, as a small number does (if it gives no order, see "
    "--time-col and --time-format)",
    "is_of_a_crowd": "no one user has over a fifth of the rows, as a shop's guest account may "
    "(--where leaves such rows out)",
    "has_rounded_id": "no id is like 9.78E+12, as a spreadsheet leaves a long number",
    "has_null_id": "no id is a word for nothing, such as NULL (--where leaves such rows out)",
}
ODD_IDS = {
    "has_rounded_id": r"\d([.,]\d+)?[eE]\+\d+",
    "has_null_id": r"(?i)null|none|nan|undefined|#n/a|\\N",
}


def expectations(reading: Reading, trains: bool) -> tuple[pd.DataFrame, list[Any]]:
    """The columns to judge, and the expectations.

    Great Expectations takes 64-bit numbers all at once, and the rest one by one. So ids are
    numbered for it, and what concerns their text or their pairs is flagged beforehand.
    """
    rows = reading.dataset.interactions
    (users, user_ids), (items, item_ids) = pd.factorize(rows["user"]), pd.factorize(rows["item"])
    judged = rows.filter(list(REQUIREMENTS)).assign(user_number=users, item_number=items)
    flags, pairs = {}, users * len(item_ids) + items
    if "rating" in rows:
        flags["is_rated_again"] = _repeats(pairs)
        judged["unread_rating"] = rows["rating"].isna() & ~rows.index.isin(reading.unrated)
    elif "time" in rows:
        times = rows["time"].to_numpy().view(np.uint64)
        flags["is_logged_again"] = _repeats(pd.util.hash_array(pairs) + times)
    if "time" in rows:
        judged["year_of_time"] = judged.pop("time").dt.year.astype("float64")
        flags["is_in_1970"] = (judged["year_of_time"] == 1970).to_numpy()
    if len(user_ids) >= FEWEST_USERS_FOR_A_CROWD:
        flags["is_of_a_crowd"] = (np.bincount(users) > len(rows) / 5)[users]
    if "str" in (user_ids.dtype, item_ids.dtype):
        for flag, pattern in ODD_IDS.items():
            flags[flag] = _matching(user_ids, pattern)[users] | _matching(item_ids, pattern)[items]
    warnings = [_never(flag, WARNINGS[flag], FailureSeverity.WARNING) for flag in flags]
    volume = _volume(len(rows)) if trains else ()
    return judged.assign(**flags), [*_values(reading), *warnings, *volume]


def _repeats(keys: Array) -> Bools:
    """As `duplicated` finds them, but a sort first spares it the many keys that occur once."""
    ordered, repeats = np.sort(keys), np.zeros(len(keys), bool)
    suspects = pd.Index(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]])
    repeats[suspects] = pd.Index(keys[suspects]).duplicated()
    return repeats


def _matching(ids: pd.Index, pattern: str) -> Bools:
    return np.asarray(ids.astype("str").str.fullmatch(pattern), bool)


def _never(flag: str, description: str, severity: FailureSeverity) -> Any:
    return gxe.ExpectColumnValuesToBeInSet(
        column=flag, value_set=[False], description=description, severity=severity
    )


def _values(reading: Reading) -> Iterator[Any]:
    dataset = reading.dataset
    rows = dataset.interactions
    yield gxe.ExpectTableRowCountToBeBetween(
        min_value=reading.fewest_usable, description=reading.usable_requirement
    )
    # The reader leaves a null where a value is not of its column's type, so these check types.
    for column in [column for column in REQUIREMENTS if column in rows]:
        if column == "rating" and len(reading.unrated):
            yield _never("unread_rating", REQUIREMENTS[column], FailureSeverity.CRITICAL)
        else:
            yield gxe.ExpectColumnValuesToNotBeNull(
                column="year_of_time" if column == "time" else column,
                description=REQUIREMENTS[column],
            )
    if dataset.has_ratings and (bounds := dataset.rating_range or _plausible_range(rows)):
        how = ", near the others (--rating-range sets the scale; --weight-col reads counts)"
        yield gxe.ExpectColumnValuesToBeBetween(
            column="rating",
            min_value=bounds[0],
            max_value=bounds[1],
            description=f"every rating is from {bounds[0]:g} to {bounds[1]:g}"
            + ("" if dataset.rating_range else how),
        )
    if "time" in rows:
        yield gxe.ExpectColumnValuesToBeBetween(
            column="year_of_time",
            min_value=FIRST_YEAR,
            max_value=LAST_YEAR,
            description=f"every time is between the years {FIRST_YEAR} and {LAST_YEAR}",
        )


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


def _plausible_range(rows: pd.DataFrame) -> tuple[float, float] | None:
    """With no scale given, a wide fence that still catches a 99 among marks out of 5."""
    low, high = rows["rating"].quantile([0.05, 0.95], interpolation="nearest")
    return (low - 10 * (high - low), high + 10 * (high - low)) if low < high else None
