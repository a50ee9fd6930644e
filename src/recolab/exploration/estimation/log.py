"""Reading a log of what was shown. A bad row is refused, as leaving it out would be a bias."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recolab.data import propensities
from recolab.data.encoding import Encoded, Encoder
from recolab.data.ids import id_keys
from recolab.data.parsing.columns import plain, some_of
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.exploration.estimation.tables import Given, LogOptions, Sheet
from recolab.ingest import feature_types
from recolab.ingest.inference import LISTED_UNUSED
from recolab.types import Floats, Ints

CONTEXT_STARTS = ("context", "userfeature")  # as `serve` and the Open Bandit Dataset name theirs
FEWEST_ROWS = 10
FEWEST_USERS = 100  # with fewer, their spread says too little, and slates are the units


@dataclass(frozen=True)
class Log:
    """A row for each item shown."""

    table: Table
    items: pd.Series  # as id keys, like the users
    users: pd.Series | None
    clicks: Floats
    propensities: Floats
    places: Ints  # from 0
    has_places: bool
    slates: Ints
    context: Encoded
    stray_items: list[str]  # of clicks that match no row
    notes: list[str]

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def units(self) -> Ints:
        """Rows of one unit may be alike by chance, and those of two may not."""
        if self.users is None or self.users.nunique() < FEWEST_USERS:
            return self.slates
        users = pd.factorize(self.users)[0]
        return np.where(users >= 0, users, users.max() + 1 + self.slates)


def read_log(source: Given, clicks: Given | None, options: LogOptions) -> Log:
    needed = ("item", "propensity", "click" if clicks is None else "slate")
    optional = ("user", "position", "slate")
    sheet = Sheet.open(source, "the log", needed, optional, options)
    if len(sheet) < FEWEST_ROWS:
        raise InputError(
            f"{sheet.name} has {len(sheet)} rows, and an estimate needs {FEWEST_ROWS}."
        )
    chances = propensities.parse_chances(sheet["propensity"], sheet.name)
    sheet.require("propensity", propensities.are_possible(chances), f"is {propensities.RANGE}")
    items, places, notes = sheet.ids("item"), sheet.places(), sheet.notes
    slates = _slates(sheet, items, places)
    if clicks is None:
        labels, strays = sheet.labels(), list[str]()
    else:
        labels, strays, note = _joined(clicks, slates, items)
        notes.append(note)
    context = _context(sheet, options)
    contexts = pd.DataFrame(context.columns, items.index)
    if unused := [column for column in sheet.others if column not in context.columns]:
        notes.append(f"Not used: {some_of(map(repr, unused), LISTED_UNUSED)}.")
    return Log(
        sheet.table,
        items,
        id_keys(sheet["user"]) if "user" in sheet else None,
        labels.to_numpy(float),
        chances.to_numpy(float),
        places,
        "position" in sheet,
        pd.factorize(slates)[0],
        Encoder.fit(contexts, context.kinds).encode(contexts),
        strays,
        [*notes, *context.notes("Context", "--context-cols")],
    )


def _slates(sheet: Sheet, items: pd.Series, places: Ints) -> pd.Series:
    """Each is one showing. A name that many share, such as a page's, would spoil the intervals."""
    if "slate" not in sheet:
        return items.index.to_series()
    slates = sheet.ids("slate")
    role, within = ("position", places) if "position" in sheet else ("item", items)
    sheet.require(
        role,
        ~pd.DataFrame({"slate": slates, role: within}).duplicated(),
        "comes once in a slate",
        "Take out repeated rows or, if that column is not the id of one showing, "
        "pass --slate-col none.",
    )
    return slates


def _joined(source: Given, slates: pd.Series, items: pd.Series) -> tuple[pd.Series, list[str], str]:
    """Whether each row was clicked, by a table of clicks; and the items of those left over."""
    sheet = Sheet.open(source, "the clicks", ("slate", "item"), ("click",), LogOptions())
    clicked = pd.MultiIndex.from_arrays([sheet.ids("slate"), sheet.ids("item")])
    clicked = (clicked[sheet.labels() == 1] if "click" in sheet else clicked).unique()
    shown = pd.MultiIndex.from_arrays([slates, items])
    if not (found := clicked.isin(shown)).any():
        raise InputError(f"{sheet.name} has no click on a slate and item of the log.")
    note = f"Clicks joined from {sheet.name}: {found.sum():,}"
    note += "." if found.all() else f"; {np.sum(~found):,} more match no slate and item of the log."
    return pd.Series(shown.isin(clicked)), list(clicked[~found].unique(level=1)), note


def _context(sheet: Sheet, options: LogOptions) -> feature_types.Chosen:
    cells, named = sheet.table.cells, None
    if options.context_cols:
        named = feature_types.named_columns(options.context_cols, sheet.table.columns)
    else:
        cells = cells[[name for name in sheet.others if plain(name).startswith(CONTEXT_STARTS)]]
    chosen = feature_types.choose(cells, named, "--context-cols", options.of_data, sheet.name)
    for role, column in sheet.roles.items():
        if column in chosen.columns:
            raise InputError(
                f"--context-cols: {column!r} is the {role}, and cannot be context too."
            )
    return chosen
