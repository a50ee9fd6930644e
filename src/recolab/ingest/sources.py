"""Opening a path as one table: which of its files and sheets hold the log, and their format."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from recolab.data.options import DataOptions
from recolab.data.parsing.columns import HeaderTest, log_header_test, log_likeness, plain, some_of
from recolab.data.parsing.table import Table, joined
from recolab.errors import InputError
from recolab.ingest.formats import delimited, records, workbook
from recolab.ingest.formats.parts import DECOMPRESSORS, Part, is_pattern, matches, parts_of, root_of
from recolab.ingest.layouts import jester, own_copies

# In a folder, files with these names are not data.
DOCUMENT = re.compile(r"^(readme|licen[sc]e)|\.(md|pdf|html|png|jpg|py|ipynb|dvc|yaml|sh)$")
LISTED_FILES = 4
# Research datasets keep a table of who trusts whom beside the ratings, in the same shape.
SOCIAL = re.compile(r"(?i)trust|friend|follow|social|link")
FEW_ROWS = 10  # in fewer, a column may be constant by accident


def source_name(path: Path) -> str:
    return root_of(path).resolve().name if not path.is_file() else path.name


def source_stem(path: Path) -> str:
    """Return a source's name without its suffixes, such as orders for orders.csv.gz."""
    name = PurePosixPath(source_name(path))
    return PurePosixPath(name.stem).stem if name.suffix.lower() in DECOMPRESSORS else name.stem


def open_log(path: Path, options: DataOptions) -> tuple[Table, Table | None]:
    """Return the log, and the items' table if its layout keeps one beside it."""
    name, parts = source_name(path), parts_of(path)
    catalogues = [own_copies.read_catalogue(part) for part in parts] if len(parts) > 1 else [None]
    others = [part for part, table in zip(parts, catalogues, strict=True) if table is None]
    tables = _chosen_tables(others, options, name, lambda part: _log_tables(part, options))
    kept = _without_side_tables(tables, options)
    if not (options.part or is_pattern(path)):
        _refuse_unlike_parts(kept, name)
    log = joined(kept, name)

    read, notes = [table.name.removeprefix(f"{name}/") for table in kept], []
    if len(read) > 1 or not name.startswith(read[0]):
        notes.append(f"Its rows are from {some_of(read, LISTED_FILES)}.")
    unread = [table.name for table in tables if table not in kept]
    unread += [p.name for p in others if not any(t.name.startswith(p.name) for t in tables)]
    if unread:
        notes.append(f"Passed over, as not part of the log: {some_of(unread, LISTED_FILES)}.")
    return replace(log, notes=(*notes, *log.notes)), next(filter(None, catalogues), None)


def open_matching(path: Path, columns: list[HeaderTest], options: DataOptions) -> Table:
    """Join the files and sheets that have a column for the most of these header tests."""

    def read(part: Part) -> list[Table]:
        return _tables(part, options, lambda cell: any(test(cell) for test in columns))

    name = source_name(path)
    tables = _chosen_tables(parts_of(path), options, name, read)
    found = [sum(any(map(test, t.columns)) for test in columns) for t in tables]
    kept = [table for table, count in zip(tables, found, strict=True) if count == max(found)]
    origin = f"The rows of {name} are from {some_of((t.name for t in kept), LISTED_FILES)}."
    return replace(joined(kept, name).expanded(), notes=(origin,) if len(tables) > 1 else ())


def open_attributes(path: Path, is_header: HeaderTest, options: DataOptions) -> Table:
    parts = parts_of(path)
    if table := own_copies.read_catalogue(parts[0]):
        return table
    how = DataOptions(encoding=options.encoding)  # the other options describe only the log
    tables = [
        max(_tables(part, how, is_header), key=lambda sheet: any(map(is_header, sheet.columns)))
        for part in parts
    ]
    return joined(tables, source_name(path)).expanded()


