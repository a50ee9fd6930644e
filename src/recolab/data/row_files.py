"""The Parquet files that hold a log's rows. They are read in batches, so no second copy is made."""

from pathlib import Path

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
    empty, n_rows = no_rows(paths[0]), sum(map(count_rows, paths))
    found = {}
    for name in empty.filter(columns or empty.columns):
        kind = empty[name].dtype
        if isinstance(kind, np.dtype) and kind.kind != "O":
            found[name] = _filled(np.empty(n_rows, kind), name, paths)
        else:
            parts = (pd.read_parquet(path, columns=[name])[name] for path in paths)
            found[name] = pd.concat(parts, ignore_index=True)
    pa.default_memory_pool().release_unused()
    return pd.DataFrame(found, copy=False)


def rows_of_users(path: Path, users: pd.Series) -> pd.DataFrame:
    """Return the rows of a few users, without ever holding the others."""
    with pq.ParquetFile(path, pre_buffer=False) as file:
        batches = (batch.to_pandas() for batch in file.iter_batches(ROWS_IN_A_BATCH))
        return pd.concat([no_rows(path), *(rows[rows["user"].isin(users)] for rows in batches)])


def _filled(array: np.ndarray, name: str, paths: tuple[Path, ...]) -> pd.Series:
    start = 0
    for path in paths:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(ROWS_IN_A_BATCH, columns=[name], use_threads=False):
                array[start : start + len(batch)] = batch[name].to_numpy(zero_copy_only=False)
                start += len(batch)
    return pd.Series(array, copy=False)
