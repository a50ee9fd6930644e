"""Reading a table of items for a model that is already trained."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from recolab.data.options import DataOptions
from recolab.data.parsing.values import parse_ids
from recolab.data.side_tables import id_header
from recolab.errors import InputError


def read_catalogue(source: str | Path | pd.DataFrame, trained_header: str | None) -> pd.DataFrame:
    """Return the table, indexed by id. `trained_header` is what its id column was called."""
    if find_spec("recolab.ingest") or isinstance(source, pd.DataFrame):
        from recolab.ingest.attributes import by_id, open_table

        table = open_table(source, "item", trained_header, DataOptions())
        rows = by_id(table, id_header(table.columns, "item", trained_header, table.name))
    else:
        rows = _plain(Path(source).expanduser(), trained_header)
    if len(rows) == 0:
        name = "The catalogue" if isinstance(source, pd.DataFrame) else source
        raise InputError(f"{name} has no items. Export it again.")
    return rows


def _plain(path: Path, trained_header: str | None) -> pd.DataFrame:
    """An exported bundle has none of the file readers, which would not fit in it."""
    try:
        if is_parquet := path.suffix.lower() in (".parquet", ".pq"):
            table = pd.read_parquet(path)
            table = table.reset_index() if any(table.index.names) else table
        else:
            table = pd.read_csv(path, dtype="str", keep_default_na=False, index_col=False)
            if table.apply(lambda cells: cells.str.contains("\n")).any(axis=None):
                raise ValueError("A cell runs over several lines, as after a stray quote.")
            table = table.apply(lambda cells: cells.str.strip()).rename(columns=str.strip)
            table = table.mask(table == "")
        header = id_header(list(table.columns), "item", trained_header, path.name)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read {path}: {error}\nAn exported server reads only Parquet, or CSV in UTF-8 "
            "with commas and a header on its first line."
        ) from None
    table = table.dropna(subset=header)
    table = table.drop_duplicates(header, keep="last")
    return table.drop(columns=header).set_axis(pd.Index(parse_ids(table[header], is_parquet)))
