"""Read the tables of an off-policy evaluation: a log, its clicks and a policy's probabilities."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import ConfigDict

from recolab.data import propensities
from recolab.data.ids import id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing import values
from recolab.data.parsing.columns import (
    NO_COLUMN,
    HeaderTest,
    find_column,
    listing,
    plain,
    plainest,
)
from recolab.data.parsing.headers import name_rank
from recolab.data.parsing.table import Table
from recolab.errors import InputError
from recolab.ingest.sources import open_matching
from recolab.schema import ONE_OR_MANY, Schema
from recolab.types import Ints

Given = str | Path | pd.DataFrame

# These roles accept the usual headers of an interaction log, as well as those in NAMES.
LOG_ROLES = {"user": "user", "item": "item", "click": "label"}
NAMES = {
    "item": {"action", "arm"},
    "click": {"reward"},
    "propensity": propensities.NAMES,
    "probability": {"probability", "prob", "chance", "share"},
    "position": {"position", "pos", "place", "rank", "slot"},
    "slate": {"slate", "slateid", "requestid"},
}
LAST_POSITION = 1000
EXAMPLES = 3


class LogOptions(Schema):
    """Options that give a log's file format, and name any columns with unusual headers."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    item_col: str | None = None
    click_col: str | None = None
    propensity_col: str | None = None
    user_col: str | None = None
    position_col: str | None = None
    slate_col: str | None = None
    context_cols: Annotated[list[str], ONE_OR_MANY] = []
    part: str | None = None
    separator: str | None = None
    encoding: str | None = None

    @property
    def data_options(self) -> DataOptions:
        how = self.model_dump(include={"part", "separator", "encoding"})
        return DataOptions.check(how, "options")


@dataclass(frozen=True)
class Sheet:
    """A table, together with the column that was found for each role."""

    table: Table
    roles: dict[str, str]

    @classmethod
    def open(
        cls,
        source: Given | Table,
        subject: str,
        needed: tuple[str, ...],
        optional: tuple[str, ...],
        options: LogOptions | None = None,
    ) -> "Sheet":
        options = options or LogOptions()
        chosen = {role: getattr(options, f"{role}_col", None) for role in (*needed, *optional)}
        if isinstance(source, Table):
            table = source
        elif isinstance(source, pd.DataFrame):
            table = Table.of_frame(source, subject)
        elif isinstance(source, str | Path):
            tests = [_header_test(role, chosen[role]) for role in needed]
            table = open_matching(Path(source).expanduser(), tests, options.data_options)
        else:
            raise InputError(f"{subject.capitalize()} must be a path or a DataFrame.")
        roles: dict[str, str] = {}
        for role in chosen:
            free = [column for column in table.columns if column not in roles.values()]
            if column := _column(role, chosen[role], free, table):
                roles[role] = column
            elif role in needed:
                raise InputError(_missing_column(role, subject, table))
        # Concatenated exports repeat the header line, so drop those rows.
        is_header = np.all([table.cells[c].isin([c]) for c in map(roles.get, needed)], axis=0)
        if (cells := table.cells[~is_header]).empty:
            raise InputError(f"{table.name} has no rows.")
        roles = {r: c for r, c in roles.items() if r in needed or cells[c].notna().any()}
        return cls(replace(table, cells=cells), roles)

    @property
    def name(self) -> str:
        return self.table.name

    def __len__(self) -> int:
        return len(self.table.cells)

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> pd.Series:
        return values.plain_cells(self.table.cells[self.roles[role]])

    def ids(self, role: str) -> pd.Series:
        self.require(role, (column := self[role]).notna(), "is given")
        return id_keys(values.parse_ids(column, self.table.typed))

    def labels(self) -> pd.Series:
        labels = values.parse_labels(self["click"], self.name)
        self.require("click", labels.notna(), "is 0 or 1")
        return labels

    def positions(self) -> Ints:
        """Return zero-based positions. The table is taken to count from 1 unless it has a 0."""
        if "position" not in self:
            return np.zeros(len(self), int)
        numbers = propensities.parse_probabilities(self["position"], self.name)
        is_whole = numbers.between(0, LAST_POSITION) & (numbers % 1 == 0)
        self.require("position", is_whole, f"is a whole number from 0 to {LAST_POSITION:,}")
        return np.asarray(numbers - int(numbers.min() > 0), int)

    def require(self, role: str, holds: pd.Series, rule: str, *advice: str) -> None:
        """Raise an error that quotes some offending rows, unless `holds` is true for every row."""
        if len(bad := holds.index[~holds.to_numpy(bool)]):
            headline = f"{len(bad):,} of {len(self):,} rows break the rule that every {role} {rule}"
            columns = [column for name, column in self.roles.items() if name != "user"]
            lines = [f"{self.name}: {headline}:", *self.table.show(bad[:EXAMPLES], columns)]
            raise InputError("\n".join(["\n  ".join(lines), *advice]))


def header_rank(header: str, role: str) -> int | None:
    """Return how well a header matches a role, with 0 for the best, or None for no match."""
    if plain(header) in NAMES.get(role, ()):
        return 0
    return name_rank(header, LOG_ROLES[role]) if role in LOG_ROLES else None


def _header_test(role: str, chosen: str | None) -> HeaderTest:
    if chosen:
        return lambda header: plain(header) == plain(chosen)
    return lambda header: header_rank(header, role) is not None


def _column(role: str, chosen: str | None, columns: list[str], table: Table) -> str | None:
    if chosen:
        is_none = chosen.lower() == NO_COLUMN
        return None if is_none else find_column(table.columns, chosen, f"--{role}-col", table.name)
    matches = plainest(columns, role, header_rank)
    matches = [column for column in matches if plain(column) == role] or matches
    if len(matches) > 1:
        raise InputError(
            f"{table.name}: the {role} could be {' or '.join(map(repr, matches))}. "
            f"Rename one or, in a log, say which with --{role}-col."
        )
    return next(iter(matches), None)


def _missing_column(role: str, subject: str, table: Table) -> str:
    advice = f"Give it the header {role}"
    if subject == "the log":
        advice += f", or name it with --{role}-col"
        if role == "click":
            advice += ", or pass the clicks with --clicks"
    return f"{table.name}: no {role} column. {advice}. {listing(table.columns)}"
