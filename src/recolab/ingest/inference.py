"""What a table of interactions means: its columns' roles, its values, and its unusable rows."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recolab.data import propensities
from recolab.data.context import stored_as
from recolab.data.dataset import Dataset
from recolab.data.options import DataOptions
from recolab.data.parsing import values
from recolab.data.parsing.columns import some_of
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.ingest import events
from recolab.ingest.context import FLAG, context_of_log
from recolab.ingest.log_ids import LogIds
from recolab.ingest.roles import clock_column, roles_of
from recolab.ingest.rules import READABLE, Rule, rules_for
from recolab.ingest.selection import filtered, with_enough_rows
from recolab.ingest.set_aside import SetAside
from recolab.ingest.value_columns import RETURN, Measures
from recolab.types import Bools

EXAMPLES = 3
LISTED_UNUSED = 8


@dataclass(frozen=True, eq=False)
class Reading:
    """A dataset whose rows keep their table's index, and hold a null for an unreadable value."""

    dataset: Dataset
    table: Table
    roles: dict[str, str]
    options: DataOptions
    set_aside: SetAside
    unrated: pd.Index  # the rows whose null rating is no fault
    choices: tuple[str, ...]  # the notes on which rows count

    def show(self, rows: pd.Index, columns: Iterable[str] = ()) -> list[str]:
        """Return where the first of these rows stand, with their values in any of `columns`.

        Findings are stored and passed around, so the user's column is never shown.
        """
        return self.table.show(rows[:EXAMPLES], [c for c in columns if c != self.roles["user"]])

    @cached_property
    def rules(self) -> list[Rule]:
        rows = self.dataset.interactions
        return list(rules_for(rows, self.roles, self.unrated, self.dataset.rating_range))

    @property
    def usable_requirement(self) -> str:
        return (
            f"at most {self.options.max_set_aside:.0%} of the rows are unusable (--max-set-aside)"
        )

    @property
    def fewest_usable(self) -> int:
        among = self.set_aside.among
        return among - int(self.options.max_set_aside * among + 1e-6)

    def checked(self) -> Dataset:
        """Return the dataset if its values keep every rule."""
        rows = self.dataset.interactions
        if len(rows) < self.fewest_usable:
            finding = f"{self.set_aside} are"
            raise self._refusal(self.usable_requirement, finding, self.set_aside.show(EXAMPLES))
        for rule in self.rules:
            if len(broken := rule.broken_by):
                finding = f"{len(broken):,} of {len(rows):,} rows fail"
                shown = self.show(broken, [self.roles[rule.role]])
                raise self._refusal(rule.meaning, finding, shown)
        enough = with_enough_rows(rows, self.options, self.dataset.name)
        return replace(
            self.dataset,
            interactions=enough.rows.reset_index(drop=True),
            notes=(*self.dataset.notes, *enough.notes),
            set_aside=self.set_aside.rows,
        )

    def _refusal(self, requirement: str, finding: str, examples: list[str]) -> InputError:
        headline = f"{self.dataset.name}: expected that {requirement}, but {finding}:"
        return InputError("\n  ".join([headline, *examples]))


def interpret(table: Table, options: DataOptions) -> Reading:
    unset = {key: value for key, value in table.implied.items() if getattr(options, key) is None}
    options = options.model_copy(update=unset)
    if table.cells.empty:
        raise InputError(f"{table.name} has no rows. Export it again.")
    roles, positive = roles_of(table, options)
    table = events.with_whole_orders(table, roles)
    selection = filtered(table, roles, options)
    cells = {role: selection.rows[column] for role, column in roles.items()}
    if table.typed or any(column.dtype == object for column in cells.values()):
        cells = {role: values.plain_cells(column) for role, column in cells.items()}
    if clock := clock_column(table, roles, options):
        of_day = (" " + selection.rows[clock].astype("str")).fillna("")
        cells["time"] = cells["time"].astype("str") + of_day
    parsed = Measures(cells, options, table.name)
    if positive:
        parsed.label_by(positive, positive.holds(selection.rows, options, table.name))
        parsed.notes += positive.doubts(table, options)
    with ThreadPoolExecutor() as pool:  # Arrow numbers each column on a core of its own
        id_roles: list[str] = [role for role in ("user", "item", "basket") if role in cells]
        ids = dict(zip(id_roles, pool.map(lambda r: LogIds.of(cells[r], r), id_roles), strict=True))
    usable, set_aside, findings = _usable_rows(table, selection.rows, ids, parsed)
    if not usable.any():
        raise InputError(
            f"{table.name}: no row can be used. Set aside {set_aside}. Check the columns: "
            + ", ".join(f"{c!r} is the {r}" for r, c in roles.items())
            + "."
        )
    kept = slice(None) if usable.all() else usable  # a slice copies nothing
    index = selection.rows.index[kept]
    with ThreadPoolExecutor() as pool:
        own = pool.map(lambda role: ids[role].parsed(usable, table.typed).set_axis(index), ids)
    columns = dict(zip(ids, own, strict=True))
    columns |= {role: column[kept] for role, column in parsed.columns.items()}
    if "basket" in columns and columns["basket"].isna().all():
        del columns["basket"]
    rows = pd.DataFrame(
        {r: columns[r] for r in ("user", "item", *READABLE, "basket") if r in columns}
    )
    taken = roles | ({"label": positive.column} if positive else {})
    wanted = selection.rows[kept] if options.context_cols else selection.rows
    context = context_of_log(wanted, rows.get("time"), taken, options, table.name)
    rows = rows.assign(**{stored_as(name): column for name, column in context.columns.items()})
    free = [c for c in table.columns if c not in (*taken.values(), *context.kinds)]
    among = table.columns if options.propensity_col else free
    observed = propensities.column_of(among, options.propensity_col, table.name)
    if observed and "propensity" not in rows:  # judged only by a model that asks for it
        rows["propensity"] = propensities.parse_chances(selection.rows[observed][kept], table.name)
    described = {role: column for role, column in roles.items() if role in (*rows, "title")}
    described |= {"time of day": clock} if clock else {}
    described |= {"propensity": observed} if observed else {}
    choices = [*selection.notes, *parsed.notes, *findings]
    choices += context.notes("Context", FLAG)
    dataset = Dataset(
        rows,
        items=_titles(rows["item"], cells["title"][kept]) if "title" in cells else None,
        name=table.name,
        file_order=options.order == "file",
        simulated=table.cells.attrs.get("simulated", False),
        rating_range=options.rating_range,
        weighting=options.weighting,
        notes=(*_how_it_was_read(table, described, context.kinds, parsed.time_form), *choices),
        negatives=options.negatives,
        positive=positive.by_role(roles) if positive else options.positive,
        kinds={"context": context.kinds},
    )
    unrated = parsed.unrated.intersection(index)
    return Reading(dataset, table, roles, options, set_aside, unrated, tuple(choices))


