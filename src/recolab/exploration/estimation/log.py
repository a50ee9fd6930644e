"""Reading a log of what was shown. A bad row is refused, as leaving it out would be a bias."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recolab.data import kinds, propensities, values
from recolab.data.columns import plain
from recolab.data.encoding import Encoded, Encoder
from recolab.data.formats.table import Table
from recolab.data.ids import id_keys
from recolab.errors import InputError
from recolab.exploration.estimation.tables import Given, LogOptions, Sheet
from recolab.vocabulary import Floats, Ints

CONTEXT_STARTS = ("context", "userfeature")  # as `serve` and the Open Bandit Dataset name theirs
FEWEST_ROWS = 10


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


def read_log(source: Given, clicks: Given | None, options: LogOptions) -> Log:
    needed = ("item", "propensity", "click" if clicks is None else "slate")
    optional = ("user", "position", "slate")
    sheet = Sheet.open(source, "the log", needed, optional, options)
    if len(sheet) < FEWEST_ROWS:
        raise InputError(
            f"{sheet.name} has {len(sheet)} rows, and an estimate needs {FEWEST_ROWS}."
        )
    chances = propensities.parse_chances(sheet["propensity"], sheet.name)
    sheet.require("propensity", propensities.are_possible(chances), "is above 0 and at most 1")
    items, notes = sheet.ids("item"), sheet.notes
    slates = sheet.ids("slate") if "slate" in sheet else items.index.to_series()
    if clicks is None:
        labels, strays = _labels(sheet), list[str]()
    else:
        labels, strays, note = _joined(clicks, slates, items)
        notes.append(note)
    context = _context(sheet, options)
    contexts = pd.DataFrame(context.columns, items.index)
    return Log(
        sheet.table,
        items,
        id_keys(sheet["user"]) if "user" in sheet else None,
        labels.to_numpy(float),
        chances.to_numpy(float),
        sheet.places(),
        "position" in sheet,
        pd.factorize(slates)[0],
        Encoder.fit(contexts, context.kinds).encode(contexts),
        strays,
        [*notes, *context.notes("Context", "--context-cols")],
    )


def _labels(sheet: Sheet) -> pd.Series:
    labels = values.parse_labels(sheet["click"], sheet.name)
    sheet.require("click", labels.notna(), "is 0 or 1")
    return labels


def _joined(source: Given, slates: pd.Series, items: pd.Series) -> tuple[pd.Series, list[str], str]:
    """Whether each row was clicked, by a table of clicks; and the items of those left over."""
    sheet = Sheet.open(source, "the clicks", ("slate", "item"), ("click",), LogOptions())
    clicked = pd.MultiIndex.from_arrays([sheet.ids("slate"), sheet.ids("item")])
    clicked = (clicked[_labels(sheet) == 1] if "click" in sheet else clicked).unique()
    shown = pd.MultiIndex.from_arrays([slates, items])
    if not (found := clicked.isin(shown)).any():
        raise InputError(f"{sheet.name} has no click on a slate and item of the log.")
    note = f"Clicks joined from {sheet.name}: {found.sum():,}"
    note += "." if found.all() else f"; {np.sum(~found):,} more match no slate and item of the log."
    return pd.Series(shown.isin(clicked)), list(clicked[~found].unique(level=1)), note


def _context(sheet: Sheet, options: LogOptions) -> kinds.Chosen:
    cells = sheet.table.cells.drop(columns=list(sheet.roles.values()))
    named = kinds.named_columns(options.context_cols, list(cells.columns)) or None
    if not options.context_cols:
        cells = cells[
            [column for column in cells.columns if plain(column).startswith(CONTEXT_STARTS)]
        ]
    elif named is None:
        return kinds.Chosen()
    return kinds.choose(cells, named, "--context-cols", options.of_data, sheet.name)
