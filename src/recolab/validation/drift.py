"""Drift checks: how far a new version of the data may differ from the previous one."""

import math

import pandas as pd
from pydantic import Field

from recolab.errors import InputError
from recolab.schema import Schema

FINDINGS = {
    "volume": "There are {:.2f} times as many rows as in the last version",
    "lost": "{:.1%} of the last version's rows are gone",
    "rewritten": "{:.1%} of the last version's pairs have another rating or label",
    "untested": "{:.1%} of the rows are new ones from too few users to test on",
    "withdrawn": "{:.1%} of what a rolled-back version added is still in the data",
    "copies": "{:.1%} of the rows are old events logged again",
    "changed_users": "{:.1%} of the users' attributes are gone or different",
    "changed_items": "{:.1%} of the items' attributes are gone or different",
    "decline": "The champion's hyperparameters score {:.1%} worse on validation than before",
    "new_users": "{:.1%} of the users are new",
    "new_items": "{:.1%} of the items are new",
    "rating_shift": "The ratings or labels have moved by {:.2f} standard deviations",
    "new_rating_shift": "The new rows' ratings or labels have moved by {:.2f} standard deviations",
}


class Limits(Schema):
    """How far a new version of the data may differ from the champion's."""

    min_volume: float = Field(0.9, ge=0)
    max_volume: float = Field(3, gt=0)
    max_rewritten: float = Field(0.1, ge=0, le=1)
    max_lost: float = Field(0.01, ge=0, le=1)
    max_untested: float = Field(0.05, ge=0, le=1)
    max_withdrawn: float = Field(0.05, ge=0, le=1)
    max_copies: float = Field(0.05, ge=0, le=1)
    max_changed_users: float = Field(0.4, ge=0, le=1)
    max_changed_items: float = Field(0.4, ge=0, le=1)
    max_decline: float = Field(0.5, ge=0)
    max_new_users: float = Field(0.5, ge=0, le=1)
    max_new_items: float = Field(0.5, ge=0, le=1)
    max_rating_shift: float = Field(0.5, ge=0)
    max_new_rating_shift: float = Field(0.5, ge=0)


def hold_to(limits: Limits, source: str, changes: dict[str, float]) -> None:
    """Raise if any change is beyond its limit, and name the limits that would accept them all."""
    import great_expectations.expectations as gxe  # seconds to import

    from recolab.validation.suite import batch_of

    batch, bounds = batch_of(pd.DataFrame([changes])), limits.model_dump()
    lines, accepting = ["The data is too unlike its last version:"], {}
    for name, value in changes.items():
        least, most = bounds.get(f"min_{name}", 0), bounds[f"max_{name}"]
        within = gxe.ExpectColumnValuesToBeBetween(column=name, min_value=least, max_value=most)
        if not batch.validate(within).success:
            limit, bound = (f"min_{name}", least) if value < least else (f"max_{name}", most)
            lines.append(f"  {source}: {FINDINGS[name].format(value)}, and {limit} is {bound:g}.")
            accepting[limit] = f"{limit}={_accepting(limit, value):g}"
    if not accepting:
        return
    lines.append(f"Mend it or, if the change is real, pass --limit {','.join(accepting.values())}")
    if "max_lost" in accepting:
        lines.append("For a log that is a rolling window, add --save-limits.")
    raise InputError("\n".join(lines))


def _accepting(limit: str, value: float) -> float:
    """Return the nearest value of a limit, with two decimals, that accepts this change."""
    if limit.startswith("min_"):
        return math.floor(100 * value) / 100
    return 1 if value == 1 else (math.floor(100 * value) + 1) / 100
