"""Which column of a table plays which role."""

import re
from collections.abc import Callable, Iterable
from itertools import product

from recolab.data.options import DataOptions
from recolab.errors import InputError

NO_COLUMN = "none"
LISTED_COLUMNS = 20

HeaderTest = Callable[[str], bool]


def _joined(starts: str, ends: str) -> set[str]:
    """Each start with each end, where "_" stands for nothing."""
    return {(a + b).replace("_", "") for a, b in product(starts.split(), ends.split())}


_THINGS = "item movie film product book article track song artist app game video"
_EVENTS = "_ order invoice purchase transaction event review unixreview rating click sale"
USUAL_NAMES = {
    "user": _joined("user customer client visitor reviewer member buyer", "_ id no number")
    | {"uid", "custid"},
    "item": _joined(_THINGS, "_ id no number code")
    | {"iid", "isbn", "asin", "sku", "stockcode", "lineitemsku"},
    "rating": {"rating", "ratings", "stars", "starrating", "score", "bookrating", "overall"},
    "weight": _joined("_ play view listen click", "count")
    | _joined("_ order item lineitem", "quantity qty")
    | _joined("quantity qty", "ordered")
    | {"weight", "units", "cnt", "plays", "views", "listens", "clicks"},
    "label": {"label", "click", "clicked"},
    "time": _joined(_EVENTS, "time timestamp date datetime")
    | _joined("created rated ordered purchased played watched viewed clicked", "at on")
    | {"ts", "timestampms"},
    "basket": _joined("order invoice basket receipt transaction", "_ id no number"),
    "title": _joined(f"_ {_THINGS}", "title")
    | _joined(f"lineitem {_THINGS}", "name")
    | {"description"},
}
COLUMN_ROLES = tuple(USUAL_NAMES)
HEADERLESS_ROLES = ("user", "item", "rating", "time")


def plain(name: object) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def role_of(header: object) -> str | None:
    """Return the role that a header suggests, such as "user" for CustomerID."""
    return next((role for role, names in USUAL_NAMES.items() if plain(header) in names), None)


def chosen_columns(options: DataOptions) -> dict[str, str]:
    return {role: name for role in USUAL_NAMES if (name := getattr(options, f"{role}_col"))}


def log_header_test(options: DataOptions) -> HeaderTest:
    """Return a test for the cells that mark a line as a log's header."""
    chosen = {plain(name) for name in chosen_columns(options).values() if not name.isdigit()}
    return lambda cell: plain(cell) in chosen or role_of(cell) is not None


def names_a_log(columns: Iterable[str], options: DataOptions) -> bool:
    """Whether these headers include a user's and an item's."""
    names, chosen = set(map(plain, columns)), chosen_columns(options)
    return all(
        names & ({plain(chosen[role])} if role in chosen else USUAL_NAMES[role])
        for role in ("user", "item")
    )


def find_column(columns: list[str], wanted: str, option: str, source: str) -> str:
    """By its exact name, its name in any case, or its number."""
    matches = [c for c in columns if c == wanted] or [
        c for c in columns if plain(c) == plain(wanted)
    ]
    if not matches and wanted.isdecimal() and 0 < int(wanted) <= len(columns):
        return columns[int(wanted) - 1]
    if len(matches) != 1:
        amount = "more than one" if matches else "no"
        raise InputError(f"{source} has {amount} column {wanted!r} ({option}). {_listing(columns)}")
    return matches[0]


def assign_roles(
    columns: list[str], options: DataOptions, source: str, by_position: Iterable[str] | None = None
) -> dict[str, str]:
    """The column for each role that has one.

    An option settles it. Otherwise its name does or, in a table with no header, `by_position`.
    """
    chosen = chosen_columns(options)
    roles = {
        role: find_column(columns, name, f"--{role}-col", source)
        for role, name in chosen.items()
        if name.lower() != NO_COLUMN
    }
    free = [column for column in columns if column not in roles.values()]
    if by_position is None:
        guesses = _by_name(free, [role for role in USUAL_NAMES if role not in chosen], source)
    else:
        guesses = {r: c for r, c in zip(by_position, columns, strict=False) if c in free}
    roles |= {role: column for role, column in guesses.items() if role not in chosen}
    for role in ("user", "item"):
        if role not in roles:
            cure = "" if by_position is not None else " If those are values, pass --no-header."
            raise InputError(
                f"{source}: no {role} column. Name it with --{role}-col. {_listing(columns)}{cure}"
            )
    if roles["user"] == roles["item"]:
        raise InputError(f"{source}: {roles['user']!r} cannot be both the user and the item.")
    return {role: roles[role] for role in USUAL_NAMES if role in roles}


def _by_name(columns: list[str], roles: list[str], source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    names = set(map(plain, columns))
    for role in roles:
        matches = [column for column in columns if plain(column) in USUAL_NAMES[role]]
        # Beside product_id, product is its name. Beside unixReviewTime, reviewTime is a copy.
        if named := [c for c in matches if {f"{plain(c)}id", f"unix{plain(c)}"} & names]:
            matches = [column for column in matches if column not in named]
            found |= {"title": named[0]} if role == "item" else {}
        if len(matches) > 1 and role != "title":  # a title is only shown, so any will do
            raise InputError(
                f"{source}: the {role} could be {' or '.join(map(repr, matches))}. "
                f"Say which with --{role}-col."
            )
        if matches:
            found.setdefault(role, matches[0])
    return found


def some_of(names: Iterable[str], most: int = LISTED_COLUMNS) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + rest


def _listing(columns: list[str]) -> str:
    return f"Its columns are: {some_of(columns)}."
