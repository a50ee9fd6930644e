"""Taking each row's value, such as its unit price, from the items' table."""

from dataclasses import replace

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.ids import id_keys
from recolab.data.parsing import values
from recolab.data.parsing.columns import find_column, has_column, listing, some_of
from recolab.data.parsing.features import parse_amounts
from recolab.errors import InputError
from recolab.ingest.inference import Reading

FLAG = "--value-col"
TABLE = "The items table"


def with_item_values(
    dataset: Dataset, reading: Reading, items: pd.DataFrame | None, name: str
) -> Dataset:
    """Give the rows of `dataset`, which came from `reading`, their item's value in a column."""
    rows = dataset.interactions
    if items is None or not has_column(list(items.columns), name):
        others = "No table of items was given (--items)."
        if items is not None:
            others = f"The items table has none either. Its columns are: {some_of(items.columns)}."
        own = listing(reading.table.columns)
        raise InputError(f"{dataset.name} has no column {name!r} ({FLAG}). {own} {others}")
    column = find_column(list(items.columns), name, FLAG, TABLE)
    cells = values.plain_cells(items[column].reset_index(drop=True))
    amounts = parse_amounts(cells, reading.options, TABLE)
    keys = id_keys(items.index.to_series()).reset_index(drop=True)
    if len(unread := cells[amounts.isna() & ~values.is_missing(cells, amounts)]):
        raise InputError(
            f"{TABLE}: {len(unread):,} values of {column!r} ({FLAG}) are not numbers, such as "
            f"{unread.iloc[0]!r} for item {keys[unread.index[0]]}. Correct them, or empty them."
        )
    by_key = amounts.groupby(keys).last()
    found = values.by_distinct(rows["item"], lambda ids: id_keys(ids).map(by_key).astype(float))
    notes = [f"The value of a unit is the items' {column!r} ({FLAG})."]
    if count := found.isna().sum():
        notes.append(f"Rows with no value, which were given 0: {count:,}.")
    return replace(
        dataset, interactions=rows.assign(value=found.fillna(0)), notes=(*dataset.notes, *notes)
    )
