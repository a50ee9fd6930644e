"""Read a log of impressions. A bad row is an error, since dropping it would bias the estimate."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data import propensities
from recolab.data.encoding import Encoded, Encoder
from recolab.data.ids import id_keys
from recolab.data.parsing.columns import plain, some_of
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.exploration.estimation.served import served_table
from recolab.exploration.estimation.tables import Given, LogOptions, Sheet
from recolab.exploration.slate_log import is_slate_log
from recolab.ingest import feature_types
from recolab.ingest.inference import LISTED_UNUSED
from recolab.types import Floats, Ints, Scenario

CONTEXT_STARTS = ("context", "userfeature")  # prefixes in `serve` and Open Bandit Dataset logs
FEWEST_ROWS = 10
FEWEST_USERS = 100  # fewer give an unreliable variance, so rows are clustered by slate instead


@dataclass(frozen=True)
class Log:
    """A parsed log, with one row for each item shown."""

    table: Table
    items: pd.Series  # items and users are held as id keys
    users: pd.Series | None
    clicks: Floats
    propensities: Floats
    positions: Ints  # from 0
    has_positions: bool
    slates: Ints
    context: Encoded
    unmatched_items: list[str]  # the items of clicks that match no row
    notes: list[str]

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def clusters(self) -> Ints:
        """Return each row's cluster. Rows may be correlated within a cluster, but not across."""
        if self.users is None or self.users.nunique() < FEWEST_USERS:
            return self.slates
        users = pd.factorize(self.users)[0]
        return np.where(users >= 0, users, users.max() + 1 + self.slates)


def read_log(
    source: Given, clicks: Given | None, options: LogOptions, scenario: Scenario | None = None
) -> Log:
    """Of a slate log with several scenarios, only `scenario` is read, or else the commonest."""
    needed = ("item", "propensity", "click" if clicks is None else "slate")
    optional = ("user", "position", "slate")
    opened: Given | Table = source
    if isinstance(source, str | Path) and is_slate_log(path := Path(source).expanduser()):
        opened = served_table(path, scenario, with_clicks=clicks is None)
    sheet = Sheet.open(opened, "the log", needed, optional, options)
    if len(sheet) < FEWEST_ROWS:
        raise InputError(f"{sheet.name} has {len(sheet)} rows, but {FEWEST_ROWS} are needed.")
    logged = propensities.parse_probabilities(sheet["propensity"], sheet.name)
    sheet.require("propensity", propensities.are_possible(logged), f"is {propensities.RANGE}")
    items, positions = sheet.ids("item"), sheet.positions()
    roles = ", ".join(f"{column!r} is the {role}" for role, column in sheet.roles.items())
    notes = [*sheet.table.notes, f"Columns: {roles}."]
    slates = _slates(sheet, items, positions)
    if clicks is None:
        labels, unmatched = sheet.labels(), list[str]()
    else:
        labels, unmatched, note = _joined(clicks, slates, items)
        notes.append(note)
    others = [column for column in sheet.table.columns if column not in sheet.roles.values()]
    context = _context(sheet, others, options)
    contexts = pd.DataFrame(context.columns, items.index)
    if unused := [column for column in others if column not in context.columns]:
        notes.append(f"Not used: {some_of(map(repr, unused), LISTED_UNUSED)}.")
    return Log(
        sheet.table,
        items,
        id_keys(sheet["user"]) if "user" in sheet else None,
        labels.to_numpy(float),
        logged.to_numpy(float),
        positions,
        "position" in sheet,
        pd.factorize(slates)[0],
        Encoder.fit(contexts, context.kinds).encode(contexts),
        unmatched,
        [*notes, *context.notes("Context", "--context-cols")],
    )


def _slates(sheet: Sheet, items: pd.Series, positions: Ints) -> pd.Series:
    """Return slate ids. One that is reused, such as a page's name, would spoil the intervals."""
    if "slate" not in sheet:
        return items.index.to_series()
    slates = sheet.ids("slate")
    role, within = ("position", positions) if "position" in sheet else ("item", items)
    sheet.require(
        role,
        ~pd.DataFrame({"slate": slates, role: within}).duplicated(),
        "comes once in a slate",
        "Remove the repeated rows or, if that column does not identify a single slate, "
        "pass --slate-col none.",
    )
    return slates


def _joined(source: Given, slates: pd.Series, items: pd.Series) -> tuple[pd.Series, list[str], str]:
    """Join a table of clicks. Return each row's label, the unmatched clicks' items and a note."""
    sheet = Sheet.open(source, "the clicks", ("slate", "item"), ("click",))
    clicked = pd.MultiIndex.from_arrays([sheet.ids("slate"), sheet.ids("item")])
    clicked = (clicked[sheet.labels() == 1] if "click" in sheet else clicked).unique()
    shown = pd.MultiIndex.from_arrays([slates, items])
    if not (found := clicked.isin(shown)).any():
        raise InputError(f"{sheet.name} has no click that matches a slate and item of the log.")
    note = f"Clicks joined from {sheet.name}: {found.sum():,}"
    note += "." if found.all() else f"; {np.sum(~found):,} more match no slate and item of the log."
    return pd.Series(shown.isin(clicked)), list(clicked[~found].unique(level=1)), note


def _context(sheet: Sheet, others: list[str], options: LogOptions) -> feature_types.Chosen:
    cells, named = sheet.table.cells, None
    if options.context_cols:
        named = feature_types.named_columns(options.context_cols, sheet.table.columns)
    else:
        cells = cells[[name for name in others if plain(name).startswith(CONTEXT_STARTS)]]
    chosen = feature_types.choose(cells, named, "--context-cols", options.data_options, sheet.name)
    for role, column in sheet.roles.items():
        if column in chosen.columns:
            raise InputError(f"--context-cols: {column!r} is the {role}, so it cannot be context.")
    return chosen
