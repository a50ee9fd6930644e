"""The expectations that a user adds in the config."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import pandas as pd
from great_expectations.expectations.registry import (
    get_expectation_impl,
    list_registered_expectation_implementations,
)

from recolab.data.ids import id_keys
from recolab.data.parsing import values
from recolab.data.parsing.columns import find_column
from recolab.data.parsing.times import parse_bound, parse_times
from recolab.errors import InputError
from recolab.ingest.inference import Reading
from recolab.schema import suggest

COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
BOUNDS = ("min_value", "max_value")
RUN_AS_CODE = ("row_condition", "condition_parser")
COMPARED_AS_TEXT = ("regex", "length", "format", "json")


def expectations(
    entries: Sequence[dict[str, Any]], reading: Reading, rows: pd.DataFrame
) -> tuple[pd.DataFrame, list[Any]]:
    """Return `rows` with any other columns that the entries name, and the built expectations."""
    built = []
    for entry in entries:
        arguments = dict(entry)
        kind = _checked_type(arguments.pop("type", None))
        if refused := [key for key in RUN_AS_CODE if key in arguments]:
            raise InputError(f"expectations: {refused[0]} would be run as code. Use --where.")
        for name in _columns_of(arguments):
            if name not in rows:
                rows = rows.assign(**{name: _column(name, reading, kind, arguments)})
        # The description reaches the report, and the other arguments may be users' ids.
        is_about_users = reading.roles["user"] in table_columns(arguments, reading)
        shown = COLUMN_KEYS if is_about_users else arguments
        given = ", ".join(f"{key}={arguments[key]}" for key in shown if key in arguments)
        arguments.setdefault("description", f"{kind.removeprefix('expect_')}({given}) holds")
        try:
            if any(rows[name].dtype.kind == "M" for name in _columns_of(arguments)):
                for key in filter(arguments.get, BOUNDS):
                    arguments[key] = parse_bound(str(arguments[key]))
            built.append(get_expectation_impl(kind)(**arguments))
        except (ValueError, TypeError) as error:
            raise InputError(f"expectations: {kind}: {' '.join(str(error).split())}") from None
    return rows, built


def _columns_of(arguments: Mapping[str, Any]) -> list[str]:
    named = (arguments[key] for key in COLUMN_KEYS if key in arguments)
    return [str(name) for one in named for name in (one if isinstance(one, list) else [one])]


def table_columns(arguments: Mapping[str, Any], reading: Reading) -> list[str]:
    """Return the file's columns that an expectation names, by their headers or their roles."""
    # A label that --positive made has no column of its own.
    made = set(reading.dataset.interactions) - {*reading.roles, *reading.table.columns}
    return [_header(name, reading) for name in _columns_of(arguments) if name not in made]


def _header(name: str, reading: Reading) -> str:
    own = reading.roles.get(name) if name not in reading.table.columns else None
    return own or find_column(reading.table.columns, name, "expectations", reading.table.name)


def _checked_type(name: object) -> str:
    known = [kind for kind in list_registered_expectation_implementations() if "query" not in kind]
    if not isinstance(name, str):
        raise InputError("expectations: each needs a `type`, such as expect_column_to_exist.")
    if name not in known or not name.startswith("expect_"):
        raise InputError(f"expectations: there is no type {name!r}. {suggest(name, known)}")
    if name.startswith("expect_table_column"):  # it would see only the columns that are validated
        raise InputError(f"expectations: in place of {name}, use expect_column_to_exist.")
    return name


def _column(name: str, reading: Reading, kind: str, arguments: Mapping[str, Any]) -> pd.Series:
    """Parse a column as the type that the expectation compares it with, or else as numbers."""
    table, rows = reading.table, reading.dataset.interactions
    column, members = _header(name, reading), arguments.get("value_set")
    cells = values.plain_cells(table.written(table.cells.loc[rows.index, [column]])[column])
    types = set(map(type, members)) if isinstance(members, list) else set()
    if str in types or any(word in kind for word in COMPARED_AS_TEXT):
        return id_keys(cells)
    if roles := [role for role in rows.columns if reading.roles.get(role) == column]:
        return rows[roles[0]]
    if any(isinstance(arguments.get(key), str | date) for key in BOUNDS):
        parsed = parse_times(cells, reading.options.time_format, table.name)[0]
    elif types == {bool}:
        parsed = values.parse_labels(cells, table.name).astype("boolean")
    else:
        parsed = values.parse_numbers(cells, reading.options.decimal, table.name)
    return parsed if (parsed.notna() | values.is_missing(cells, parsed)).all() else cells
