"""The Netflix Prize: a line `FILM:`, then `user,rating,date` lines, for one film or for many."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data.parsing.table import Table
from recolab.ingest.formats import delimited
from recolab.ingest.formats.parts import Part

FORM = "the Netflix Prize's layout"
OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*\d+:\s+\d+,\d,")


def holds_ratings(part: Part) -> bool:
    return bool(OPENING.match(part.content))


def holds_items(part: Part) -> bool:
    return part.file_name in ("movie_titles.txt", "movie_titles.csv") and part.content[:1].isdigit()


def read_ratings(part: Part) -> Table:
    text, dialect = delimited.decode(part, "utf-8")[0], delimited.Dialect(",")
    grid, lines = delimited.parse(text, dialect, 3, 1, part.name)
    cells = grid.set_axis(["user", "rating", "time"], axis="columns")
    opens = cells["user"].str.endswith(":")
    films = cells["user"][opens].str.removesuffix(":")
    cells.insert(1, "item", films.reindex(cells.index, method="ffill"))
    rows = (~opens & grid.notna().any(axis="columns")).to_numpy()
    table = Table.of(part.name, cells[rows], "line", lines[rows], form=FORM)
    return replace(table, implied={"rating_range": (1, 5)})


def read_items(part: Part) -> Table:
    """A title's commas are not quoted, so it is all that follows the year."""
    lines = delimited.decode(part, None)[0].decode().strip().split("\n")
    films = pd.DataFrame([line.split(",", 2) for line in lines], columns=["item", "year", "title"])
    films["year"] = pd.to_numeric(films["year"], errors="coerce").astype("Int64")
    return Table.of(part.name, films, "line", np.arange(len(films)) + 1, form=FORM)
