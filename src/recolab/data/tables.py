"""Opening a Parquet or delimited file, with every cell as it was written."""

import csv
import re
from io import StringIO
from itertools import islice, product
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes
from pyarrow import ArrowException

from recolab.data.columns import HEADERLESS_ROLES, plain
from recolab.errors import InputError

Table = str | Path | pd.DataFrame

SEPARATORS = ("\t", ";", ",", "|", " ")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
LINES_SEARCHED_FOR_HEADER = 30
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
TIME = re.compile(r"\d{9,}(\.\d+)?|\d+[-/.]\d+[-/.]\d+.*")


def read_table(path: Path, header_names: set[str]) -> tuple[pd.DataFrame, bool]:
    """The table, indexed by line or row number, and whether it has a header of its own."""
    if not path.is_file():
        raise InputError(f"{path} is {'a folder, not a file' if path.is_dir() else 'missing'}.")
    if path.suffix.lower() in (".parquet", ".pq"):
        try:
            return numbered(pd.read_parquet(path, dtype_backend="numpy_nullable")), True
        except (ArrowException, OSError) as error:
            raise InputError(f"{path} is not a whole Parquet file: {error}") from None
    text = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8) or Parquet.")
    try:
        return _read_delimited(str(text), path, header_names)
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(
            f"{path} is not a regular table: {str(error).split('error: ')[-1].strip()}. "
            "Mend that line, and put quotes around a value that holds the separator."
        ) from None


def numbered(table: pd.DataFrame) -> pd.DataFrame:
    """A frame with text headers, and rows counted from 1."""
    if any(table.index.names) and not set(table.index.names) & set(table.columns):
        table = table.reset_index()
    table = table.rename(columns=str).set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))
    return table.dropna(how="all")


def _read_delimited(text: str, path: Path, header_names: set[str]) -> tuple[pd.DataFrame, bool]:
    stream = StringIO(text, newline=None)
    top = list(islice(stream, LINES_SEARCHED_FOR_HEADER))
    start, separator, has_header = _find_first_line(top, path, header_names)
    first = _cells(top[start], separator)
    names = first if has_header else _roles_by_position(first)
    stream.seek(0)
    for _ in range(start):
        stream.readline()
    table = pd.read_csv(
        StringIO("\n" * start + stream.read()),  # so that the parser's errors count every line
        sep=separator,
        header=None,
        skiprows=start,
        dtype=str,
        na_filter=False,  # "NA" is an id like any other
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    lines = pd.RangeIndex(start + 1, start + 1 + len(table))
    if start + len(table) < stream.getvalue().count("\n") + 1 and '"' in text:
        breaks = table.apply(lambda column: column.str.count("\n")).sum(axis="columns")
        table.index = lines + (breaks.cumsum() - breaks).astype(int)
        _refuse_swallowed_rows(table, separator, path)
    else:
        table.index = lines
    table.index.name = "line"
    table = table.iloc[int(has_header) :].apply(lambda column: column.str.strip())
    table = table.set_axis(names, axis="columns").loc[:, [bool(name) for name in names]]
    return table.mask(table == "").dropna(how="all"), has_header


def _roles_by_position(cells: list[str]) -> list[str]:
    roles = list(HEADERLESS_ROLES)
    if len(cells) == 3 and TIME.fullmatch(cells[2]):
        roles.remove("rating")
    return [*roles, *[""] * len(cells)][: len(cells)]


def _refuse_swallowed_rows(table: pd.DataFrame, separator: str, path: Path) -> None:
    """A quoted value may run over lines, but not over lines that are rows like the others."""
    for _, column in table.items():
        if (spanning := column[column.str.contains("\n", regex=False)]).empty:
            continue
        inner = spanning.str.split("\n").str[1:].explode().str.split(separator, regex=False)
        familiar = sum(
            inner.str[n].isin(others[others != ""]) for n, (_, others) in enumerate(table.items())
        )
        if (swallowing := pd.Series(familiar >= 2).groupby(level=0).mean() > 0.5).any():
            raise InputError(
                f"{path}: a quote opens on line {swallowing.idxmax()} and takes in the rows below "
                'it. Remove it, or quote that whole value and write its own quotes as "".'
            )


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_first_line(top: list[str], path: Path, header_names: set[str]) -> tuple[int, str, bool]:
    """Where the table starts, below any title; its separator; and whether that is a header."""
    filled = [line for line in top if line.strip("".join(SEPARATORS) + "\n")]
    if not filled:
        raise InputError(f"{path} is empty.")

    def names_in(place: tuple[int, str]) -> int:
        cells = _cells(top[place[0]], place[1])
        is_data = len(cells) < 2 or any(cell.isdigit() for cell in cells)
        return 0 if is_data else len({plain(cell) for cell in cells} & header_names)

    # A line of known names settles both, whatever the values below it hold.
    header = max(product(range(len(top)), SEPARATORS), key=names_in)
    if names_in(header) >= 2:
        return *header, True

    def splits_most_lines(separator: str) -> bool:
        return sum(len(_cells(line, separator)) > 1 for line in filled) > len(filled) / 2

    # In this order, because a comma may be a decimal one, and a space a part of a date.
    separator = next(filter(splits_most_lines, SEPARATORS), "")
    starts = [n for n, line in enumerate(top) if separator and any(_cells(line, separator)[1:])]
    if not starts:
        raise InputError(
            f"{path} is not a table of two columns or more, "
            "separated by commas, semicolons, tabs, pipes or spaces."
        )
    start = starts[0]
    has_digits = any(character.isdigit() for character in top[start])
    first, *below = (any(map(NUMBER.fullmatch, _cells(top[n], separator))) for n in starts)
    words_over_numbers = not first and len(below) > 1 and all(below)
    return (
        start,
        separator,
        names_in((start, separator)) > 0 or not has_digits or words_over_numbers,
    )
