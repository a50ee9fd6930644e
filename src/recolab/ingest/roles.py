"""Inferring each column's role in a log, and the rule for which rows are positives."""

import pandas as pd

from recolab.data.ids import id_keys
from recolab.data.options import EVERY_RATING, DataOptions
from recolab.data.parsing import headers, values
from recolab.data.parsing.columns import (
    COLUMN_ROLES,
    NO_COLUMN,
    chosen_columns,
    find_column,
    has_column,
    listing,
    plain,
    plainest,
)
from recolab.data.parsing.conditions import NUMBER, Condition
from recolab.data.parsing.dates import MONTHS
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.ingest.event_types import event_column
from recolab.ingest.feature_types import named_columns

SAMPLED_ROWS = 5_000
NEARLY_ALL = 0.9
WIDEST_HEADERLESS = 8
MOST_KINDS_OF_EVENT = 8
MOST_STARS = 11  # a scale from 0 to 10
EARLIEST_START = 0.7  # a log's first Unix time over its last; this allows about 15 years
FEWEST_REPEATS = 20  # repeated ids are needed to tell whether a column describes them

_MONTH = f"({MONTHS})[a-z]*"
DAY = (
    r"(?i:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d"
    rf"|\d\d\.\d\d\.\d\d|([a-z]+,? )?(\d\d?[-/ ]{_MONTH}|{_MONTH}\.? \d\d?(st|nd|rd|th)?)"
    r",?[-/ ]\d\d(\d\d)?)"
)
DATE = rf"{DAY}(([ T,]+|:| at )\d\d?:\d\d.*|:\d\d:\d\d.*)?|(19|20)\d{{6}}[ T]\d\d:?\d\d.*"
# 20240531, or the seconds (or milli-, micro- or nanoseconds) since 1970 of the years 1989 to 2039.
DATE_AS_NUMBER = (
    r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?|([6-9]|1\d|2[01])\d{8}(\d{3}){0,3}(\.\d+)?"
)
CLOCK = r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"


def roles_of(table: Table, options: DataOptions) -> tuple[dict[str, str], Condition | None]:
    """Return the column of each role that has one, and the condition for a positive.

    An option decides a role. Otherwise the headers do or, in a table with none, the positions.
    """
    chosen = chosen_columns(options)
    roles = {
        role: find_column(table.columns, name, f"--{role}-col", table.name)
        for role, name in chosen.items()
        # A value that is not in the log may be in the items' table.
        if name.lower() != NO_COLUMN and (role != "value" or has_column(table.columns, name))
    }
    unsettled = [role for role in COLUMN_ROLES if role not in chosen]
    infer = _by_header if table.has_header else _by_position
    roles = infer(table, roles, unsettled, options)
    filled = [role for role, column in roles.items() if table.cells[column].notna().any()]
    kept = ("user", "item", "value", *filled)
    roles = {role: roles[role] for role in COLUMN_ROLES if role in roles and role in kept}
    positive = (
        None if options.positive in (None, EVERY_RATING) else _positive(table, roles, options)
    )
    if positive and positive.column == roles.get("event"):
        raise InputError(
            f"{table.name}: --positive and --event-col both name {positive.column!r}. To learn "
            "from every type and score only some, replace --positive with --target-events."
        )
    if "event" in unsettled:
        _find_events(table, roles, positive, options)
    return roles, positive


def _positive(table: Table, roles: dict[str, str], options: DataOptions) -> Condition:
    """Parse --positive. If it compares words, their column becomes the label in `roles`."""
    judged = next((roles[role] for role in ("label", "rating", "weight") if role in roles), None)
    positive = Condition.parse(
        str(options.positive), "--positive", table.columns, table.name, judged
    )
    if not all(NUMBER.fullmatch(value.strip()) for value in positive.value.split(",")):
        # A column of words, whatever it is called, holds no ratings.
        for role in ("rating", "weight"):
            if roles.get(role) == positive.column:
                del roles[role]
        roles["label"] = positive.column
    return positive


def _find_events(
    table: Table, roles: dict[str, str], positive: Condition | None, options: DataOptions
) -> None:
    """Add to `roles` the column of event types, if a column with no other use holds them."""
    context = set(map(plain, named_columns(options.context_cols, table.columns)))
    by_position = None if table.has_header or options.rating_col else roles.get("rating")
    taken = {*roles.values()} - {by_position} | {positive.column if positive else None}
    free = [c for c in table.columns if c not in taken and plain(c) not in context]
    if column := event_column(table, free, options):
        roles["event"] = column
        if column == by_position:
            del roles["rating"]


