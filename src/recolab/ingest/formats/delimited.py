"""Delimited text: CleverCSV finds its dialect, and Arrow parses it, one block at a time."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recolab.data.options import DataOptions
from recolab.data.parsing import compact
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
from recolab.ingest.formats.text import Text
from recolab.types import Ints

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
LONGEST_ROW_BYTES = 2**24
UNIT_SEPARATOR = "\x1f"  # stands in for "::", since parsers take one character
ESCAPED_QUOTE = b'\\"'

csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_ROW_BYTES))


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str | None = None

    def cells(self, line: str) -> list[str]:
        rows = csv.reader(
            [line], delimiter=self.separator, escapechar=self.escape, skipinitialspace=True
        )
        return [cell.strip() for cell in next(rows, [])]


def read(part: Part, options: DataOptions, is_header: HeaderTest) -> Table:
    text = Text.of(part, options.encoding)
    separator, escape = _detect(_with_long_head(text.blocks()), options.separator)
    dialect = Dialect(separator.replace("::", UNIT_SEPARATOR), escape)
    blocks = _with_long_head(text.blocks())
    regular = _regulariser(head := next(blocks), separator)
    lines = _top_lines(head := regular(head))
    if max(map(len, lines)) > LONGEST_ROW_BYTES:
        raise _too_long(part.name)
    top = [dialect.cells(line.decode()) for line in lines]
    refuse_lists(top, is_header, options, part.name)
    if not (found := find_start(top, is_header, options.header)):
        raise InputError(
            f"{part.name} is not a table of two columns or more. Its values must be separated by "
            f"{', '.join(SEPARATORS.values())}, or what --separator names."
        )
    start, has_header = found
    above = sum(map(len, lines[:start]))
    first_line = head.count(b"\n", 0, above) + 1
    parser = Parser(part.name, dialect, len(top[start]), first_line)
    blocks = chain([head[above:]], map(regular, blocks))
    blocks = _unless_cut_short(blocks, text, dialect, min(map(len, top[start : start + 2])))
    header, cells, numbers = parser.table(blocks, has_header)
    form = f"{text.encoding} text separated by {SEPARATORS.get(separator, repr(separator))}"
    form += f", from line {first_line}" if start else ""
    return table_of(part.name, header, cells, "line", numbers, form=form)


def _with_long_head(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Join the first blocks, until they hold all the rows that are searched for a header."""
    head = b""
    while head.count(b"\n", TOP_BYTES) <= ROWS_SEARCHED and (block := next(blocks, b"")):
        head += block
    return chain([head], blocks)


def _top_lines(text: bytes) -> list[bytes]:
    """Return the first rows, with line breaks inside quotes replaced by spaces."""
    top = QUOTED.sub(lambda value: value[0].replace(b"\n", b" "), text[:TOP_BYTES])
    rest = BytesIO(text)
    rest.seek(len(top))
    return list(islice(chain(BytesIO(top + rest.readline()), rest), ROWS_SEARCHED))


def _detect(blocks: Iterator[bytes], separator: str | None) -> tuple[str, str | None]:
    # A long value, such as a vector, is full of separators, and would fill the sample.
    top = b"".join(_top_lines(head := next(blocks)))
    sample = QUOTED.sub(lambda v: v[0] if len(v[0]) < LONG_VALUE else b'"long"', top)
    sample = sample[:SAMPLE_CHARACTERS]
    for text, start in chain([(head, len(sample))], ((b"\n" + block, 0) for block in blocks)):
        # An escaped quote is rare, so the top may have none.
        if b"\\" in text and (place := text.find(ESCAPED_QUOTE, start)) > 0:
            line = text[text.rfind(b"\n", 0, place) : text.find(b"\n", place)]
            sample = sample.rpartition(b"\n")[0] + line[:SAMPLE_CHARACTERS]
            break
    offered = [separator] if separator else [s for s in SEPARATORS if s.encode() in sample]
    # Odd quotes in the values can leave the sniffer undecided, and the first line seldom has any.
    first = sample.partition(b"\n")[0]
    commonest = max(offered or ",", key=lambda mark: first.count(mark.encode()))
    if ESCAPED_QUOTE not in sample and _is_evident(commonest, offered, sample):
        return commonest, None

    import clevercsv  # imported late, as it takes a third of a second

    dialect = clevercsv.Detector().detect(
        sample.decode(errors="ignore").replace("::", UNIT_SEPARATOR),
        delimiters=[s.replace("::", UNIT_SEPARATOR) for s in offered or ","],
    )
    found = ((dialect and dialect.delimiter) or "").replace(UNIT_SEPARATOR, "::")
    escapes = dialect and dialect.escapechar == "\\" and ESCAPED_QUOTE in sample
    return separator or found or commonest, "\\" if escapes else None


def _is_evident(separator: str, offered: list[str], sample: bytes) -> bool:
    """Return whether a separator has no rival but the spaces within a regular table's values."""
    if not (rivals := set(offered) - {separator}):
        return True
    lines = sample.split(b"\n")[:-1]
    counts = {line.count(separator.encode()) for line in lines}
    return rivals == {" "} and len(counts) == 1 and min(counts) > 1 and b" " not in lines[0]


