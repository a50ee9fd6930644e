"""Finding a table's columns by their headers."""

from collections.abc import Callable, Iterable

from recolab.data.options import DataOptions
from recolab.data.parsing.headers import NAMES, hint_rank, name_rank
from recolab.data.parsing.headers import plain as plain
from recolab.data.parsing.headers import role_of as role_of
from recolab.errors import InputError

NO_COLUMN = "none"
LISTED_COLUMNS = 20
COLUMN_ROLES = tuple(NAMES)

HeaderTest = Callable[[str], bool]


def chosen_columns(options: DataOptions) -> dict[str, str]:
    return {role: name for role in COLUMN_ROLES if (name := getattr(options, f"{role}_col"))}


def log_header_test(options: DataOptions) -> HeaderTest:
    """Return a test for the cells that mark a line as a log's header."""
    chosen = {plain(name) for name in chosen_columns(options).values() if not name.isdigit()}
    chosen.discard(NO_COLUMN)
    return lambda cell: (
        plain(cell) in chosen or role_of(cell) is not None or hint_rank(cell, "session") is not None
    )


def log_likeness(columns: Iterable[str], options: DataOptions) -> int:
    """Rate headers: 2 for an item with a user, 1 for an item with a stand-in for one, or else 0."""
    headers, chosen = list(columns), chosen_columns(options)

    def has(role: str) -> bool:
        if role in chosen:
            return plain(chosen[role]) in map(plain, headers)
        return bool(plainest(headers, role))

    if not has("item"):
        return 0
    if has("user"):
        return 2
    return int(has("basket") or any(plainest(headers, r, hint_rank) for r in ("user", "session")))


def plainest(
    columns: Iterable[str], role: str, rank: Callable[[str, str], int | None] = name_rank
) -> list[str]:
    """Return the columns that fit a role best. More than one is a tie."""
    ranks = {column: found for column in columns if (found := rank(column, role)) is not None}
    # Beside product_id, a column called product holds its name.
    with_id = {plain(column).removesuffix("id") for column in ranks if plain(column)[-2:] == "id"}
    ranks = {column: found for column, found in ranks.items() if plain(column) not in with_id}
    return [column for column, found in ranks.items() if found == min(ranks.values())]


def has_column(columns: list[str], wanted: str) -> bool:
    """Return whether a name or a number stands for any of these columns."""
    is_number = wanted.isdecimal() and 0 < int(wanted) <= len(columns)
    return is_number or plain(wanted) in map(plain, columns)


def find_column(columns: list[str], wanted: str, option: str, source: str) -> str:
    """Find a column by its exact name, its name in any case, or its number."""
    matches = [c for c in columns if c == wanted]
    matches = matches or [c for c in columns if plain(c) == plain(wanted)]
    if not matches and wanted.isdecimal() and 0 < int(wanted) <= len(columns):
        return columns[int(wanted) - 1]
    if len(matches) != 1:
        amount = "more than one" if matches else "no"
        raise InputError(f"{source} has {amount} column {wanted!r} ({option}). {listing(columns)}")
    return matches[0]


def some_of(names: Iterable[str], most: int = LISTED_COLUMNS) -> str:
    """List the first names for a message, and count the rest."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + rest


def listing(columns: list[str]) -> str:
    return f"Its columns are: {some_of(columns)}."