def _chosen_tables(
    parts: list[Part], options: DataOptions, name: str, read: Callable[[Part], list[Table]]
) -> list[Table]:
    tables = [
        table
        for part in _worth_reading(parts, options, name)
        for table in read(part)
        if _is_chosen(table.name, options) or _is_chosen(part.name, options)
    ]
    if not tables:
        raise InputError(f"--part {options.part} matches no file or sheet of {name}.")
    return tables


def _is_chosen(name: str, options: DataOptions) -> bool:
    return options.part is None or matches(name, options.part)


def _worth_reading(parts: list[Part], options: DataOptions, name: str) -> list[Part]:
    if len(parts) == 1:
        return parts
    if options.part:  # if it matches no file, it may name a sheet
        workbooks = [part for part in parts if part.suffix in workbook.SUFFIXES]
        return [part for part in parts if _is_chosen(part.name, options)] or workbooks
    data = [part for part in parts if part.opening and not DOCUMENT.search(part.file_name)]
    if not data:
        raise InputError(f"{name} holds no table: {some_of(p.name for p in parts)}.")
    return [part for part in data if own_copies.NETFLIX_OPENING.match(part.opening)] or data


def _log_tables(part: Part, options: DataOptions) -> list[Table]:
    if own_copies.NETFLIX_OPENING.match(part.opening):
        return [own_copies.read_netflix(part)]
    if jester.FILE_NAME.fullmatch(part.file_name):
        return [jester.read_ratings(part)]
    tables = _tables(part, options, log_header_test(options))
    # Spark and Hive keep a column in the folders' names, as in day=2024-05-01/part-0.parquet.
    folders = (step.partition("=") for step in PurePosixPath(part.name).parent.parts)
    keys = {key: value for key, equals, value in folders if equals and key not in tables[0].columns}
    tables = [table.with_constants(keys) for table in tables]
    return list(map(own_copies.with_book_crossing_options, tables))


def _tables(part: Part, options: DataOptions, is_header: HeaderTest) -> list[Table]:
    if part.suffix in records.PARQUET_SUFFIXES:
        return [records.read_parquet(part)]
    if part.suffix in workbook.SUFFIXES:
        return workbook.read(part, options, is_header)
    if part.suffix in records.JSON_SUFFIXES or part.opening.startswith(b'{"'):
        return [records.read_json(part, options)]
    return [delimited.read(part, options, is_header)]


def _refuse_unlike_parts(tables: list[Table], name: str) -> None:
    """Refuse to join files with no header unless their folders, names and values look alike."""
    if len(tables) == 1 or all(table.has_header for table in tables):
        return
    looks: dict[tuple[str, bool, bool], Table] = {}
    for table in {re.sub(r"\d+", "", PurePosixPath(t.name).name): t for t in tables}.values():
        folder = re.sub(r"\d+|=[^/]*", "", str(PurePosixPath(table.name).parent))
        is_constant = table.cells.iloc[:, 2:3].nunique().sum() == 1 and len(table.cells) >= FEW_ROWS
        looks.setdefault((folder, bool(SOCIAL.search(table.name)), is_constant), table)
    if len(looks) > 1:
        largest = max(tables, key=lambda table: (not SOCIAL.search(table.name), len(table.cells)))
        pattern = re.sub(r"\d+", "*", largest.name)
        raise InputError(
            f"{name}: {some_of(table.name for table in looks.values())} may hold different things, "
            f"and no header says what. Choose the log's files, as in --part '{pattern}', or join "
            "them all with --part '*'."
        )


def _without_side_tables(tables: list[Table], options: DataOptions) -> list[Table]:
    """Drop the tables that have no user and item columns and are unlike the log's table."""
    log = max(tables, key=lambda table: (log_likeness(table.columns, options), len(table.cells)))
    least = max(log_likeness(log.columns, options), 1)
    names = set(map(plain, log.columns))

    def is_alike(table: Table) -> bool:
        if not (table.has_header and log.has_header):
            may_be_a_part = not table.has_header and table.form != workbook.FORM
            return may_be_a_part or len(table.columns) == len(log.columns)
        return 2 * len(names & set(map(plain, table.columns))) > len(names)

    return [t for t in tables if log_likeness(t.columns, options) >= least or is_alike(t)]
