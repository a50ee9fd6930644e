"""Delimited text: charset-normalizer decodes it, CleverCSV finds its dialect, Arrow parses it."""

import csv
import re
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from recolab.data.options import DataOptions
from recolab.data.parsing.columns import HeaderTest
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.ingest.formats.grid import (
    ONE_ROW_EACH,
    ROWS_SEARCHED,
    find_start,
    refuse_lists,
    table_of,
)
from recolab.ingest.formats.parts import Part
from recolab.types import Ints

ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252", "latin_1": "Latin-1"}
SEPARATORS = {
    ",": "commas",
    ";": "semicolons",
    "\t": "tabs",
    "|": "pipes",
    " ": "spaces",
    "::": "'::'",
}
SAMPLE_CHARACTERS = 20_000
LONG_VALUE = 200
TOP_BYTES = 2**19  # how much of the start is searched for quoted values
QUOTED = re.compile(rb'(?<![^,;\t|\n])"[^"]*+(?:""[^"]*+)*+"(?![^,;\t|\n])')
BLOCK_BYTES = 2**24  # Arrow's block size, which limits the length of a row
UNIT_SEPARATOR = "\x1f"  # stands in for "::", since parsers take one character
ESCAPED_QUOTE = b'\\"'

csv.field_size_limit(max(csv.field_size_limit(), 2 * BLOCK_BYTES))


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str | None = None

    def cells(self, line: str) -> list[str]:
        rows = csv.reader(
            [line], delimiter=self.separator, escapechar=self.escape, skipinitialspace=True
        )
        return [cell.strip() for cell in next(rows, [])]


def decode(part: Part, encoding: str | None) -> tuple[bytes, str]:
    """Return the text in UTF-8 with Unix line ends, and the name of its original encoding."""
    allowed = [encoding] if encoding else list(ENCODINGS)
    matches = from_bytes(part.content, cp_isolation=allowed, threshold=1)
    # Text is seldom valid UTF-8 by accident, though its € may score better as Windows-1252's â‚¬.
    valid = (match for match in matches if match.encoding == "utf_8" and b"\0" not in match.raw)
    best = next(valid, matches.best())
    if best is None or b"\0" in (text := str(best).encode()):
        raise InputError(
            f"{part.name} is not {encoding or 'a table of'} text. Save it as CSV (UTF-8), "
            "Parquet, JSON lines or Excel, under that format's usual suffix."
        )
    if not text or text.isspace():
        raise InputError(f"{part.name} is empty. Export it again.")
    name = encoding or ENCODINGS.get(best.encoding, "UTF-8")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), name


def read(part: Part, options: DataOptions, is_header: HeaderTest) -> Table:
    text, encoding = decode(part, options.encoding)
    separator, escape = _detect(text, options.separator)
    text = _regular(text, separator)
    dialect = Dialect(separator.replace("::", UNIT_SEPARATOR), escape)
    lines = _top_lines(text)
    if max(map(len, lines)) > BLOCK_BYTES:
        raise _too_long(part.name)
    top = [dialect.cells(line.decode()) for line in lines]
    refuse_lists(top, is_header, options, part.name)
    if not (found := find_start(top, is_header, options.header)):
        raise InputError(
            f"{part.name} is not a table of two columns or more. Its values must be separated by "
            f"{', '.join(SEPARATORS.values())}, or what --separator names."
        )
    start, has_header = found
    width = len(top[start])
    _refuse_cut_short(text, dialect, min(map(len, top[start : start + 2])), part.name)
    above = sum(map(len, lines[:start]))
    first_line = text.count(b"\n", 0, above) + 1
    grid, numbers = parse(text[above:], dialect, width, first_line, part.name)
    form = f"{encoding} text separated by {SEPARATORS.get(separator, repr(separator))}"
    form += f", from line {first_line}" if start else ""
    return table_of(part.name, grid, "line", numbers, has_header, form=form)


def _top_lines(text: bytes) -> list[bytes]:
    """Return the first rows, with line breaks inside quotes replaced by spaces."""
    top = QUOTED.sub(lambda value: value[0].replace(b"\n", b" "), text[:TOP_BYTES])
    rest = BytesIO(text)
    rest.seek(len(top))
    return list(islice(chain(BytesIO(top + rest.readline()), rest), ROWS_SEARCHED))


def _detect(text: bytes, separator: str | None) -> tuple[str, str | None]:
    import clevercsv  # imported late, as it takes a third of a second

    # A long value, such as a vector, is full of separators, and would fill the sample.
    top = b"".join(_top_lines(text))
    sample = QUOTED.sub(lambda v: v[0] if len(v[0]) < LONG_VALUE else b'"long"', top)
    sample = sample[:SAMPLE_CHARACTERS]
    if (place := text.find(ESCAPED_QUOTE, len(sample))) > 0:  # rare, so the top may have none
        line = text[text.rfind(b"\n", 0, place) : text.find(b"\n", place)]
        sample = sample.rpartition(b"\n")[0] + line[:SAMPLE_CHARACTERS]
    offered = [separator] if separator else [s for s in SEPARATORS if s.encode() in sample]
    dialect = clevercsv.Detector().detect(
        sample.decode(errors="ignore").replace("::", UNIT_SEPARATOR),
        delimiters=[s.replace("::", UNIT_SEPARATOR) for s in offered or ","],
    )
    found = ((dialect and dialect.delimiter) or "").replace(UNIT_SEPARATOR, "::")
    escapes = dialect and dialect.escapechar == "\\" and ESCAPED_QUOTE in sample
    # Odd quotes in the values can leave the sniffer undecided, and the first line seldom has any.
    first = sample.partition(b"\n")[0]
    commonest = max(offered or ",", key=lambda mark: first.count(mark.encode()))
    return separator or found or commonest, "\\" if escapes else None


