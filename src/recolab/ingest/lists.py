"""Reading a table of ready-made lists, such as a vendor's export."""

from functools import partial
from pathlib import Path

import pandas as pd

from recolab.data.options import DataOptions
from recolab.data.parsing.columns import listing, plain, plainest
from recolab.data.parsing.values import parse_ids, parse_numbers, plain_cells
from recolab.errors import InputError
from recolab.ingest.sources import open_matching

HEADERS = {
    "rank": ("rank", "ranking", "position", "pos"),
    "score": ("score", "prediction"),
    "similar": ("similar", "similaritem", "related", "relateditem"),
}


def read_lists(path: Path, of_items: bool = False) -> pd.DataFrame:
    """Return the columns user, item, and rank or score, under any of their usual headers.

    Lists `of_items` have the columns item and similar, which take the places of user and item.
    """
    ids = ("item", "similar") if of_items else ("user", "item")
    roles = (*ids, "rank", "score")
    tests = [partial(_names, role) for role in roles]
    table = open_matching(path, list(tests), DataOptions())
    found = {role: _columns(table.columns, role) for role in roles}
    needed = *ids, "rank" if found["rank"] else "score"
    for role in needed:
        if len(found[role]) != 1:
            amount = "more than one" if found[role] else "no"
            name = "rank or score" if role == "score" else role
            raise InputError(
                f"{table.name} has {amount} column of {name}. Lists need the columns "
                f"{', '.join(ids)}, and rank or score. {listing(table.columns)}"
            )
    cells = table.cells[[found[role][0] for role in needed]].dropna(how="all")
    cells = cells[~cells.iloc[:, 0].isin(found[ids[0]])]  # exports pasted together keep headers
    if cells.empty:
        raise InputError(f"{table.name} has no rows. Export the lists again.")
    user, item, order = (plain_cells(cells[column]) for column in cells)
    parsed = {"user": parse_ids(user, table.typed), "item": parse_ids(item, table.typed)}
    return pd.DataFrame(parsed | {needed[2]: parse_numbers(order, None, table.name)})


def _columns(headers: list[str], role: str) -> list[str]:
    if role in HEADERS:
        return [header for header in headers if plain(header) in HEADERS[role]]
    return plainest([h for h in headers if plain(h) not in HEADERS["similar"]], role)


def _names(role: str, header: str) -> bool:
    return bool(_columns([header], role))
