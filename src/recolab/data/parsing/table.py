"""A table of unparsed cells that records the file and line of each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.parsing import compact
from recolab.data.parsing.columns import plain, some_of
from recolab.data.parsing.values import is_category, is_text
from recolab.errors import InputError
from recolab.types import Ints

LONGEST_SHOWN_VALUE = 60


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    cells: pd.DataFrame  # with a null for an empty cell. Text may be `compact`
    places: pd.DataFrame  # `unit`, such as "line" or "may.csv line", and `number`, for each row
    typed: bool = False  # whether its format has types, so that "7" and 7 differ
    has_header: bool = True
    form: str = ""  # how it is written, in words
    notes: tuple[str, ...] = ()
    implied: dict[str, Any] = field(default_factory=dict)  # the data options that its layout sets

    @classmethod
    def of(cls, name: str, cells: pd.DataFrame, unit: str, numbers: Ints, **facts: Any) -> "Table":
        """Make a table from `cells`, dropping blank rows and making the headers unique."""
        filled = np.zeros(len(cells), bool)
        for _, column in cells.items():
            filled |= column.notna().to_numpy()
        if not filled.all():
            cells, numbers = cells[filled], numbers[filled]
        cells = cells.reset_index(drop=True).set_axis(_distinct(cells.columns), axis="columns")
        units = pd.Categorical.from_codes(np.zeros(len(cells), np.int8), pd.Index([unit]))
        places = pd.DataFrame({"unit": units, "number": numbers}, copy=False)
        return cls(name, cells, places, **facts)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, name: str, form: str = "") -> "Table":
        if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
            frame = frame.reset_index()
        return cls.of(name, frame, "row", np.arange(1, len(frame) + 1), typed=True, form=form)

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def written(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Return some of this table's cells with their text as it was written, and not compact."""
        texts = [name for name in cells if not self.typed or is_category(cells[name])]
        return cells.astype(dict.fromkeys(texts, "str"))

    def expanded(self) -> "Table":
        return replace(self, cells=self.written(self.cells))

    def with_constants(self, texts: dict[str, str]) -> "Table":
        """Add columns that have one text in every row."""
        codes = np.zeros(len(self.cells), np.int8)
        added = {name: pd.Categorical.from_codes(codes, pd.Index([t])) for name, t in texts.items()}
        return replace(self, cells=self.cells.assign(**added))

    def where(self, rows: pd.Index) -> pd.Series:
        places = self.places.loc[rows]
        return places["unit"].astype("str") + " " + places["number"].astype("str")

    def show(self, rows: pd.Index, columns: Sequence[str]) -> list[str]:
        """Return the place of each of these rows, with its values in `columns`."""
        if not columns:
            return list(self.where(rows))
        cells = self.cells.loc[rows, list(dict.fromkeys(columns))].astype(object)
        return [
            f"{place}: " + ", ".join(f"{name}={_shown(cell)}" for name, cell in row.items())
            for place, (_, row) in zip(self.where(rows), cells.iterrows(), strict=True)
        ]


def joined(tables: list[Table], name: str) -> Table:
    """Join parts that have the same columns. A part with no header takes the others' header."""
    if len(tables) == 1:
        return replace(tables[0], name=name)
    first = next((table for table in tables if table.has_header), tables[0])
    names = {plain(column): column for column in first.columns}
    frames = []
    for table in tables:
        if table.has_header and set(map(plain, table.columns)) == set(names):
            own = [c if c in first.columns else names[plain(c)] for c in table.columns]
        elif not table.has_header and len(table.columns) == len(first.columns):
            own = first.columns
        else:
            every = names | {plain(column): column for column in table.columns}
            odd = sorted(every[c] for c in set(names) ^ set(map(plain, table.columns)))
            raise InputError(
                f"{name}: {first.name} and {table.name} have different columns ({some_of(odd)}). "
                "If both are parts of the log, give them the same ones. If not, choose the log's "
                f"with --part, as in --part '{first.name}'."
            )
        frames.append(table.cells.set_axis(own, axis="columns"))
    columns = {name: _joined([f[name] for f in frames], tables) for name in first.columns}
    cells = pd.DataFrame(columns, copy=False)
    if all(frame.attrs == first.cells.attrs for frame in frames):
        cells.attrs = first.cells.attrs
    labels = [f"{table.name} {table.places['unit'].cat.categories[0]}" for table in tables]
    codes, units = pd.factorize(pd.Index(labels))
    codes = np.repeat(codes.astype(np.int32), [len(frame) for frame in frames])
    places = {
        "unit": pd.Categorical.from_codes(codes, units),
        "number": np.concatenate([table.places["number"] for table in tables]),
    }
    return replace(
        first,
        name=name,
        cells=cells,
        places=pd.DataFrame(places, copy=False),
        typed=all(table.typed for table in tables),
        form=" or ".join(dict.fromkeys(table.form for table in tables)),
    )


def _joined(columns: list[pd.Series], tables: list[Table]) -> pd.Series:
    """Join one column of each table."""
    are_text = [not t.typed or is_text(c) for c, t in zip(columns, tables, strict=True)]
    if all(are_text) and len({table.typed for table in tables}) == 1:
        return compact.concatenated(columns)
    columns = [c.astype("str") if text else c for c, text in zip(columns, are_text, strict=True)]
    # Where one part has 7 and another 7.0 or "7", a common type could round a long id.
    if len({str(column.dtype) for column in columns}) > 1:
        columns = [column.astype(object) for column in columns]
    return pd.concat(columns, ignore_index=True)


def _distinct(headers: pd.Index) -> list[str]:
    """Make headers unique by adding spaces, so that a repeat still matches the same role."""
    names: list[str] = []
    for number, header in enumerate(headers, start=1):
        name = str(header) or f"column {number}"
        while name in names:
            name += " "
        names.append(name)
    return names


def _shown(cell: object) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return "(empty)"
    text = str(cell)
    return text if len(text) <= LONGEST_SHOWN_VALUE else f"{text[:LONGEST_SHOWN_VALUE]}…"
