"""The public datasets that cannot be downloaded, and are recognised in the user's own copy.

The Netflix Prize has a line `FILM:`, then `user,rating,date` lines, for one film or for many.
In Book-Crossing (Ziegler et al. 2005), a rating of 0 is an interaction with no rating.
"""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd

from recolab.data.options import DataOptions
from recolab.data.parsing.columns import plain
from recolab.data.parsing.table import Table
from recolab.ingest.formats import delimited
from recolab.ingest.formats.parts import Part
from recolab.ingest.formats.text import Text

NETFLIX_FORM = "the Netflix Prize's layout"
NETFLIX_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*\d+:\s+\d+,\d,")
BOOK_COLUMNS = ["ISBN", "title", "author", "year", "publisher"]


def read_netflix(part: Part) -> Table:
    parser = delimited.Parser(part.name, delimited.Dialect(","), width=3)
    _, grid, lines = parser.table(Text.of(part, "utf-8").blocks())
    cells = grid.set_axis(["user", "rating", "time"], axis="columns")
    opens = cells["user"].str.endswith(":", na=False)
    films = cells["user"][opens].astype("str").str.removesuffix(":").astype("category")
    cells.insert(1, "item", films.reindex(cells.index, method="ffill"))
    rows = (~opens & grid.notna().any(axis="columns")).to_numpy()
    table = Table.of(part.name, cells[rows], "line", lines[rows], form=NETFLIX_FORM)
    return replace(table, implied={"rating_range": (1, 5)})


def with_book_crossing_options(table: Table) -> Table:
    """Give a table Book-Crossing's options if its file name or its header is Book-Crossing's."""
    by_name = "bxbookratings" in plain(table.name)
    if not by_name and not {"isbn", "bookrating"} <= set(map(plain, table.columns)):
        return table
    note = "This is Book-Crossing's layout, with ratings from 1 to 10."
    return replace(table, implied={"unrated": 0, "rating_range": (1, 10)}, notes=(note,))


def read_catalogue(part: Part) -> Table | None:
    """Read Netflix's films or Book-Crossing's books. Return None for any other file."""
    if part.file_name in ("movie_titles.txt", "movie_titles.csv") and part.opening[:1].isdigit():
        lines = Text.of(part, None).whole().strip().split("\n")
        rows = [line.split(",", 2) for line in lines]  # a title's commas are not quoted
        films = pd.DataFrame(rows, columns=["item", "year", "title"])
        films["year"] = pd.to_numeric(films["year"], errors="coerce").astype("Int64")
        return Table.of(part.name, films, "line", np.arange(len(films)) + 1, form=NETFLIX_FORM)
    if part.file_name != "bx-books.csv":
        return None
    # Headers differ between copies, so columns go by position. A header row just matches no ISBN.
    table = delimited.read(part, DataOptions(header=False), lambda _: False).expanded()
    books = table.cells.set_axis(range(len(table.columns)), axis="columns")
    books = books.reindex(columns=range(len(BOOK_COLUMNS))).set_axis(BOOK_COLUMNS, axis="columns")
    books["title"] = books["title"].map(unescape, na_action="ignore")
    return replace(table, cells=books, has_header=True)
