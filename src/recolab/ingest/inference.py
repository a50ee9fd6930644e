"""Schema inference for a log: its columns' roles, its parsed values and its unusable rows."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recolab.data import propensities
from recolab.data.context import TIME_PARTS, stored_as
from recolab.data.dataset import Dataset
from recolab.data.durations import DAY
from recolab.data.options import DataOptions
from recolab.data.parsing import headers, values
from recolab.data.parsing.columns import (
    COLUMN_ROLES,
    find_column,
    has_column,
    listing,
    plain,
    some_of,
)
from recolab.data.parsing.table import Table
from recolab.data.returns import after_returns, are_purchases
from recolab.errors import InputError
from recolab.ingest import events, feature_types
from recolab.ingest.event_types import EventRules
from recolab.ingest.filters import filtered, least_rows, with_enough_rows
from recolab.ingest.log_ids import LogIds
from recolab.ingest.roles import clock_column, roles_of
from recolab.ingest.set_aside import SetAside
from recolab.ingest.value_columns import RETURN, Rule, ValueColumns, rules_for
from recolab.types import Bools, Ints

EXAMPLES = 3
MOST_IN_LONG_SESSIONS = 0.1  # the share of the rows
LISTED_UNUSED = 8
CONTEXT = "--context-cols"
NOT_CONTEXT = {
    **dict.fromkeys(["user", "item"], "Leave it out"),
    **dict.fromkeys(["rating", "weight", "label"], "A model would be given the answer"),
    "time": f"Name {', '.join(TIME_PARTS)} instead",
}


@dataclass(frozen=True, eq=False)
class Reading:
    """A log before validation. Its rows keep the table's index, and an unparsed value is null."""

    dataset: Dataset
    table: Table
    roles: dict[str, str]
    options: DataOptions
    set_aside: SetAside
    unrated: pd.Index  # the rows that have no rating, which is allowed
    row_notes: tuple[str, ...]  # the notes that say which rows count
    event_types: EventRules

    def show(self, rows: pd.Index, columns: Iterable[str] = ()) -> list[str]:
        """Return the places of the first of these rows, with their values in `columns`.

        Findings are stored and shared, so the user's column is never shown.
        """
        return self.table.show(rows[:EXAMPLES], [c for c in columns if c != self.roles["user"]])

    @cached_property
    def rules(self) -> list[Rule]:
        rows = self.dataset.interactions
        return list(rules_for(rows, self.roles, self.unrated, self.dataset.rating_range))

    @property
    def too_many_unusable(self) -> str:
        allowed = self.options.max_set_aside
        return f"{self.set_aside} are unusable, and --max-set-aside allows at most {allowed:.0%}."

    @property
    def fewest_usable(self) -> int:
        among = self.set_aside.among
        return among - int(self.options.max_set_aside * among + 1e-6)

    def checked(self) -> Dataset:
        """Return the dataset, or raise an `InputError` if its values break a rule."""
        rows = self.dataset.interactions
        if len(rows) < self.fewest_usable:
            raise self._refusal(self.too_many_unusable, self.set_aside.show(EXAMPLES))
        for rule in self.rules:
            if len(broken := rule.broken_by):
                finding = f"{len(broken):,} of {len(rows):,} rows {rule.fault}"
                raise self._refusal(finding, self.show(broken, [self.roles[rule.role]]))
        enough = with_enough_rows(rows, self.options, self.dataset.name)
        return replace(
            self.dataset,
            interactions=enough.rows.reset_index(drop=True),
            notes=(*self.dataset.notes, *enough.notes),
            set_aside=self.set_aside.rows,
            min_rows=least_rows(self.options),
        )

    def _refusal(self, finding: str, examples: list[str]) -> InputError:
        return InputError("\n  ".join([f"{self.dataset.name}: {finding}", *examples]))


