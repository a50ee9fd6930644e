"""The Parquet files that hold a log's rows. They are read in batches, so no second copy is made."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

ROWS_IN_A_BATCH = 2**18


def write_rows(rows: pd.DataFrame, path: Path) -> None:
    # Packed differences are quicker than a dictionary for ids and times, and no larger.
    packed = [
        str(name) for name, kind in rows.dtypes.items() if kind == "int64" or kind.kind == "M"
    ]
    rows.to_parquet(
        path,
        index=False,
        use_dictionary=[name for name in rows.columns if name not in packed],
        column_encoding=dict.fromkeys(packed, "DELTA_BINARY_PACKED"),
    )


def count_rows(path: Path) -> int:
    return int(pq.read_metadata(path).num_rows)


def time_range(path: Path) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Return the first and the last of a file's times, which its footer holds."""
    footer = pq.read_metadata(path)
    column = [footer.schema.column(n).path for n in range(footer.num_columns)].index("time")
    groups = [footer.row_group(n).column(column).statistics for n in range(footer.num_row_groups)]
    return pd.Timestamp(min(g.min for g in groups)), pd.Timestamp(max(g.max for g in groups))


def no_rows(path: Path) -> pd.DataFrame:
    """Return a file's columns, with their types and no rows."""
    empty: pd.DataFrame = pq.read_schema(path).empty_table().to_pandas()
    return empty


def read_rows(*paths: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Return the rows of files that are alike, one after another, with any of `columns`."""
    empty, n_rows, start = no_rows(paths[0]), sum(map(count_rows, paths)), 0
    kinds = dict(empty.filter(columns or empty.columns).dtypes.items())
    plain = [name for name, kind in kinds.items() if isinstance(kind, np.dtype) and kind != "O"]
    found: dict[Any, Any] = {name: np.empty(n_rows, kinds[name]) for name in plain}
    for batch in _batches(paths, plain):
        for name in plain:
            found[name][start : start + len(batch)] = batch[name].to_numpy(zero_copy_only=False)
        start += len(batch)
    if others := [name for name in kinds if name not in plain]:  # Arrow's own memory holds text
        tables = (pq.ParquetFile(path).read(others).to_pandas() for path in paths)
        found |= dict(pd.concat(tables, ignore_index=True).items())
    pa.default_memory_pool().release_unused()
    return pd.DataFrame({name: found[name] for name in kinds}, copy=False)


def rows_of_users(path: Path, users: pd.Series) -> pd.DataFrame:
    """Return the rows of a few users, without ever holding the others."""
    tables = (batch.to_pandas() for batch in _batches([path]))
    return pd.concat([no_rows(path), *(rows[rows["user"].isin(users)] for rows in tables)])


def _batches(paths: Sequence[Path], columns: list[Any] | None = None) -> Iterator[pa.RecordBatch]:
    for path in paths:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            yield from file.iter_batches(ROWS_IN_A_BATCH, columns=columns)