def _regulariser(head: bytes, separator: str) -> Callable[[bytes], bytes]:
    """Return what rewrites the things that Arrow has no option for: ::, and aligning spaces."""
    sample, mark = head[:SAMPLE_CHARACTERS], separator.encode()
    if separator == "::":
        return lambda text: text.replace(mark, UNIT_SEPARATOR.encode())
    if separator == " " and re.search(rb"(?m)^ |  ", sample):
        return partial(re.sub, rb"(?m)^ +|(?<= ) +", b"")
    if separator != " " and sample.count(mark + b" ") > sample.count(mark) / 2:
        return partial(re.sub, rb'(?<=[%s]) +(?=")' % re.escape(mark), b"")
    return bytes


def _unless_cut_short(
    blocks: Iterable[bytes], text: Text, dialect: Dialect, width: int
) -> Iterator[bytes]:
    """Pass the blocks on, and then refuse a last line that stops short of `width` values."""
    for block in blocks:
        yield block
    last = block.rpartition(b"\n")[2][:LONGEST_ROW_BYTES].decode(errors="ignore")
    if last.strip() and not last.endswith('"') and len(dialect.cells(last)) < width:
        number = 1 + sum(lines.count(b"\n") for lines in text.blocks())
        raise InputError(
            f"{text.part.name} looks cut short: it ends within line {number:,}, {last[:60]!r}. "
            "Copy or export it again, or remove that line."
        )


@dataclass(frozen=True)
class Parser:
    name: str
    dialect: Dialect
    width: int
    first_line: int = 1

    def table(
        self, blocks: Iterable[bytes], has_header: bool = False
    ) -> tuple[list[str] | None, pd.DataFrame, Ints]:
        """Return any header, the stripped and compact cells, and each row's line number."""
        header, lines = None, []
        batches: list[list[pa.Array]] = [[] for _ in range(self.width)]
        for grid in self._grids(blocks):
            if has_header and header is None:
                header, grid = list(grid.iloc[0]), grid.iloc[1:]
            lines.append(grid.index.to_numpy(np.int32))
            for own, (_, column) in zip(batches, grid.items(), strict=True):
                cells = pa.chunked_array(pa.array(column.str.strip())).combine_chunks()
                if pc.any(is_empty := pc.equal(pc.binary_length(cells), 0)).as_py():
                    cells = pc.if_else(is_empty, None, cells)
                own.append(compact.packed(cells))
        columns = {number: compact.column_of(batches.pop(0)) for number in range(self.width)}
        pa.default_memory_pool().release_unused()
        return header, pd.DataFrame(columns, copy=False), np.concatenate(lines)

    def _grids(self, blocks: Iterable[bytes]) -> Iterator[pd.DataFrame]:
        """Yield the rows of each block as text, indexed by their line numbers.

        A block may end inside a quoted value, so its last row is parsed again with the next one.
        """
        rest, line = b"", self.first_line
        for block, following in pairwise(chain(blocks, [None])):
            text = rest + (block or b"")
            grid, breaks, widths = self._parsed(text)
            grid.index = pd.Index(line + np.arange(len(grid)) + np.cumsum(breaks) - breaks)
            if following is not None:
                n_left = text.count(b"\n") - (grid.index[-1] - line)
                rest, line = (
                    b"\n".join(text.rsplit(b"\n", n_left + 1)[-n_left - 1 :]),
                    grid.index[-1],
                )
                if len(rest) > LONGEST_ROW_BYTES:
                    raise _too_long(self.name)
                grid, breaks = grid.iloc[:-1], breaks[:-1]
            if breaks.any():
                _refuse_swallowed_rows(grid, breaks > 0, self.dialect, self.name)
            if overlong := [row for row in widths if row < len(grid)]:
                raise InputError(
                    f"{self.name} is not a regular table: line {grid.index[overlong[0]]:,} has "
                    f"{widths[overlong[0]]} values, and line {self.first_line} has {self.width}. "
                    f"Put quotes around a value that holds the separator. {ONE_ROW_EACH}, so a "
                    "list of items must be spread over rows."
                )
            if len(grid):
                yield grid

    def _parsed(self, text: bytes) -> tuple[pd.DataFrame, Ints, dict[int, int]]:
        """Return the rows, the line breaks within each, and the widths of those that are too wide."""
        ragged: dict[int, str] = {}

        def keep(row: Any) -> str:
            ragged[row.number - 1] = row.text
            return "skip"

        width, names = self.width, [str(number) for number in range(self.width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text if text.endswith(b"\n") else text + b"\n"),
                # With threads, a ragged row would not know its number.
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.separator,
                    escape_char=self.dialect.escape or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=keep,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, compact.TEXT)
                ),
            )
        except pa.ArrowInvalid:
            raise _too_long(self.name) from None
        grid, breaks = table.to_pandas(), np.zeros(len(table), int)
        if b'"' in text or self.dialect.escape:
            breaks += sum(pc.count_substring(column, "\n").to_numpy() for column in table.columns)
        if not ragged:
            return grid, breaks, {}
        rows = {number: self.dialect.cells(row) for number, row in ragged.items()}
        padded = [(cells + [""] * width)[:width] for cells in rows.values()]
        grid.index = pd.RangeIndex(len(grid) + len(rows)).difference(list(rows))
        grid = pd.concat([grid, pd.DataFrame(padded, list(rows), names, "str")])
        order = np.argsort(grid.index, kind="stable")
        breaks = np.append(breaks, [row.count("\n") for row in ragged.values()])
        widths = {number: len(cells) for number, cells in rows.items() if any(cells[width:])}
        return grid.take(order), breaks[order], widths


def _too_long(name: str) -> InputError:
    limit = f"{LONGEST_ROW_BYTES // 2**20} MiB"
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