def _regular(text: bytes, separator: str) -> bytes:
    """Rewrite what Arrow has no option for: the separator ::, and spaces that only align."""
    sample, mark = text[:SAMPLE_CHARACTERS], separator.encode()
    if separator == "::":
        return text.replace(mark, UNIT_SEPARATOR.encode())
    if separator == " " and re.search(rb"(?m)^ |  ", sample):
        return re.sub(rb"(?m)^ +|(?<= ) +", b"", text)
    if separator != " " and sample.count(mark + b" ") > sample.count(mark) / 2:
        return re.sub(rb'(?<=[%s]) +(?=")' % re.escape(mark), b"", text)
    return text


def _refuse_cut_short(text: bytes, dialect: Dialect, width: int, name: str) -> None:
    last = text[text.rfind(b"\n") + 1 :][:BLOCK_BYTES].decode(errors="ignore")
    if last.strip() and not last.endswith('"') and len(dialect.cells(last)) < width:
        raise InputError(
            f"{name} looks cut short: it ends within line {text.count(10) + 1:,}, {last[:60]!r}. "
            "Copy or export it again, or remove that line."
        )


def parse(
    text: bytes, dialect: Dialect, width: int, first_line: int, name: str
) -> tuple[pd.DataFrame, Ints]:
    """Return a grid of stripped text, with null for an empty cell, and each row's line number."""
    ragged: dict[int, str] = {}

    def keep(row: Any) -> str:
        ragged[row.number - 1] = row.text
        return "skip"

    names = [str(number) for number in range(width)]
    try:
        grid = pyarrow.csv.read_csv(
            pa.BufferReader(text if text.endswith(b"\n") else text + b"\n"),
            # With threads, a ragged row would not know its number.
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=keep,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        ).to_pandas()
    except pa.ArrowInvalid:
        raise _too_long(name) from None
    overlong = {}
    if ragged:
        rows = {number: dialect.cells(row) for number, row in ragged.items()}
        overlong = {number: len(cells) for number, cells in rows.items() if any(cells[width:])}
        padded = [(cells + [""] * width)[:width] for cells in rows.values()]
        grid.index = pd.RangeIndex(len(grid) + len(rows)).difference(list(rows))
        grid = pd.concat([grid, pd.DataFrame(padded, list(rows), names, "str")]).sort_index()
    lines = np.arange(len(grid)) + first_line
    if b'"' in text:
        breaks = sum(pc.count_substring(pa.array(grid[n]), "\n").to_numpy() for n in names)
        lines += np.cumsum(breaks) - breaks
        _refuse_swallowed_rows(grid.set_axis(lines), breaks > 0, dialect, name)
    if overlong:
        number, count = next(iter(overlong.items()))
        raise InputError(
            f"{name} is not a regular table: line {lines[number]:,} has {count} values, and line "
            f"{first_line} has {width}. Put quotes around a value that holds the separator. "
            f"{ONE_ROW_EACH}, so a list of items must be spread over rows."
        )
    for column in names:  # one at a time, so that there are never two whole grids
        stripped = grid[column].str.strip()
        grid[column] = stripped.mask(empty) if (empty := stripped == "").any() else stripped
    return grid, lines


def _too_long(name: str) -> InputError:
    limit = f"{BLOCK_BYTES // 2**20} MiB"
    return InputError(f"{name} has a row of over {limit}. Look for a quote that is never closed.")


def _refuse_swallowed_rows(grid: pd.DataFrame, spans: Any, dialect: Dialect, name: str) -> None:
    """Refuse a quoted value that runs over lines which look like the table's other rows."""
    for _, column in grid[spans].items():
        if (spanning := column[column.str.contains("\n", regex=False)]).empty:
            continue
        inner = spanning.str.rstrip("\n").str.split("\n").str[1:].explode().fillna("")
        cells = inner.str.split(dialect.separator, regex=False)
        familiar = sum(
            cells.str[n].isin(others[others != ""].unique())
            for n, (_, others) in enumerate(grid.items())
        )
        like_rows = (familiar >= 2) | ((cells.str.len() == grid.shape[1]) & (len(inner) > 20))
        if (swallowing := like_rows.groupby(level=0).mean() > 0.5).any():
            raise InputError(
                f"{name}: a quote opens on line {swallowing.idxmax()} and takes in the rows below "
                'it. Remove it, or quote that whole value and write its own quotes as "".'
            )
