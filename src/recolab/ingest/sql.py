"""Writing the rows of a query to a Parquet file. Nothing is ever committed to the database."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import URL, Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from recolab.errors import DownloadError, InputError
from recolab.memory import require_memory
from recolab.redaction import redact_url

ROWS_IN_A_BATCH = 2**16
PLAIN_TYPES = (str, int, float, bytes, date, list, type(None))
READ_ONLY = {"postgresql": "SET TRANSACTION READ ONLY", "sqlite": "PRAGMA query_only = ON"}
CONNECT_SECONDS = 20


def write_query(url: str, query: str, target: Path) -> None:
    source = redact_url(url)
    with _connected(url, source) as connection:
        try:
            names, batches = _read(connection, query, source)
        except DBAPIError as error:
            kind = DownloadError if error.connection_invalidated else InputError
            raise kind(f"{source} refused the query: {_cause(error)}") from None
    if not batches:
        raise InputError(f"The query gave no rows from {source}.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The query gives two columns named {repeated[0]!r}. Rename one with AS.")
    table = pa.table(list(map(_joined, zip(*batches, strict=True))), names)
    if not re.search(r"(?i)\border\s+by\b", query):
        # A database may give the same rows in any order, and they must have one hash.
        keys = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
        table = table.sort_by([(name, "ascending") for name in keys]) if keys else table
    pq.write_table(table.combine_chunks(), target)


@contextmanager
def _connected(url: str, source: str) -> Iterator[Connection]:
    try:
        address = _with_timeout(make_url(re.sub("^postgres://", "postgresql://", url)))
        engine = create_engine(address, poolclass=NullPool)
    except ImportError as error:
        raise InputError(f"{source} needs its database's driver. Install {error.name}.") from None
    except (ArgumentError, ValueError):
        raise InputError(
            f"{source} is not the URL of a known database or file system. Write it as in "
            "postgresql://HOST/DATABASE, with any user and password before the host. An @ in a "
            "password is written %40."
        ) from None
    if engine.name == "sqlite" and not Path(address.database or "").is_file():
        raise InputError(  # SQLite would create it
            f"The database {address.database} is missing. Write a path as in sqlite:///shop.db or "
            "sqlite:////data/shop.db."
        )
    try:
        connection = engine.connect()
    except DBAPIError as error:
        raise DownloadError(f"Cannot connect to {source}: {_cause(error)}") from None
    with connection:
        if statement := READ_ONLY.get(engine.name):
            connection.exec_driver_sql(statement)
        yield connection


def _with_timeout(address: URL) -> URL:
    if address.get_driver_name().startswith("psycopg") and "connect_timeout" not in address.query:
        return address.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
    return address


def _read(connection: Connection, query: str, source: str) -> tuple[list[str], list[list[Any]]]:
    """Return the columns' names, and their arrays in each batch of rows."""
    # With no parameters, the % of a LIKE and the : of a time reach the database as they are.
    options = {"stream_results": True, "no_parameters": True}
    result, batches, size = connection.exec_driver_sql(query, execution_options=options), [], 0
    if not result.returns_rows:
        raise InputError("The query returns no table. Write it as in SELECT * FROM orders.")
    for rows in result.partitions(ROWS_IN_A_BATCH):
        batches.append(list(map(_array, zip(*rows, strict=True))))
        size += sum(array.nbytes for array in batches[-1])
        require_memory(2 * size, source)  # for the sorted copy
    return list(result.keys()), batches


def _array(cells: Sequence[Any]) -> pa.Array:
    if not all(issubclass(kind, PLAIN_TYPES) for kind in set(map(type, cells))):
        cells = list(map(_plain, cells))
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(cells)
    # A column of SQLite may mix numbers and text.
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _plain(cell: Any) -> Any:
    """Convert a NUMERIC so that a long id keeps its digits, and such things as a UUID to text."""
    if isinstance(cell, Decimal):
        return int(cell) if cell.is_finite() and cell == int(cell) else float(cell)
    if isinstance(cell, memoryview):
        return bytes(cell)
    return cell if isinstance(cell, PLAIN_TYPES) else str(cell)


def _joined(arrays: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Give one column's batches a common type."""
    with suppress(pa.ArrowException):
        tables = [pa.table([array], ["cells"]) for array in arrays]
        return pa.concat_tables(tables, promote_options="permissive")["cells"]
    return pa.chunked_array([array.cast(pa.string()) for array in arrays])


def _cause(error: DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0]
