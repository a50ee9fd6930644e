"""The expectations that a log of interactions must meet."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import great_expectations as gx
import great_expectations.expectations as gxe
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.metadata_types import FailureSeverity
from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaPageView

from recolab.data.dataset import Dataset
from recolab.data.reading import REQUIREMENTS, Reading
from recolab.validation.verdict import Check

FEWEST_ROWS = 20
EARLIEST, LATEST = datetime(1900, 1, 1), datetime(2100, 1, 1)
EXAMPLES = 3
# Its address carries a timestamp, which would tell its host of each visit to the page.
REMOTE_LOGO = re.compile(r"<img[^>]*great-expectations-web-assets[^>]*>")


def validate(reading: Reading, trains: bool) -> tuple[list[Check], str]:
    """The checks and their Data Docs page. Only data that `trains` needs a least volume."""
    rows = reading.dataset.interactions.rename_axis(None)  # so that rows are named by plain numbers
    # Far quicker than the expectation of unique pairs, and it keeps users' ids off the page.
    rows = rows.assign(is_repeat=rows.filter(["user", "item"]).duplicated())
    expectations = [*_expectations(reading.dataset), *(_volume() if trains else ())]
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    batch = (
        context.data_sources.add_pandas("recolab")
        .add_dataframe_asset("interactions")
        .add_batch_definition_whole_dataframe("all rows")
        .get_batch({"dataframe": rows})
    )
    outcome = batch.validate(
        gx.ExpectationSuite("interactions", expectations),
        result_format={"result_format": "SUMMARY", "partial_unexpected_count": EXAMPLES},
    )
    page = DefaultJinjaPageView().render(ValidationResultsPageRenderer().render(outcome))
    page = REMOTE_LOGO.sub("Great Expectations", page)
    return [_check(result, reading) for result in outcome.results], page


def _expectations(dataset: Dataset) -> Iterator[Any]:
    rows = dataset.interactions
    yield gxe.ExpectTableColumnsToMatchSet(
        column_set=["user", "item"],
        exact_match=False,
        description="there are columns for the user and the item",
    )
    # The reader leaves a null where a value is not of its column's type, so these check types too.
    for column, requirement in REQUIREMENTS.items():
        if column in rows:
            yield gxe.ExpectColumnValuesToNotBeNull(column=column, description=requirement)
    if dataset.has_ratings and (bounds := dataset.rating_range or _plausible_range(rows)):
        how = "" if dataset.rating_range else ", near the others (--rating-range sets the scale)"
        yield gxe.ExpectColumnValuesToBeBetween(
            column="rating",
            min_value=bounds[0],
            max_value=bounds[1],
            description=f"every rating is from {bounds[0]:g} to {bounds[1]:g}{how}",
        )
    if "time" in rows:
        yield gxe.ExpectColumnValuesToBeBetween(
            column="time",
            min_value=EARLIEST,
            max_value=LATEST,
            description=f"every time is between the years {EARLIEST.year} and {LATEST.year}",
        )
    yield gxe.ExpectColumnValuesToBeInSet(
        column="is_repeat",
        value_set=[False],
        description="no row repeats a user and item (the rating task keeps the last)",
        severity=FailureSeverity.WARNING,
    )


def _volume() -> Iterator[Any]:
    yield gxe.ExpectTableRowCountToBeBetween(
        min_value=FEWEST_ROWS, description=f"there are at least {FEWEST_ROWS} rows"
    )
    for column in ("user", "item"):
        yield gxe.ExpectColumnUniqueValueCountToBeBetween(
            column=column, min_value=2, description=f"there are at least 2 {column}s"
        )


def _plausible_range(rows: pd.DataFrame) -> tuple[float, float] | None:
    """With no scale given, a wide fence that still catches a 99 among marks out of 5."""
    low, high = rows["rating"].quantile([0.05, 0.95], interpolation="nearest")
    return (low - 10 * (high - low), high + 10 * (high - low)) if low < high else None


def _check(result: Any, reading: Reading) -> Check:
    expectation, found = result.expectation_config, result.result
    if "unexpected_count" in found:
        finding = f"{found['unexpected_count']:,} of {found['element_count']:,} rows do not"
    else:
        finding = f"found {found.get('observed_value')}"
    gates = expectation.severity != FailureSeverity.WARNING
    return Check(
        reading.dataset.name,
        expectation.type,
        expectation.description,
        "passed" if result.success else "failed" if gates else "warning",
        "" if result.success else finding,
        reading.show(found.get("partial_unexpected_index_list") or []),
    )
