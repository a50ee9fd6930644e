"""The expectations that every log of interactions must meet."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.expectations.metadata_types import FailureSeverity

from recolab.data.meaning import Reading
from recolab.data.measures import REQUIREMENTS
from recolab.data.values import by_distinct

FEWEST_ROWS = 20
EARLIEST, LATEST = datetime(1900, 1, 1), datetime(2100, 1, 1)
# What a row should not be, though it can be used.
WARNINGS = {
    "is_repeat": "no row repeats a user and item (the rating task keeps the last)",
    "has_rounded_id": "no id is like 9.78E+12, as a spreadsheet leaves a long number",
    "has_null_id": "no id is a word for nothing, such as NULL (--where leaves such rows out)",
}
ODD_IDS = {
    "has_rounded_id": r"\d([.,]\d+)?[eE]\+\d+",
    "has_null_id": r"(?i)null|none|nan|undefined|#n/a|\\N",
}


def expectations(reading: Reading, trains: bool) -> tuple[pd.DataFrame, list[Any]]:
    """The rows to judge, with the columns that these expectations need, and the expectations."""
    rows = reading.dataset.interactions
    # Far quicker than the expectation of unique pairs, or of a pattern in each row.
    flags = {"is_repeat": rows.filter(["user", "item"]).duplicated()}
    if texts := [rows[role] for role in ("user", "item") if rows[role].dtype == "str"]:
        for flag, pattern in ODD_IDS.items():
            flags[flag] = _any_matches(texts, pattern)
    rows = rows.assign(**flags)
    if "rating" in rows:
        rows["unread_rating"] = rows["rating"].isna() & ~rows.index.isin(reading.unrated)
    warnings = [_never(flag, WARNINGS[flag], FailureSeverity.WARNING) for flag in flags]
    return rows, [*_values(reading), *warnings, *(_volume(rows) if trains else ())]


def _any_matches(columns: list[pd.Series], pattern: str) -> pd.Series:
    found = [by_distinct(column, lambda ids: ids.str.fullmatch(pattern)) for column in columns]
    return found[0] | found[-1]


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
            yield gxe.ExpectColumnValuesToNotBeNull(column=column, description=REQUIREMENTS[column])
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
            column="time",
            min_value=EARLIEST,
            max_value=LATEST,
            description=f"every time is between the years {EARLIEST.year} and {LATEST.year}",
        )


def _volume(rows: pd.DataFrame) -> Iterator[Any]:
    yield gxe.ExpectTableRowCountToBeBetween(
        min_value=FEWEST_ROWS, description=f"there are at least {FEWEST_ROWS} rows"
    )
    yield gxe.ExpectColumnUniqueValueCountToBeBetween(
        column="item", min_value=2, description="there are at least 2 items (see --item-col)"
    )
    yield gxe.ExpectColumnUniqueValueCountToBeBetween(
        column="user",
        min_value=2,
        max_value=max(2, len(rows) - 1),  # a row number is no user
        description="there are at least 2 users, and fewer users than rows (see --user-col)",
    )


def _plausible_range(rows: pd.DataFrame) -> tuple[float, float] | None:
    """With no scale given, a wide fence that still catches a 99 among marks out of 5."""
    low, high = rows["rating"].quantile([0.05, 0.95], interpolation="nearest")
    return (low - 10 * (high - low), high + 10 * (high - low)) if low < high else None
