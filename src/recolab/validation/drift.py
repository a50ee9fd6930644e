"""The expectations that a new version of the data must meet, against the last."""

import math

import pandas as pd
from pydantic import Field

from recolab.errors import InputError
from recolab.schema import Schema
from recolab.validation.verdict import Check

MEANINGS = {
    "volume": "there are {least:g} to {most:g} times as many rows as in the last version",
    "lost": "at most {most:.1%} of the last version's rows are gone",
    "rewritten": "at most {most:.0%} of the last version's pairs have another rating or label",
    "untested": "at most {most:.0%} of the rows are new ones from too few users to test on",
    "withdrawn": "at most {most:.0%} remains of what a rolled-back version added to the data",
    "copies": "at most {most:.0%} of the rows are old events logged again",
    "changed_users": "at most {most:.0%} of the users' attributes are gone or different",
    "changed_items": "at most {most:.0%} of the items' attributes are gone or different",
    "decline": "the champion's settings score at most {most:.0%} worse on validation than before",
    "new_users": "at most {most:.0%} of the users are new",
    "new_items": "at most {most:.0%} of the items are new",
    "rating_shift": "the ratings or labels have moved by at most {most:g} standard deviations",
    "new_rating_shift": "the new rows' ratings or labels are within {most:g} standard deviations",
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
    """Refuse changes that pass a limit, and name the limits that would accept them."""
    checks = zip(_checks(source, changes, limits), changes.values(), strict=True)
    if not (failed := [(check, value) for check, value in checks if check.status == "failed"]):
        return
    accepting = ",".join(_accepting(check.expectation, value) for check, value in failed)
    lines = [
        "The data is too unlike its last version:",
        *(f"  {check}" for check, _ in failed),
        f"Mend it or, if the change is real, pass --limit {accepting}",
    ]
    if "max_lost" in accepting:
        lines.append("For a log that is a rolling window, add --save-limits.")
    raise InputError("\n".join(lines))


def _accepting(limit: str, value: float) -> str:
    """Write the limit with two decimals, rounded away from the value, as in max_lost=0.1."""
    if limit.startswith("min_"):
        return f"{limit}={math.floor(100 * value) / 100:g}"
    beyond = (math.floor(100 * value) + 1) / 100
    return f"{limit}={1 if value == 1 else beyond:g}"


def _checks(source: str, changes: dict[str, float], limits: Limits) -> list[Check]:
    import great_expectations.expectations as gxe  # seconds to import

    from recolab.validation.suite import batch_of

    batch, bounds, checks = batch_of(pd.DataFrame([changes])), limits.model_dump(), []
    for name, value in changes.items():
        least, most = bounds.get(f"min_{name}", 0), bounds[f"max_{name}"]
        expectation = gxe.ExpectColumnValuesToBeBetween(
            column=name, min_value=least, max_value=most
        )
        limit = f"{'min' if value < least else 'max'}_{name}"
        found = f"{value:.1%}" if "%" in MEANINGS[name] else f"{value:.2f}"
        checks.append(
            Check(
                source,
                limit,
                MEANINGS[name].format(least=least, most=most),
                "passed" if batch.validate(expectation).success else "failed",
                f"found {found}",
                [],
            )
        )
    return checks
