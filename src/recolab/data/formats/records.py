"""Formats that name and type their own columns: Parquet and JSON."""

import json
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import ArrowException

from recolab.data.formats.delimited import decode
from recolab.data.formats.parts import Part
from recolab.data.formats.table import Table
from recolab.data.options import DataOptions
from recolab.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def read_parquet(part: Part) -> Table:
    try:
        frame = pd.read_parquet(BytesIO(part.content), dtype_backend="numpy_nullable")
    except (ArrowException, OSError) as error:
        cause = str(error).rpartition(": ")[2]
        raise InputError(
            f"{part.name} is not a whole Parquet file. {cause} Copy it again."
        ) from None
    return Table.of_frame(frame, part.name, "Parquet")


def read_json(part: Part, options: DataOptions) -> Table:
    """An object on each line, or one array of objects. A nested field is named outer.inner."""
    text = decode(part, options.encoding)[0].decode()
    if is_array := text.lstrip().startswith("["):
        records = dict(enumerate(_parsed(text, 1, part), start=1))
    else:
        lines = enumerate(text.split("\n"), start=1)
        records = {number: _parsed(line, number, part) for number, line in lines if line.strip()}
    unit = "record" if is_array else "line"
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(
                f'{part.name}: {unit} {number} is not an object such as {{"user": 1}}.'
            )
    # As objects, since a column of numbers with a gap would become floats, and round long ids.
    cells = pd.DataFrame([dict(_flat(record)) for record in records.values()], dtype=object)
    return Table.of(part.name, cells, unit, np.array(list(records)), typed=True, form="JSON")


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