def _usable_rows(
    table: Table, cells: pd.DataFrame, ids: dict[str, LogIds], parsed: Measures
) -> tuple[Bools, SetAside, list[str]]:
    """Leave out copies and faulty rows, and take the returns off the weights in `parsed`."""
    notes = [
        f"In {column.distinct.name!r}, {some_of(map(repr, column.placeholders))} means no {role}."
        for role, column in ids.items()
        if column.placeholders
    ]
    pairs = ids["user"].codes * len(ids["item"].distinct) + ids["item"].codes
    times, copies = parsed.columns.get("time"), np.zeros(len(cells), bool)
    if times is not None and (copies := events.exact_copies(cells, pairs, times)).any():
        notes.append(f"Rows left out as exact copies of an earlier row: {copies.sum():,}.")
    faults = parsed.faults(ids)
    if copies.any():
        faults = {reason: has[~copies] for reason, has in faults.items()}
    set_aside = SetAside.of(table, faults)
    usable = ~copies & ~cells.index.isin(set_aside.reasons.index)
    if len(returns := set_aside.reasons.index[set_aside.reasons == RETURN]):
        weights = parsed.columns["weight"].to_numpy(copy=True)
        bought = usable & (weights > 0)
        if "label" in parsed.columns:
            bought &= parsed.columns["label"].fillna(1).to_numpy() == 1
        traded = bought | cells.index.isin(returns)
        order = np.zeros(len(cells)) if times is None else times.to_numpy()
        if times is None and parsed.options.order == "file":
            order = np.arange(len(cells))
        left = events.after_returns(pairs[traded], weights[traded], order[traded])[bought[traded]]
        whole, part = (left == 0).sum(), ((left > 0) & (left < weights[bought])).sum()
        notes.append(f"Purchases that a return cancels: {whole:,} in full and {part:,} in part.")
        weights[bought] = left
        parsed.columns["weight"] = pd.Series(weights, cells.index)
    return usable, set_aside, [*notes, f"Set aside {set_aside}."] if set_aside else notes


def _how_it_was_read(
    table: Table, roles: dict[str, str], context: Iterable[str], time_form: str
) -> list[str]:
    notes = [f"{table.name} was read as {table.form}."] if table.form else []
    notes += table.notes
    if not table.has_header:
        notes.append("It has no header, so its columns were taken by position.")
    shown = repr if table.has_header else str
    notes.append("Columns: " + ", ".join(f"{shown(c)} is the {r}" for r, c in roles.items()) + ".")
    if unused := [
        shown(column) for column in table.columns if column not in (*roles.values(), *context)
    ]:
        notes.append(f"Not used: {some_of(unused, LISTED_UNUSED)}.")
    if time_form:
        notes.append(f"Times were read {time_form}.")
    elif unused and "time" not in roles:
        notes.append("The log has no time, unless --time-col names a column.")
    return notes


def _titles(items: pd.Series, titles: pd.Series) -> pd.DataFrame | None:
    """Each item's most frequent title. A column that changes with each row, as a review's title
    does, holds none.
    """
    counts = pd.DataFrame({"item": items, "title": titles.astype("str")}).value_counts()
    best = counts[~counts.index.get_level_values("item").duplicated()]
    return best.index.to_frame(index=False) if 2 * best.sum() > counts.sum() else None
