"""Running expectations on a log, and reading their results."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.metadata_types import FailureSeverity

from recolab.data.parsing.columns import some_of
from recolab.ingest.inference import EXAMPLES, Reading
from recolab.validation import built_in, data_docs, own_expectations
from recolab.validation.verdict import Check

UNITS = {"table_row_count": "rows", "unique_value_count": "distinct values"}

# This one sets its own level, and announces each scratch folder.
logging.getLogger("great_expectations.data_context.types.base").setLevel(logging.WARNING)


def validate(
    reading: Reading, trains: bool, own: Sequence[dict[str, Any]] = ()
) -> tuple[list[Check], str]:
    """Return the checks and their Data Docs page. Only data that `trains` needs a least volume.

    Both are passed around, so they give line numbers in place of rows, and name no user.
    """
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
        check = _check(result, reading, about)
        checked.append(data_docs.Row(check, about, _observation(result, reading)))
    name = reading.dataset.name + (" (simulated)" if reading.dataset.simulated else "")
    return [row.check for row in checked], data_docs.render(name, checked)


def batch_of(rows: pd.DataFrame) -> Any:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return (
        context.data_sources.add_pandas("recolab")
        .add_dataframe_asset("interactions")
        .add_batch_definition_whole_dataframe("usable rows")
        .get_batch({"dataframe": rows})
    )


def _hide_ids(result: Any) -> None:
    """Remove whatever could be a user's id from the result of an expectation about users."""
    if not re.search("count|proportion", result.expectation_config.type):
        result.result.pop("observed_value", None)
    if "element_count" not in result.result:
        result.result.pop("partial_unexpected_list", None)
        result.result.pop("partial_missing_list", None)
    for error in _errors(result):
        error |= {"exception_message": "it does not apply to ids", "exception_traceback": ""}


def _errors(result: Any) -> list[Any]:
    return [error for error in result.exception_info.values() if hasattr(error, "keys")]


def _check(result: Any, reading: Reading, about: list[str]) -> Check:
    expectation, found = result.expectation_config, result.result
    gates = expectation.severity == FailureSeverity.CRITICAL
    rows = pd.Index(found.get("partial_unexpected_index_list") or [], dtype="int64")
    examples = reading.show(rows, about if gates else ())
    if expectation.description == reading.usable_requirement:
        finding, examples = f"{reading.set_aside} are", reading.set_aside.show(EXAMPLES)
    elif errors := _errors(result):
        finding = f"it could not be checked ({errors[0]['exception_message']})"
    elif "element_count" in found and "unexpected_count" in found:
        finding = f"{found['unexpected_count']:,} of {found['element_count']:,} rows do not"
    else:
        finding = _found(found) or "it does not"
    return Check(
        reading.dataset.name,
        expectation.type,
        expectation.description,
        "passed" if result.success else "failed" if gates else "warning",
        "" if result.success else finding,
        [] if result.success else examples,
    )


def _observation(result: Any, reading: Reading) -> str:
    """Say what was observed in the terms of the expectation's sentence, whether or not it held."""
    expectation, found = result.expectation_config, result.result
    if expectation.description == reading.usable_requirement:  # it counts the usable rows
        unusable = reading.set_aside
        return f"{unusable or f'0 of {unusable.among:,} rows'} are unusable."
    if errors := _errors(result):
        return f"It could not be checked ({errors[0]['exception_message']})."
    if "element_count" in found and "unexpected_count" in found:
        return f"{found['unexpected_count']:,} of {found['element_count']:,} rows break this rule."
    if units := [unit for kind, unit in UNITS.items() if kind in expectation.type]:
        return f"The number of {units[0]} is {found['observed_value']:,}."
    text = _found(found) or ("it holds" if result.success else "it does not hold")
    return f"{text[0].upper()}{text[1:]}."


def _found(found: dict[str, Any]) -> str:
    """Describe the result of an expectation about a whole column, such as its distinct values."""
    lists = {"found": "partial_unexpected_list", "did not find": "partial_missing_list"}
    parts = [
        f"{verb} {some_of(map(str, found[key]))}" for verb, key in lists.items() if found.get(key)
    ]
    if not parts and (value := found.get("observed_value")) is not None:
        return f"found {_readable(value)}"
    return " and ".join(parts)


def _readable(value: Any) -> str:
    if isinstance(value, dict):  # such as quantiles and their values
        return "; ".join(f"{name} {_readable(inner)}" for name, inner in value.items())
    if isinstance(value, list):
        return some_of(map(_readable, value))
    return f"{value:,.10g}" if isinstance(value, float) else str(value)
