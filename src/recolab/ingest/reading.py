"""Reading a dataset's name, a path or a DataFrame into a `Dataset`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import COLUMN_ROLES, NO_COLUMN, has_column
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.ingest.attributes import Attributes, with_attributes, with_table
from recolab.ingest.fees import fee_notes
from recolab.ingest.formats.parts import is_pattern
from recolab.ingest.inference import Reading, interpret
from recolab.ingest.item_values import with_item_values
from recolab.ingest.named import NAMED, OWN_COPY, fetch
from recolab.ingest.origins import LOG, origins_of
from recolab.ingest.rules import with_rules
from recolab.ingest.sources import open_log
from recolab.types import SIDES

DataSource = Attributes | Dataset


def read(
    source: DataSource,
    users: Attributes | None = None,
    items: Attributes | None = None,
    **options: Any,
) -> Dataset:
    """Read a dataset's name, a DataFrame, a file, a folder or a pattern of parts, or a URL.

    `users` and `items` are tables of attributes; `options` are the data options.
    """
    checked = DataOptions.check(options, "read")
    if not isinstance(source, DataSource):
        raise InputError(f"Data is a name, a path or a DataFrame, not a {type(source).__name__}.")
    if options and isinstance(source, Dataset):
        raise InputError("Data options apply to a name, a path or a DataFrame, not a Dataset.")
    places: dict[str, Any] = {LOG: source, "users": users, "items": items}
    if not (origins := origins_of(places, checked.queries)):
        return _read(source, users, items, checked)
    with TemporaryDirectory() as scratch:
        places |= {role: origin.fetch(Path(scratch, role)) for role, origin in origins.items()}
        return _read(places[LOG], places["users"], places["items"], checked)


def _read(
    source: DataSource, users: Attributes | None, items: Attributes | None, checked: DataOptions
) -> Dataset:
    if isinstance(source, Dataset):
        return with_attributes(source, users, items, checked)
    if isinstance(source, pd.DataFrame):
        reading = interpret(Table.of_frame(source, "the DataFrame"), checked)
    elif isinstance(source, str) and source in NAMED:
        reading = read_named(source, fetch(source), checked)
    else:
        reading = read_path(own_path(source), checked)
    return completed(reading, users, items, checked)[0]


def completed(
    reading: Reading,
    users: Attributes | None,
    items: Attributes | None,
    options: DataOptions,
    test: Reading | None = None,
) -> tuple[Dataset, Dataset | None]:
    """Check the log and any test file, and add what the tables of attributes hold."""
    dataset, given = reading.checked(), test.checked() if test else None
    if (name := reading.options.value_col or NO_COLUMN).lower() != NO_COLUMN:
        if items is not None:
            dataset, items = with_table(dataset, "item", items, options), None
        table = dataset.attribute_tables.get("item")
        # A named dataset only implies its column, and the user's own table may not have it.
        if options.value_col or (table is not None and has_column(list(table.columns), name)):
            if "value" not in dataset.interactions:
                dataset = with_item_values(dataset, reading, table, name)
            if test and given and "value" not in given.interactions:
                given = with_item_values(given, test, table, name)
    dataset = with_rules(with_attributes(dataset, users, items, options, given), options)
    return replace(dataset, notes=(*dataset.notes, *fee_notes(dataset))), given


def own_path(source: str | Path) -> Path:
    """Return the path of the user's file, folder or pattern, or raise if nothing is there."""
    if (path := Path(source).expanduser()).exists() or is_pattern(path):
        return path
    if wanted := OWN_COPY.get(str(source)):
        raise InputError(f"{source} cannot be downloaded. Pass your own copy: {wanted}.")
    if path.suffix:
        raise InputError(f"{source} is missing. Check its spelling, and the working directory.")
    raise InputError(f"{source} is neither a file nor a dataset's name ({', '.join(NAMED)}).")


def read_path(path: Path, options: DataOptions, log: Reading | None = None) -> Reading:
    """Read a log or, if the `log` is given, its test file."""
    table, catalogue = open_log(path, options)
    reading = interpret(table, options, log)
    if catalogue is None:
        return reading
    return replace(reading, dataset=with_table(reading.dataset, "item", catalogue, options))


def read_named(name: str, folder: Path, options: DataOptions) -> Reading:
    named = NAMED[name]
    tables = named.read(folder)
    implied = {
        "rating_range": named.rating_range,
        "order": "file" if named.file_order else None,
        "positive": named.positive,
        "value_col": named.value_col,
    }
    table = replace(Table.of_frame(tables.pop("interactions"), name), implied=implied)
    reading = interpret(table, options)
    rows = reading.dataset.interactions
    others = table.cells.drop(
        columns=[*COLUMN_ROLES, *rows, *reading.roles.values()], errors="ignore"
    )
    if (test := tables.get("rating_test")) is not None:
        tables["rating_test"] = read(test, exclude_items=options.exclude_items).interactions
    by_id = {r: tables[f"{r}s"].set_index(r).rename_axis(None) for r in SIDES if f"{r}s" in tables}
    dataset = replace(
        reading.dataset,
        interactions=rows.join(others),
        attribute_tables=by_id,
        simulated=named.simulated,
        is_research=not named.simulated,
        notes=(named.credit, *reading.row_notes),
        **tables,  # type: ignore[arg-type]
    )
    return replace(reading, dataset=dataset)