def clock_column(table: Table, roles: dict[str, str], options: DataOptions) -> str | None:
    """Return the column with the time of day, if the log keeps that apart from the date."""
    sample = table.cells.head(SAMPLED_ROWS)
    free = [c for c in table.columns if c not in roles.values() and headers.role_of(c) == "time"]
    if free and "time" in roles and not options.time_col and _holds(sample[roles["time"]], DAY):
        return next((column for column in free if _holds(sample[column], CLOCK)), None)
    return None


def _by_header(
    table: Table, settled: dict[str, str], unsettled: list[str], options: DataOptions
) -> dict[str, str]:
    roles, sample = dict(settled), table.cells.head(SAMPLED_ROWS)
    context = set(map(plain, named_columns(options.context_cols, table.columns)))

    def free(spare_context: bool = False) -> list[str]:
        columns = [column for column in table.columns if column not in roles.values()]
        return [c for c in columns if plain(c) not in context] if spare_context else columns

    def assign(role: str, matches: list[str]) -> None:
        if len(matches) > 1 and role != "title":  # a title is only shown, so any will do
            raise InputError(
                f"{table.name}: the {role} could be {' or '.join(map(repr, matches))}. "
                f"Say which with --{role}-col."
            )
        if matches:
            roles[role] = matches[0]

    def among(*wanted: str) -> list[str]:
        return [role for role in wanted if role in unsettled]

    for role in among("user", "item"):
        assign(role, plainest(free(), role) or plainest(free(), role, headers.hint_rank))
    if "user" not in roles and "basket" not in roles:
        assign("user", plainest(free(), "session", headers.hint_rank) or plainest(free(), "basket"))
    _require_ids(table, roles)
    if "basket" in unsettled and _names_a_basket(roles["user"]):
        roles["basket"] = roles["user"]
    if "title" in unsettled:  # beside product_id, a column called product holds its name
        names = [c for c in free() if f"{plain(c)}id" == plain(roles["item"])]
        assign("title", names or plainest(free(), "title"))
    for role in among("rating", "weight", "label", "basket"):
        if role not in roles:
            assign(role, plainest(free(), role))

    def varies(column: str) -> bool:
        return not any(_describes(sample[column], sample[roles[r]]) for r in ("user", "item"))

    for role in among("rating", "weight", "label"):
        if not roles.keys() & {"rating", "weight", "label"}:
            hinted = [c for c in free(spare_context=True) if headers.hint_rank(c, role) is not None]
            assign(role, [c for c in hinted if _can_be(role, sample[c]) and varies(c)])
    if "time" in unsettled:
        dates = [c for c in free() if _may_be_times(c, sample[c]) and varies(c)]
        named = plainest(dates, "time") or plainest(free(), "time")
        dates = [column for column in free(spare_context=True) if column in dates]
        written = [column for column in dates if _holds(sample[column], DATE)]
        assign("time", named or plainest(dates, "time", headers.hint_rank) or written or dates)
        if "time" not in roles and roles.get("basket") == roles["user"]:
            steps = plainest(free(spare_context=True), "step", headers.hint_rank)
            assign("time", [c for c in steps if _orders(sample[c], sample[roles["user"]])])
    if "basket" in unsettled and "basket" not in roles and "time" in roles:
        assign("basket", plainest(free(spare_context=True), "session", headers.hint_rank)[:1])
    return roles


def _names_a_basket(header: str) -> bool:
    return headers.is_session(header) or headers.role_of(header) == "basket"


def _orders(cells: pd.Series, baskets: pd.Series) -> bool:
    """Return whether the cells are whole numbers that seldom repeat within a basket."""
    repeats = pd.DataFrame({"basket": baskets, "step": cells}).astype("str").duplicated()
    return _holds(cells, r"\d+(\.0+)?") and bool(1 - repeats.mean() >= NEARLY_ALL)


