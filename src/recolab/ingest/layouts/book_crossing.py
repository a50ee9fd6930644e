"""Book-Crossing (Ziegler et al. 2005), whose rating of 0 is an interaction with no rating."""

from dataclasses import replace
from html import unescape

from recolab.data.options import DataOptions
from recolab.data.parsing.columns import plain
from recolab.data.parsing.table import Table
from recolab.ingest.formats import delimited
from recolab.ingest.formats.parts import Part

BOOK_COLUMNS = ["ISBN", "title", "author", "year", "publisher"]


def recognised(table: Table) -> Table:
    """By its file's name or its header."""
    by_name = "bxbookratings" in plain(table.name)
    if not by_name and not {"isbn", "bookrating"} <= set(map(plain, table.columns)):
        return table
    note = "This is Book-Crossing's layout, with ratings from 1 to 10."
    return replace(table, implied={"unrated": 0, "rating_range": (1, 10)}, notes=(note,))


def holds_items(part: Part) -> bool:
    return part.file_name == "bx-books.csv"


def read_items(part: Part) -> Table:
    """By position, as copies have different headers. A header is a row that matches no book."""
    table = delimited.read(part, DataOptions(header=False), lambda _: False)
    books = table.cells.set_axis(range(len(table.columns)), axis="columns")
    books = books.reindex(columns=range(len(BOOK_COLUMNS))).set_axis(BOOK_COLUMNS, axis="columns")
    books["title"] = books["title"].map(unescape, na_action="ignore")
    return replace(table, cells=books, has_header=True)