def interpret(table: Table, options: DataOptions, log: Reading | None = None) -> Reading:
    """Find the columns' roles, filter the rows, parse the values and set aside unusable rows.

    If the table is a test file, its events count as those of the `log` do.
    """
    unset = {key: value for key, value in table.implied.items() if getattr(options, key) is None}
    options = options.model_copy(update=unset)
    if table.cells.empty:
        raise InputError(f"{table.name} has no rows. Export it again.")
    of_log = log.event_types if log and "event" in log.roles else None
    if log and of_log:  # a file of purchases needs no column to say so
        own = log.roles["event"] if has_column(table.columns, log.roles["event"]) else None
        stated = {"event_col": own, "target_events": of_log.targets}
        options = options.model_copy(update=stated)
    roles, positive = roles_of(table, options)
    if options.names_events and "event" not in roles and not log:
        raise InputError(
            f"{table.name} has no column of event types for --event-weights or --target-events. "
            "Name one with --event-col, which --positive and --context-cols must not also name. "
            + listing(table.columns)
        )
    table = events.with_whole_orders(table, roles)
    remaining = filtered(table, roles, options)
    cells = {role: remaining.rows[column] for role, column in roles.items()}
    if table.typed or any(column.dtype == object for column in cells.values()):
        cells = {role: values.without_blanks(column) for role, column in cells.items()}
    if clock := clock_column(table, roles, options):
        of_day = (" " + remaining.rows[clock].astype("str")).fillna("")
        cells["time"] = cells["time"].astype("str") + of_day
    parsed = ValueColumns(cells, options, table.name)
    if positive:
        parsed.label_by(positive, positive.holds(remaining.rows, options, table.name))
        parsed.notes += positive.doubts(table.cells, options, table.name)
    with ThreadPoolExecutor() as pool:  # Arrow factorises each column on its own core
        id_roles: list[str] = [role for role in ("user", "item", "basket") if role in cells]
        ids = dict(zip(id_roles, pool.map(lambda r: LogIds.of(cells[r], r), id_roles), strict=True))
    if "event" in cells:
        parsed.read_events(ids, of_log)
        if "event" not in parsed.columns:
            del roles["event"]
    usable, set_aside, trades, findings = _usable_rows(table, remaining.rows, ids, parsed)
    if not usable.any():
        found = ", ".join(f"{column!r} is the {role}" for role, column in roles.items())
        raise InputError(
            f"{table.name}: no row can be used. Set aside {set_aside}. Check the columns: {found}."
        )
    kept = slice(None) if usable.all() else usable  # a slice copies nothing
    index = remaining.rows.index[kept]
    with ThreadPoolExecutor() as pool:
        read = pool.map(lambda role: ids[role].parsed(usable, table.typed).set_axis(index), ids)
    columns = dict(zip(ids, read, strict=True))
    columns |= {role: column[kept] for role, column in parsed.columns.items()}
    if "basket" in columns and not _are_baskets(columns, roles, options):
        del columns["basket"], roles["basket"]
    types, event_weights = of_log or parsed.event_types, {}
    if types.targets:
        names = columns.get("event", pd.Series(types.targets[0], index, "category"))
        event_weights = {name: types.weights[name] for name in sorted(names.unique())}
        columns["event"] = pd.Series(names.cat.categories.array.take(names.cat.codes), index)
    rows = pd.DataFrame({r: columns[r] for r in COLUMN_ROLES if r in columns}, copy=False)
    if trades is not None:
        trades = pd.concat([rows.loc[trades.index, ["user", "item"]], trades], axis="columns")
    taken = roles | ({"label": positive.column} if positive else {})
    wanted = table.written(remaining.rows[kept]) if options.context_cols else remaining.rows
    context = _context(wanted, rows.get("time"), taken, options, table.name)
    rows = rows.assign(**{stored_as(name): column for name, column in context.columns.items()})
    free = [c for c in table.columns if c not in (*taken.values(), *context.kinds)]
    among = table.columns if options.propensity_col else free
    propensity = propensities.column_of(among, options.propensity_col, table.name)
    if propensity and "propensity" not in rows:  # only a model that uses it validates it
        written = remaining.rows[propensity][kept]
        rows["propensity"] = propensities.parse_probabilities(written, table.name)
    described = {role: column for role, column in roles.items() if role in (*rows, "title")}
    described |= {"time of day": clock} if clock else {}
    described |= {"propensity": propensity} if propensity else {}
    row_notes = (*remaining.notes, *parsed.notes, *findings, *context.notes("Context", CONTEXT))
    titles = _titles(rows["item"], cells["title"][kept]) if "title" in cells else None
    how = _how_it_was_read(table, described, context.kinds, parsed.time_form, options)
    dataset = Dataset(
        rows,
        items=titles,
        items_are_from_log=titles is not None,
        trades=None if trades is None else trades.reset_index(drop=True),
        event_weights=event_weights,
        target_events=types.targets,
        has_sessions="basket" in rows and headers.is_session(roles["basket"]),
        is_anonymous="basket" in rows and roles["basket"] == roles["user"],
        name=table.name,
        file_order=options.order == "file",
        simulated=table.cells.attrs.get("simulated", False),
        is_research=table.cells.attrs.get("research", False),
        rating_range=options.rating_range,
        weighting=options.weighting,
        notes=(*how, *row_notes),
        negatives=options.negatives,
        positive=positive.by_role(roles) if positive else options.positive,
        kinds={"context": context.kinds},
    )
    unrated = parsed.unrated.intersection(index)
    return Reading(dataset, table, roles, options, set_aside, unrated, row_notes, types)


