"""Parquet and JSON, the formats that store their columns' names and types."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import FileMetaData, ParquetFile

from recolab.data.options import DataOptions
from recolab.data.parsing import compact
from recolab.data.parsing.columns import some_of
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.ingest.formats.parts import Part
from recolab.ingest.formats.text import Text
from recolab.memory import require_memory

PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
MEMORY_PER_ROW, MEMORY_PER_VALUE = 60, 16  # in bytes, at the peak of reading a log
RARE_SHARE, MOST_RARE_FIELDS = 0.01, 100
ROWS_IN_A_BATCH = 2**20
# With NumPy's own types, a column of numbers with a gap would become floats, and round long ids.
NULLABLE = {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
    + ["Float32", "Float64", "boolean"]
}


def read_parquet(part: Part) -> Table:
    try:
        with part.seekable() as stream:
            file = ParquetFile(stream, pre_buffer=False)
            require_memory(_bytes_needed(file.metadata), part.name)
            frame = _in_batches(file).to_pandas(types_mapper=NULLABLE.get, split_blocks=True)
        frame.attrs = json.loads((file.schema_arrow.metadata or {}).get(b"PANDAS_ATTRS", "{}"))
    except MemoryError:  # the estimate misses long text that Parquet stores only once
        raise InputError(
            f"Memory is short: {part.name} does not fit. Use a part of it, or a larger machine."
        ) from None
    except (pa.ArrowException, OSError) as error:
        why = str(error).rpartition(": ")[2]
        raise InputError(f"{part.name} is not a whole Parquet file. {why} Copy it again.") from None
    pa.default_memory_pool().release_unused()
    return Table.of_frame(frame, part.name, "Parquet")


def _in_batches(file: ParquetFile) -> pa.Table:
    """Read the file, and keep each batch's text as a dictionary."""
    schema = file.schema_arrow
    texts = [n for n, kind in enumerate(schema.types) if kind in (pa.string(), compact.TEXT)]
    batches: list[list[pa.Array]] = [[pa.nulls(0, kind)] for kind in schema.types]
    for batch in file.iter_batches(ROWS_IN_A_BATCH):
        for number, column in enumerate(batch.columns):
            batches[number].append(column.dictionary_encode() if number in texts else column)
    columns = [
        compact.joined(own) if number in texts else pa.chunked_array(own[1:], own[0].type)
        for number, own in enumerate(batches)
    ]
    return pa.table(columns, schema.names, metadata=schema.metadata)


def _bytes_needed(footer: FileMetaData) -> int:
    """Estimate the memory from the counts of rows and values, as the file's size says little."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    n_values = sum(g.column(n).num_values for g in groups for n in range(footer.num_columns))
    return int(MEMORY_PER_ROW * footer.num_rows + MEMORY_PER_VALUE * n_values)


def read_json(part: Part, options: DataOptions) -> Table:
    """Read an object on each line, or one array of objects. A nested field is outer.inner."""
    text = Text.of(part, options.encoding).whole()
    if is_array := text.lstrip().startswith("["):
        records = dict(enumerate(_parsed(text, 1, part), start=1))
    else:
        lines = enumerate(text.split("\n"), start=1)
        records = {number: _parsed(line, number, part) for number, line in lines if line.strip()}
    unit = "record" if is_array else "line"
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f'{part.name}: {unit} {number} is not an object like {{"user": 1}}.')
    rows = [dict(_flat(record)) for record in records.values()]
    fields, keyed = _fields(rows)
    require_memory(len(rows) * (MEMORY_PER_ROW + MEMORY_PER_VALUE * len(fields)), part.name)
    # Keep objects, since a column of numbers with a gap would become floats, and round long ids.
    cells = pd.DataFrame(rows, columns=fields, dtype=object)
    objects = some_of(repr(name) if name else "the records" for name in keyed)
    notes = (f"The rare keys of {objects} are values, so they are not columns.",) if keyed else ()
    numbers = np.array(list(records))
    return Table.of(part.name, cells, unit, numbers, typed=True, form="JSON", notes=notes)


def _fields(rows: list[dict[str, Any]]) -> tuple[list[str], list[str]]:
    """Return the fields that become columns, and the objects whose rare keys do not.

    An object that is keyed by id, as a cart may be, would make a column for each id.
    """
    uses = Counter(field for row in rows for field in row)
    owners = {
        field: field.partition(".")[0] if "." in field else ""
        for field, count in uses.items()
        if count < RARE_SHARE * len(rows)
    }
    keyed = {o: None for o, count in Counter(owners.values()).items() if count > MOST_RARE_FIELDS}
    return [field for field in uses if owners.get(field) not in keyed], list(keyed)


def _parsed(text: str, first_line: int, part: Part) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line, cause = first_line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
        raise InputError(
            f"{part.name}: line {line:,} is not whole JSON ({cause}). Mend it, so that the file "
            "has one object on each line, or one array of objects."
        ) from None


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
