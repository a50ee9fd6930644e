"""Finding the columns of ids and of titles in a table of users or items."""

import pandas as pd

from recolab.data.ids import id_keys
from recolab.data.parsing.columns import plain, role_of
from recolab.errors import InputError
from recolab.types import Role

SHOWN = {
    "title": ("title", "name", "item", "product", "movie"),
    "genres": ("genres", "genre", "category"),
}


def names_ids(header: str, role: Role, chosen: str | None = None) -> bool:
    return role_of(header) == role or plain(header) in ("id", plain(chosen or role))


def id_header(headers: list[str], role: Role, trained: str | None, source: str) -> str:
    """Find the id column by its header, where there is no log to match its values against.

    `trained` is the header that it had in training.
    """
    first = plain(trained or role)
    if not (named := [header for header in headers if names_ids(header, role, first)]):
        raise InputError(f"{source} has no column of {role} ids. Give it the header {role}.")
    # Beside product_id, product is its name, and a bare "id" may only count rows.
    return min(named, key=lambda c: (plain(c) != first, plain(c) == "id", plain(c)[-2:] != "id"))


def shown_names(table: pd.DataFrame) -> dict[str, str]:
    """Return the renaming that calls the best columns for display "title" and "genres"."""
    by_plain_name = {plain(column): column for column in reversed(table.columns)}
    renames = {}
    for shown, names_in_use in SHOWN.items():
        columns = [by_plain_name[name] for name in names_in_use if name in by_plain_name]
        columns += [column for column in table.columns if role_of(column) == shown]
        # A column such as "product" holds the title only where nothing else does.
        if columns := sorted(columns, key=lambda column: role_of(column) == "item"):
            renames[shown if shown in table else columns[0]] = shown
    return renames


def titles_of(table: pd.DataFrame) -> dict[str, str]:
    """Return the titles of a table that is indexed by id, by id key."""
    titles = table.rename(columns=shown_names(table)).get("title", pd.Series()).dropna()
    return dict(zip(id_keys(titles.index.to_series()), titles.astype(str), strict=True))
