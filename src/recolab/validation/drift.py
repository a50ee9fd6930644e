"""The expectations that a new version of the data must meet, against the last."""

import pandas as pd
from pydantic import Field

from recolab.schema import Schema
from recolab.validation.verdict import Check

MEANINGS = {
    "volume": "there are {least:g} to {most:g} times as many rows as in the last version",
    "rewritten": "at most {most:.0%} of the last version's pairs are gone or rated otherwise",
    "lost": "at most {most:.0%} of its pairs are gone, as no row is new",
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
    max_copies: float = Field(0.05, ge=0, le=1)
    max_changed_users: float = Field(0.4, ge=0, le=1)
    max_changed_items: float = Field(0.4, ge=0, le=1)
    max_decline: float = Field(0.5, ge=0)
    max_new_users: float = Field(0.5, ge=0, le=1)
    max_new_items: float = Field(0.5, ge=0, le=1)
    max_rating_shift: float = Field(0.5, ge=0)
    max_new_rating_shift: float = Field(0.5, ge=0)


def check_changes(source: str, changes: dict[str, float], limits: Limits) -> list[Check]:
    import great_expectations.expectations as gxe  # seconds to import

    from recolab.validation.suite import batch_of

    batch, bounds, checks = batch_of(pd.DataFrame([changes])), limits.model_dump(), []
    for name, value in changes.items():
        least, most = bounds.get(f"min_{name}", 0), bounds[f"max_{name}"]
        expectation = gxe.ExpectColumnValuesToBeBetween(
            column=name, min_value=least, max_value=most
        )
        limit = f"{'min' if value < least else 'max'}_{name}"
        found = f"{value:.0%}" if "%" in MEANINGS[name] else f"{value:.2f}"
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
