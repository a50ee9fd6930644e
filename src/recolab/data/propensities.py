"""Propensities: the probability that a row was observed, or that an item was shown."""

import numpy as np
import pandas as pd

from recolab.data.parsing import values
from recolab.data.parsing.columns import NO_COLUMN, find_column, plain
from recolab.errors import InputError
from recolab.types import Floats

NAMES = {"propensity", "propensities", "propensityscore", "pscore", "actionprob"}
FLAG = "--propensity-col"
SMALLEST = 1e-30  # anything less is 0, and its inverse would overflow a sum of squares
RANGE = f"above 0 and at most 1 (under {SMALLEST} counts as 0)"
LEAST_EFFECTIVE_SHARE = 0.01


def column_of(columns: list[str], chosen: str | None, source: str) -> str | None:
    """Return the propensity column: the one that was named, or the only one with a usual name."""
    if chosen is not None:
        return None if chosen.lower() == NO_COLUMN else find_column(columns, chosen, FLAG, source)
    named = [column for column in columns if plain(column) in NAMES]
    return named[0] if len(named) == 1 else None


def parse_probabilities(column: pd.Series, source: str) -> pd.Series:
    """Parse probabilities such as 0.25, 0,25 or 25%. A comma can only be a decimal mark here."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype("float64")
    text = column.astype("str")
    bare = text.str.replace(r" ?%$", "", regex=True).str.replace(",", ".")
    divisors = text.str.endswith("%").map({True: 100, False: 1})
    return values.parse_numbers(bare, ".", source) / divisors


def are_possible(propensities: pd.Series) -> pd.Series:
    return propensities.between(SMALLEST, 1)


def effective_size(weights: Floats) -> float:
    """Return how many equally weighted rows would be as precise as these (Kish 1965)."""
    return float(weights.sum() ** 2 / (np.square(weights).sum() or 1))


def check_weighable(rows: pd.DataFrame, source: str) -> None:
    if "propensity" not in rows:
        raise InputError(
            f"{source} has no propensities to use as weights. Name their column with {FLAG}."
        )
    if len(bad := rows[~are_possible(rows["propensity"])]):
        raise InputError(
            f"{source}: {len(bad):,} propensities are out of range, such as {_first(bad)}. "
            f"Each must be a number {RANGE}."
        )
    if (share := effective_size(inverse_propensities(rows)) / len(rows)) < LEAST_EFFECTIVE_SHARE:
        raise InputError(
            f"{source}: a few rows would have nearly all the weight: the effective sample size is "
            f"{share:.2%} of the rows. Clip the smallest propensities to a floor. The "
            f"smallest is {_first(rows.nsmallest(1, 'propensity'))}."
        )


def _first(rows: pd.DataFrame) -> str:
    return f"{rows['propensity'].iloc[0]} for item {rows['item'].iloc[0]}"


def inverse_propensities(rows: pd.DataFrame) -> Floats:
    inverses = 1 / rows["propensity"].to_numpy(float)
    return np.asarray(inverses / inverses.mean())
