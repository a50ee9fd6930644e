"""Tables of users' and items' attributes, matched to a log's ids."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from recolab.data import values
from recolab.data.columns import USUAL_NAMES, plain
from recolab.data.dataset import Dataset
from recolab.data.formats.table import Table
from recolab.data.ids import id_keys
from recolab.data.options import DataOptions
from recolab.data.sources import open_attributes
from recolab.errors import InputError

Attributes = str | Path | pd.DataFrame

SHOWN = {
    "title": ("title", "name", *sorted(USUAL_NAMES["title"]), "item", "product", "movie"),
    "genres": ("genres", "genre", "category"),
}


def with_attributes(
    dataset: Dataset,
    users: Attributes | None,
    items: Attributes | Table | None,
    options: DataOptions,
) -> Dataset:
    for role, source, chosen in (
        ("user", users, options.user_col),
        ("item", items, options.item_col),
    ):
        if source is not None:
            table, note = _read(source, role, chosen, dataset.interactions[role], options)
            if role == "item" and dataset.items is not None and "title" not in table:
                table["title"] = id_keys(table["item"]).map(dataset.item_text("title"))
            dataset = replace(dataset, notes=(*dataset.notes, note), **{f"{role}s": table})  # type: ignore[arg-type]
    return dataset


def _read(
    source: Attributes | Table, role: str, chosen: str | None, ids: pd.Series, options: DataOptions
) -> tuple[pd.DataFrame, str]:
    """The table, and a note on how it was matched."""
    names = USUAL_NAMES[role] | {"id", plain(chosen or role)}
    if isinstance(source, pd.DataFrame):
        source = Table.of_frame(source, f"The {role}s table")
    elif not isinstance(source, Table):
        source = open_attributes(Path(source).expanduser(), names | {"title"}, options)
    table, label = source.cells, source.name
    if not source.has_header:
        raise InputError(f"{label} needs a header that names the {role} id and each attribute.")
    known = id_keys(ids.drop_duplicates())

    def count_known(column: str) -> int:
        return int(known.isin(id_keys(table[column].astype("str"))).sum())

    # The column that holds most of the log's ids. In a tie, a bare "id" may only count rows.
    candidates = [column for column in table.columns if plain(column) in names] or list(
        table.columns
    )
    candidates.sort(key=lambda column: (plain(column) != plain(chosen), plain(column) == "id"))
    matches = {column: count_known(column) for column in candidates}
    id_column = max(candidates, key=matches.__getitem__)
    if not matches[id_column]:
        raise InputError(f"{label} has none of the log's {role} ids, such as {known.iloc[0]!r}.")
    if plain(id_column) == "id":
        for rival in table.columns:
            if rival not in candidates and count_known(rival) >= matches[id_column]:
                raise InputError(
                    f"{label}: the {role} could be {id_column!r} or {rival!r}. "
                    f"Give the right one the header {role}_id."
                )

    table = table.dropna(subset=id_column)
    own_ids = values.parse_ids(table.pop(id_column), source.typed)
    # A column of mixed types, as JSON may have, could not be stored.
    table = table.infer_objects()
    for column in table.columns[table.dtypes.map(pd.api.types.is_object_dtype)]:
        table[column] = id_keys(table[column].map(_joined).astype("str"))
    by_plain_name = {plain(column): column for column in reversed(table.columns)}
    renames = {role: f"{role}_attribute"}
    for shown, names_in_use in SHOWN.items():
        if columns := [by_plain_name[name] for name in names_in_use if name in by_plain_name]:
            renames[shown if shown in table else columns[0]] = shown
    table = table.rename(columns=renames)
    table.insert(0, role, own_ids)
    note = f"{label} describes {matches[id_column]:,} of {len(known):,} {role}s, by {id_column!r}."
    return table.drop_duplicates(role, keep="last").reset_index(drop=True), note


def _joined(cell: Any) -> Any:
    """A list as a text file would have it: Action|Comedy."""
    return "|".join(map(str, cell)) if pd.api.types.is_list_like(cell) else cell
