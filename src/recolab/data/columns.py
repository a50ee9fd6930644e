"""Which column of a table plays which role."""

import re
from collections.abc import Iterable

from recolab.data.options import DataOptions
from recolab.errors import InputError


def _with_id(*nouns: str) -> set[str]:
    return {*nouns, *(f"{noun}id" for noun in nouns)}


USUAL_NAMES = {
    "user": _with_id("user", "customer", "visitor", "reviewer", "member") | {"uid"},
    "item": _with_id("item", "movie", "product", "book", "article", "track")
    | {"iid", "isbn", "asin", "sku", "stockcode"},
    "rating": {"rating", "ratings", "stars", "score", "bookrating"},
    "time": {"time", "timestamp", "date", "datetime", "ts", "createdat", "invoicedate"},
    "label": {"label", "click", "clicked"},
}
HEADERLESS_ROLES = ("user", "item", "rating", "time")


def plain(name: object) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def header_names(options: DataOptions) -> set[str]:
    """The plain names that mark a line as the header."""
    chosen = (getattr(options, f"{role}_col") for role in USUAL_NAMES)
    return {plain(name) for name in chosen if name}.union(*USUAL_NAMES.values())


def assign_roles(columns: Iterable[str], options: DataOptions, source: str) -> dict[str, str]:
    """The column for each role that has one. An option settles it; otherwise the name does."""
    columns = list(columns)
    listing = f"Its columns are: {', '.join(columns)}."
    chosen = {role: name for role in USUAL_NAMES if (name := getattr(options, f"{role}_col"))}
    taken = {plain(name) for name in chosen.values()}
    roles = {}
    for role, usual in USUAL_NAMES.items():
        wanted = {plain(chosen[role])} if role in chosen else usual - taken
        matches = [column for column in columns if plain(column) in wanted]
        if chosen.get(role) in matches:
            matches = [chosen[role]]
        if len(matches) == 1:
            roles[role] = matches[0]
        elif matches:
            raise InputError(
                f"{source}: the {role} could be {' or '.join(map(repr, matches))}. "
                f"Say which with --{role}-col."
            )
        elif role in chosen:
            raise InputError(f"{source} has no column {chosen[role]!r} (--{role}-col). {listing}")
        elif role in ("user", "item"):
            raise InputError(f"{source}: no {role} column. Name it with --{role}-col. {listing}")
    if roles["user"] == roles["item"]:
        raise InputError(f"{source}: {roles['user']!r} cannot be both the user and the item.")
    return roles
