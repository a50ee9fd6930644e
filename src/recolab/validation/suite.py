"""Running expectations on a log, and reading their results."""

import gc
import logging
import re
from collections.abc import Sequence
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.data_context.context_factory import set_context
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.execution_engine import pandas_execution_engine
from great_expectations.expectations.metadata_types import FailureSeverity

from recolab.data.parsing.columns import some_of
from recolab.ingest.inference import EXAMPLES, Reading
from recolab.validation import built_in, data_docs, own_expectations
from recolab.validation.verdict import Check

MANY_ROWS = 10**6  # freeing fewer is not worth a collection, which takes a quarter of a second
UNITS = {"table_row_count": "rows", "unique_value_count": "distinct values"}
LISTS = {"partial_unexpected_list": "Found", "partial_missing_list": "Did not find"}

# This logger sets its own level, and would announce each scratch folder.
logging.getLogger("great_expectations.data_context.types.base").setLevel(logging.WARNING)
# Below this size, the library hashes every row for a fingerprint that nothing here reads.
pandas_execution_engine.HASH_THRESHOLD = 0


def validate(
    reading: Reading, trains: bool, own: Sequence[dict[str, Any]] = ()
) -> tuple[list[Check], str]:
    """Return the checks and their Data Docs page. Only data that `trains` has a minimum size.

    Both are shared with others, so they give line numbers in place of rows, and name no user.
    """
    try:
        return _validated(reading, trains, own)
    finally:
        # The library's global context holds the rows, in cycles that would outlive the step.
        set_context(None)
        if len(reading.dataset.interactions) > MANY_ROWS:
            gc.collect()


def _validated(
    reading: Reading, trains: bool, own: Sequence[dict[str, Any]]
) -> tuple[list[Check], str]:
    rows, expectations = built_in.expectations(reading, trains)
    rows, more = own_expectations.expectations(own, reading, rows)
    outcome = batch_of(rows).validate(
        gx.ExpectationSuite("interactions", [*expectations, *more]),
        result_format={"result_format": "SUMMARY", "partial_unexpected_count": EXAMPLES},
    )
    columns = {rule.meaning: [reading.roles.get(rule.role, "")] for rule in reading.rules}
    for expectation in more:
        named = own_expectations.table_columns(expectation.dict(), reading)
        columns.setdefault(expectation.description, []).extend(named)
    checked = []
    for result in outcome.results:
        config: Any = result.expectation_config
        about = columns.get(config.description, [])
        if reading.roles["user"] in about:
            _hide_ids(result)
        observed = _observation(result, reading)
        checked.append((_check(result, reading, about, observed), about, observed))
    name = reading.dataset.name + (" (simulated)" if reading.dataset.simulated else "")
    return [check for check, *_ in checked], data_docs.render(name, checked)


def batch_of(rows: pd.DataFrame) -> Any:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return context.data_sources.pandas_default.read_dataframe(rows)


def _hide_ids(result: Any) -> None:
    """Remove whatever could be a user's id from the result of an expectation about users."""
    if not re.search("count|proportion", result.expectation_config.type):
        result.result.pop("observed_value", None)
    if "element_count" not in result.result:
        for key in LISTS:
            result.result.pop(key, None)
    for error in _errors(result):
        error |= {"exception_message": "it does not apply to ids", "exception_traceback": ""}


def _errors(result: Any) -> list[Any]:
    return [error for error in result.exception_info.values() if hasattr(error, "keys")]


def _check(result: Any, reading: Reading, about: list[str], observed: str) -> Check:
    expectation, found = result.expectation_config, result.result
    identity = reading.dataset.name, expectation.type, expectation.description
    if result.success:
        return Check(*identity, "passed", "", [])
    is_fatal, meta = expectation.severity == FailureSeverity.CRITICAL, expectation.meta or {}
    rows = pd.Index(found.get("partial_unexpected_index_list") or [], dtype="int64")
    examples = reading.show(rows, about if is_fatal else ())
    if "counts_usable" in meta:
        finding, examples = reading.too_many_unusable, reading.set_aside.show(EXAMPLES)
    elif "fault" in meta and "unexpected_count" in found:
        broken, checked = found["unexpected_count"], found["element_count"]
        finding = f"{broken:,} of {checked:,} rows {meta['fault']}"
    else:
        finding = f"The data fails the check that {expectation.description}. {observed}"
    return Check(*identity, "failed" if is_fatal else "warning", finding, examples)


def _observation(result: Any, reading: Reading) -> str:
    """Return a sentence that says what was observed, whether or not the expectation held."""
    expectation, found = result.expectation_config, result.result
    if "counts_usable" in (expectation.meta or {}):
        return f"{reading.set_aside or f'0 of {reading.set_aside.among:,} rows'} are unusable."
    if errors := _errors(result):
        return f"It could not be checked ({errors[0]['exception_message']})."
    if "element_count" in found and "unexpected_count" in found:
        return f"{found['unexpected_count']:,} of {found['element_count']:,} rows break this rule."
    if units := [unit for kind, unit in UNITS.items() if kind in expectation.type]:
        return f"The number of {units[0]} is {found['observed_value']:,}."
    if keys := [key for key in LISTS if found.get(key)]:
        return " ".join(f"{LISTS[key]} {some_of(map(str, found[key]))}." for key in keys)
    if (value := found.get("observed_value")) is not None:
        return f"Found {_readable(value)}."
    return "It holds." if result.success else "It does not hold."


def _readable(value: Any) -> str:
    if isinstance(value, dict):  # such as quantiles and their values
        return "; ".join(f"{name} {_readable(inner)}" for name, inner in value.items())
    if isinstance(value, list):
        return some_of(map(_readable, value))
    return f"{value:,.10g}" if isinstance(value, float) else str(value)
