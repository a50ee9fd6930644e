"""Jester (Goldberg et al. 2001). Each user's row holds a count, and then each joke's rating."""

import re
from dataclasses import replace
from html import unescape
from pathlib import Path
from textwrap import shorten

import numpy as np
import pandas as pd

from recolab.data.parsing.table import Table
from recolab.ingest.formats import workbook
from recolab.ingest.formats.parts import Part

MISSING = 99
RATING_RANGE = (-10, 10)
FILE_NAME = re.compile(r"jester-data-(\d)\.xls")
USERS_PER_FILE = 100_000  # more than any file holds, so an id gives the file and the row
TITLE_LENGTH = 80


def read(folder: Path) -> dict[str, pd.DataFrame]:
    files = sorted(folder.glob("*/jester-data-*.xls"))
    ratings = [read_ratings(Part.of_file(file.name, file)).cells for file in files]
    jokes = {int(page.stem.removeprefix("init")): _text(page) for page in folder.glob("*/*.html")}
    items = pd.DataFrame(sorted(jokes.items()), columns=["item", "text"])
    items.insert(1, "title", items["text"].map(lambda t: shorten(t, TITLE_LENGTH, placeholder="…")))
    return {"interactions": pd.concat(ratings, ignore_index=True), "items": items}


def read_ratings(part: Part) -> Table:
    sheet = next(iter(workbook.sheets(part).values()))
    matrix = pd.DataFrame(sheet).iloc[:, 1:].apply(pd.to_numeric, errors="coerce").to_numpy()
    users, jokes = np.nonzero(matrix != MISSING)
    first = USERS_PER_FILE * int(FILE_NAME.findall(part.file_name)[0])
    rows = {"user": first + users + 1, "item": jokes + 1, "rating": matrix[users, jokes]}
    table = Table.of_frame(pd.DataFrame(rows), part.name, "Jester's layout")
    return replace(table, implied={"rating_range": RATING_RANGE})


def _text(page: Path) -> str:
    """Return a joke, which is all the text in its page's body."""
    body = re.split(r"(?i)</head>", page.read_text(encoding="cp1252"))[-1]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())
