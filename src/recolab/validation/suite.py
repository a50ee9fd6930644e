"""Running expectations on a log, and reading their results."""

import html
import re
from collections.abc import Sequence
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.metadata_types import FailureSeverity
from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaPageView

from recolab.data.columns import plain
from recolab.data.meaning import EXAMPLES, Reading
from recolab.validation import built_in, own_expectations
from recolab.validation.verdict import Check

# Its address carries a timestamp, which would tell its host of each visit to the page.
REMOTE_LOGO = re.compile(r"<img[^>]*great-expectations-web-assets[^>]*>")


def validate(
    reading: Reading, trains: bool, own: Sequence[dict[str, Any]] = ()
) -> tuple[list[Check], str]:
    """The checks and their Data Docs page. Only data that `trains` needs a least volume."""
    rows, expectations = built_in.expectations(reading, trains)
    rows, more = own_expectations.expectations(own, reading, rows)
    outcome = batch_of(rows).validate(
        gx.ExpectationSuite("interactions", [*expectations, *more]),
        result_format={"result_format": "SUMMARY", "partial_unexpected_count": EXAMPLES},
    )
    checks = [_check(result, reading) for result in outcome.results]
    for result in outcome.results:  # the page would take users' values and headers for markup
        config: Any = result.expectation_config
        result.result, result.exception_info = _inert(result.result), _inert(result.exception_info)
        config.kwargs, config.description = _inert(config.kwargs), _inert(config.description)
    page = DefaultJinjaPageView().render(ValidationResultsPageRenderer().render(outcome))
    return checks, REMOTE_LOGO.sub("Great Expectations", page)


def batch_of(rows: pd.DataFrame) -> Any:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return (
        context.data_sources.add_pandas("recolab")
        .add_dataframe_asset("interactions")
        .add_batch_definition_whole_dataframe("usable rows")
        .get_batch({"dataframe": rows})
    )


def _inert(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _inert(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_inert(inner) for inner in value]
    return (
        html.escape(value, quote=False).replace('"', "&quot;") if isinstance(value, str) else value
    )


def _check(result: Any, reading: Reading) -> Check:
    expectation, found = result.expectation_config, result.result
    rows = pd.Index(found.get("partial_unexpected_index_list") or [], dtype="int64")
    if expectation.description == reading.usable_requirement:
        finding, rows = f"{reading.set_aside} are", reading.set_aside.reasons.index
    elif "unexpected_count" in found:
        finding = f"{found['unexpected_count']:,} of {found['element_count']:,} rows do not"
    elif errors := [
        e["exception_message"] for e in result.exception_info.values() if hasattr(e, "keys")
    ]:
        finding = f"it could not be checked ({errors[0]})"
    else:
        finding = f"found {found.get('observed_value')}"
    gates = expectation.severity == FailureSeverity.CRITICAL
    named = set(map(plain, own_expectations.columns_of(expectation.kwargs)))
    about = [column for column in reading.table.columns if plain(column) in named]
    return Check(
        reading.dataset.name,
        expectation.type,
        expectation.description,
        "passed" if result.success else "failed" if gates else "warning",
        "" if result.success else finding,
        [] if result.success else reading.show(rows, about),
    )