def _are_baskets(
    columns: dict[str, pd.Series], roles: dict[str, str], options: DataOptions
) -> bool:
    """A column that is only called a session may be a cookie, which lasts for months."""
    baskets, header = columns["basket"], roles["basket"]
    if options.basket_col or not headers.is_session(header) or "time" not in columns:
        return bool(baskets.notna().any())
    times = columns["time"].groupby([columns["user"], baskets])
    lengths = times.transform("max") - times.transform("min")
    return bool(baskets.notna().any() and (lengths > DAY).mean() <= MOST_IN_LONG_SESSIONS)


def _usable_rows(
    table: Table, cells: pd.DataFrame, ids: dict[str, LogIds], parsed: ValueColumns
) -> tuple[Bools, SetAside, pd.DataFrame | None, list[str]]:
    """Find the rows that are not copies or faulty, and subtract returns from `parsed`'s weights."""
    notes = [
        f"In {column.distinct.name!r}, {some_of(map(repr, column.placeholders))} means no {role}."
        for role, column in ids.items()
        if column.placeholders
    ]
    pairs = ids["user"].codes.astype(np.int64) * len(ids["item"].distinct) + ids["item"].codes
    times, copies = parsed.columns.get("time"), np.zeros(len(cells), bool)
    if times is not None and (copies := events.exact_copies(cells, pairs, times)).any():
        notes.append(f"Rows left out as exact copies of an earlier row: {copies.sum():,}.")
    faults, ignored = parsed.faults(ids), copies | parsed.left_out
    if ignored.any():
        faults = {reason: has[~ignored] for reason, has in faults.items()}
    set_aside = SetAside.of(table, faults)
    usable, trades = ~ignored & ~cells.index.isin(set_aside.reasons.index), None
    if len(returns := set_aside.reasons.index[set_aside.reasons == RETURN]):
        trades = _subtract_returns(parsed, pairs, usable, cells.index.isin(returns), notes)
    if "value" in parsed.columns and (count := parsed.missing["value"][usable].sum()):
        notes.append(f"Rows with no value, which were given 0: {count:,}.")
    return usable, set_aside, trades, [*notes, f"Set aside {set_aside}."] if set_aside else notes


