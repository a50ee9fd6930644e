"""From a dataset's name, a file or a DataFrame to a `Dataset`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from recolab.data import values
from recolab.data.attributes import with_attributes
from recolab.data.columns import assign_roles, header_names
from recolab.data.dataset import Dataset
from recolab.data.named import NAMED, fetch
from recolab.data.options import DataOptions
from recolab.data.tables import Table, numbered, read_table
from recolab.errors import InputError

Source = Table | Dataset

# What a value must be for its row to be usable.
REQUIREMENTS = {
    "user": "every row has a user",
    "item": "every row has an item",
    "rating": "every rating is a number",
    "time": "every time is a date or a timestamp (--time-format says how dates are written)",
    "label": "every label is 0 or 1",
}


@dataclass(frozen=True)
class Reading:
    """A dataset that may hold nulls, beside its rows as they were written."""

    dataset: Dataset
    written: pd.DataFrame

    def show(self, labels: list[Any]) -> list[str]:
        """Some rows, for a message about them."""
        rows = self.written.loc[labels].astype(object)
        return [
            f"{rows.index.name} {label}: "
            + ", ".join(f"{name}={'(empty)' if pd.isna(cell) else cell}" for name, cell in row)
            for label, row in ((label, row.items()) for label, row in rows.iterrows())
        ]

    def checked(self) -> Dataset:
        rows = self.dataset.interactions
        for column, requirement in REQUIREMENTS.items():
            if column in rows and (bad := rows.index[rows[column].isna()]).size:
                raise InputError(
                    f"{self.dataset.name}: expected that {requirement}, but {len(bad):,} of "
                    f"{len(rows):,} rows fail. Mend or remove them:\n  "
                    + "\n  ".join(self.show(list(bad[:3])))
                )
        return replace(self.dataset, interactions=rows.reset_index(drop=True))


def read(
    source: Source, users: Table | None = None, items: Table | None = None, **options: Any
) -> Dataset:
    """Read a dataset's name, a CSV or Parquet path, or a DataFrame.

    `users` and `items` are tables of attributes; `options` are the data options.
    """
    checked = DataOptions.check(options, "read")
    if not isinstance(source, Source):
        raise InputError(f"Data is a name, a path or a DataFrame, not a {type(source).__name__}.")
    if isinstance(source, Dataset):
        if options:
            raise InputError("Data options apply to a name, a path or a DataFrame, not a Dataset.")
        dataset = source
    elif isinstance(source, str) and source in NAMED:
        dataset = read_named(source, fetch(source), checked).checked()
    else:
        dataset = read_interactions(source, checked).checked()
    return with_attributes(dataset, users, items, checked)


def locate(source: str) -> Path:
    """The file or folder that a name or a path stands for."""
    if source in NAMED:
        return fetch(source)
    if not (path := Path(source).expanduser()).exists():
        raise InputError(f"{source} is neither a file nor a dataset's name ({', '.join(NAMED)}).")
    return path


def read_named(name: str, folder: Path, options: DataOptions) -> Reading:
    named = NAMED[name]
    tables = named.read(folder)
    written = numbered(tables["interactions"])
    reading = _interpret(written, name, options, typed=True)
    context = written.drop(columns=reading.written.columns)
    dataset = replace(
        reading.dataset,
        interactions=reading.dataset.interactions.join(context),
        users=tables.get("users"),
        items=tables.get("items"),
        file_order=options.order == "file" if options.order else named.file_order,
        simulated=named.simulated,
        rating_range=options.rating_range or named.rating_range,
        notes=(named.credit,),
    )
    return replace(reading, dataset=dataset)


def read_interactions(source: Table, options: DataOptions) -> Reading:
    if isinstance(source, pd.DataFrame):
        return _interpret(numbered(source), "the DataFrame", options, typed=True)
    path = locate(str(source)) if isinstance(source, str) else Path(source)
    table, has_header = read_table(path, header_names(options))
    reading = _interpret(table, path.name, options, typed=table.index.name == "row")
    if has_header:
        return reading
    note = f"{path.name} has no header, so it was read as {', '.join(table.columns)}."
    return replace(reading, dataset=replace(reading.dataset, notes=(note,)))


def _interpret(table: pd.DataFrame, name: str, options: DataOptions, typed: bool) -> Reading:
    roles = assign_roles(table.columns, options, name)
    if table.empty:
        raise InputError(f"{name} has no rows.")
    if repeated := set(roles.values()) & set(table.columns[table.columns.duplicated()]):
        raise InputError(f"{name} has two columns named {repeated.pop()!r}. Rename one.")
    parsers = {
        "user": lambda column: values.parse_ids(column, typed),
        "item": lambda column: values.parse_ids(column, typed),
        "rating": values.parse_numbers,
        "time": lambda column: values.parse_times(column, options.time_format, name),
        "label": values.parse_labels,
    }
    rows = pd.DataFrame({role: parsers[role](table[column]) for role, column in roles.items()})
    note = f"Read {name} with " + ", ".join(f"{c!r} as the {role}" for role, c in roles.items())
    if unused := [column for column in table.columns if column not in roles.values()]:
        note += f"; not used: {', '.join(map(repr, unused))}"
    dataset = Dataset(
        rows,
        name=name,
        file_order=options.order == "file",
        simulated=table.attrs.get("simulated", False),
        rating_range=options.rating_range,
        notes=(f"{note}.",),
    )
    return Reading(dataset, table[list(dict.fromkeys(roles.values()))])
