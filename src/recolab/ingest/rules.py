"""The rules for a log's values. `read` checks them itself, and `run` with Great Expectations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

FIRST_YEAR, LAST_YEAR = 1900, 2100
FEWEST_TO_SHOW_A_SCALE = 20
# A value that is there but cannot be read suggests that the file was misunderstood.
READABLE = {
    "rating": "every rating is a number (for words, see --positive, or pass --rating-col none)",
    "weight": "every weight is a number (--weight-col none reads plain events)",
    "label": "every label is 0 or 1 (--rating-col {column} reads ratings; for other values, "
    "--positive says which is the good one)",
    "time": "every time is a date or a timestamp (--time-format says how dates are written)",
}


@dataclass(frozen=True, eq=False)
class Rule:
    """With `bounds`, no value may lie outside them. Without, no value may be null."""

    role: str
    values: pd.Series
    meaning: str
    bounds: tuple[float, float] | None = None

    @property
    def broken_by(self) -> pd.Index:
        if self.bounds is None:
            return self.values.index[self.values.isna()]
        numbers = self.values.to_numpy()
        return self.values.index[(numbers < self.bounds[0]) | (numbers > self.bounds[1])]


def rules_for(
    rows: pd.DataFrame, roles: dict[str, str], unrated: pd.Index, scale: tuple[float, float] | None
) -> Iterator[Rule]:
    """The reader leaves a null where a value cannot be read, and in the `unrated` rows."""
    for role in [role for role in READABLE if role in rows]:
        values = rows[role].dt.year.astype("float64") if role == "time" else rows[role]
        column = roles.get(role, role)
        column = column if column.isidentifier() else repr(column)
        is_partial = role == "rating" and len(unrated) > 0
        given = values.mask(rows.index.isin(unrated), 0) if is_partial else values
        yield Rule(role, given, READABLE[role].format(column=column))
        if role == "time":
            meaning = f"every time is between the years {FIRST_YEAR} and {LAST_YEAR}"
            yield Rule(role, values, meaning, (FIRST_YEAR, LAST_YEAR))
        elif role == "rating" and (found := _scale(rows[role].dropna(), scale)):
            (low, high), advice = found
            meaning = f"every rating is from {low:g} to {high:g}{advice}"
            yield Rule(role, values, meaning, (low, high))


def _scale(
    ratings: pd.Series, given: tuple[float, float] | None
) -> tuple[tuple[float, float], str] | None:
    """Return the range that the ratings must lie in, and what to do if some do not."""
    if given:
        return given, ""
    if len(ratings) < FEWEST_TO_SHOW_A_SCALE:
        return None
    lowest, *others = np.sort(ratings.unique())
    # One negative number, further below a positive scale than any of its steps, is often a code.
    is_code = len(others) > 2 and lowest < 0 <= others[0] and lowest % 1 == 0
    if is_code and others[0] - lowest > np.diff(others).max():
        return (others[0], others[-1]), (
            f" (if {lowest:g} means no rating, pass --unrated {lowest:g}; "
            f"if it is a rating, pass --rating-range {lowest:g} {others[-1]:g})"
        )
    # This fence is wide, but still catches a 99 among marks out of 5.
    low, high = ratings.quantile([0.05, 0.95], interpolation="nearest")
    advice = ", near the others (--rating-range sets the scale; --weight-col reads counts)"
    return ((low - 10 * (high - low), high + 10 * (high - low)), advice) if low < high else None