def _by_position(
    table: Table, settled: dict[str, str], unsettled: list[str], options: DataOptions
) -> dict[str, str]:
    """Take the columns as user, item, rating and time, where their values allow it."""
    columns, sample = table.columns, table.cells.head(SAMPLED_ROWS)
    by_number = "Give the numbers of the id columns with --user-col and --item-col."
    if len(columns) > WIDEST_HEADERLESS:
        if not ((options.user_col or options.basket_col) and options.item_col):
            raise InputError(
                f"{table.name} has {len(columns):,} columns and no header. A log has a row for "
                f"each user and item. {by_number}"
            )
        return _require_ids(table, settled)
    free = [column for column in columns if column not in settled.values()]
    dates = [column for column in free if _holds(sample[column], f"{DATE}|{DATE_AS_NUMBER}")]
    places = dict(zip(("user", "item", "rating"), columns, strict=False))
    roles = settled | {r: c for r, c in places.items() if r in unsettled and c in free}
    if "rating" in unsettled and roles.get("rating") in dates:
        del roles["rating"]
    for role in [role for role in ("user", "item") if role in unsettled and role in roles]:
        third = sample[roles["rating"]] if "rating" in roles and "rating" in unsettled else None
        if _holds(sample[roles[role]], DATE) or _is_kind_of_event(sample[roles[role]], third):
            raise InputError(
                f"{table.name} has no header, and {roles[role]} does not look like {role}s. "
                f"{by_number} The columns start from 1."
            )
    if "time" in unsettled:
        times = [column for column in dates if column not in roles.values()]
        if len(columns) == 4 and roles.get("rating") == columns[2] and columns[3] in free:
            times = [columns[3]]  # in the usual layout it may be any number that gives an order
        roles |= {"time": times[0]} if times else {}
    return _require_ids(table, roles)


def _require_ids(table: Table, roles: dict[str, str]) -> dict[str, str]:
    if "user" not in roles and "basket" in roles:  # in an anonymous log, each basket is a user
        roles["user"] = roles["basket"]
    for role in ("user", "item"):
        if role not in roles:
            cure = " If those are values, pass --no-header." if table.has_header else ""
            raise InputError(
                f"{table.name}: no {role} column. Name it with --{role}-col. "
                f"{listing(table.columns)}{cure}"
            )
    if roles["user"] == roles["item"]:
        raise InputError(f"{table.name}: {roles['user']!r} cannot be both the user and the item.")
    return roles


def _holds(cells: pd.Series, pattern: str) -> bool:
    """Return whether nearly all of the cells are filled and match the pattern."""
    return bool(cells.astype("str").str.fullmatch(pattern).mean() >= NEARLY_ALL)


def _may_be_times(header: str, cells: pd.Series) -> bool:
    if headers.LIFE_EVENTS.search(plain(header)):
        return False
    if _holds(cells, DATE):
        return True
    if headers.is_id(header) or not _holds(cells, DATE_AS_NUMBER):
        return False
    # Phone numbers and random codes have as many digits, but would span many decades.
    numbers = pd.to_numeric(cells.astype("str"), errors="coerce")
    is_hinted = headers.hint_rank(header, "time") is not None
    return is_hinted or bool(numbers.min() > EARLIEST_START * numbers.max())


def _can_be(role: str, cells: pd.Series) -> bool:
    if role == "label":
        return set(id_keys(cells).str.lower().replace(values.TRUTH)) == {"0", "1"}
    return _holds(cells.dropna(), r"-?\d+([.,]\d+)?")


def _describes(cells: pd.Series, ids: pd.Series) -> bool:
    """Return whether an id always comes with the same value, as a user does with a birthday."""
    if len(ids) <= FEWEST_REPEATS:
        return False
    pairs = pd.DataFrame({"id": ids.astype("str"), "value": cells.astype("str")}).dropna()
    repeats = pairs["id"].duplicated()
    return bool(repeats.sum() >= FEWEST_REPEATS and pairs.duplicated().equals(repeats))


def _is_kind_of_event(ids: pd.Series, ratings: pd.Series | None) -> bool:
    """Return whether the supposed ids are very few, while the supposed ratings look like ids."""
    if ratings is None or ratings.astype("str").str.fullmatch(r"-?\d*[.,]\d+").any():
        return False
    kinds = ids.nunique()
    return kinds <= MOST_KINDS_OF_EVENT and ratings.nunique() > max(MOST_STARS, 2 * kinds)