def _subtract_returns(
    parsed: ValueColumns, pairs: Ints, usable: Bools, is_return: Bools, notes: list[str]
) -> pd.DataFrame | None:
    """Lower `parsed`'s weights. In a log with times, return the trades that can undo that.

    A trade has the index of a purchase of its pair, since a return's ids are never parsed.
    """
    columns = pd.DataFrame(parsed.columns, copy=False)
    weights = columns["weight"].to_numpy(copy=True)
    bought = usable & (weights > 0) & are_purchases(columns, parsed.event_types.targets)
    traded = np.flatnonzero((bought | is_return) & pd.Index(pairs).isin(pairs[is_return]))
    pairs, given, bought = pairs[traded], weights[traded], bought[traded]
    order = traded if parsed.options.order == "file" else np.zeros(len(traded))
    order = columns["time"].to_numpy()[traded] if "time" in columns else order
    left = after_returns(pairs, given, order)[bought]
    whole, part = (left == 0).sum(), ((left > 0) & (left < given[bought])).sum()
    notes.append(f"Purchases that a return cancels: {whole:,} in full and {part:,} in part.")
    weights[traded[bought]] = left
    parsed.columns["weight"] = pd.Series(weights, columns.index)
    if "time" not in columns or not bought.any():
        return None
    purchase = pd.Series(np.where(bought, traded, -1)).groupby(pairs).transform("max").to_numpy()
    return pd.DataFrame({"time": order, "weight": given}, columns.index[purchase])[purchase >= 0]


def _context(
    cells: pd.DataFrame,
    times: pd.Series | None,
    roles: dict[str, str],
    options: DataOptions,
    source: str,
) -> feature_types.Chosen:
    """Parse the context columns. One that has a role is refused, as it could leak the target."""
    named = feature_types.named_columns(options.context_cols, list(cells.columns))
    for name in map(plain, named):
        if name in TIME_PARTS and name not in map(plain, cells.columns):
            if times is None:
                raise InputError(
                    f"{source} has no {name}, and no time to take it from (--time-col)."
                )
            cells = cells.assign(**{name: TIME_PARTS[name](times)})
    for name in named:
        column = find_column(list(cells.columns), name, CONTEXT, source)
        if role := next((r for r in roles if roles[r] == column and r != "value"), None):
            why = NOT_CONTEXT.get(role, f"If it is not, pass --{role}-col none")
            raise InputError(f"{source}: {column!r} is the {role}, so it cannot be context. {why}.")
    return feature_types.choose(cells, named, CONTEXT, options, source)


def _how_it_was_read(
    table: Table,
    roles: dict[str, str],
    context: Iterable[str],
    time_form: str,
    options: DataOptions,
) -> list[str]:
    notes = [f"{table.name} was read as {table.form}."] if table.form else []
    notes += table.notes
    if not table.has_header:
        notes.append("It has no header, so its columns were taken by position.")
    shown = repr if table.has_header else str
    notes.append("Columns: " + ", ".join(f"{shown(c)} is the {r}" for r, c in roles.items()) + ".")
    if unused := [c for c in table.columns if c not in (*roles.values(), *context)]:
        notes.append(f"Not used: {some_of(map(shown, unused), LISTED_UNUSED)}.")
    if roles.get("basket") == roles["user"]:
        notes.append(
            f"The log is anonymous, so each value of {shown(roles['user'])} counts as a user. "
            "If a column says who the user is, name it with --user-col."
        )
    prices = [column for column in unused if headers.PRICE.search(plain(column))]
    if prices and not options.value_col:
        notes.append(
            f"If {prices[0]!r} is the price or margin of one unit, name it with --value-col to "
            "see the spend that each model's lists cover."
        )
    if time_form.endswith("as seconds since 1970") and headers.is_step(roles["time"]):
        notes.append(f"{roles['time']!r} gives the order of the events, and not their dates.")
    elif time_form:
        notes.append(f"Times were read {time_form}.")
    elif unused and "time" not in roles:
        notes.append("The log has no time, unless --time-col names a column.")
    return notes


def _titles(items: pd.Series, titles: pd.Series) -> pd.DataFrame | None:
    """Return each item's commonest title, or None if titles vary by row, as reviews' titles do."""
    counts = pd.DataFrame({"item": items, "title": titles.astype("str")}).value_counts()
    best = counts[~counts.index.get_level_values("item").duplicated()]
    # They are sorted by id, an order that later rows leave alone.
    titled = best.sort_index().index.to_frame(index=False)
    return titled if 2 * best.sum() > counts.sum() else None
