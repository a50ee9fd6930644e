"""The columns of the items' table as they were written, on which a shop's rules are tested.

A rule is tested on a column's distinct values, and its result is kept. So a request that repeats a
rule pays only for a lookup.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recolab.data.ids import IdMap, id_key, id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import find_column
from recolab.data.parsing.conditions import NUMBER, ORDERINGS, Condition
from recolab.data.parsing.features import flat, parse_amounts
from recolab.data.parsing.values import is_missing, plain_cells
from recolab.data.rules import Rules
from recolab.errors import InputError, about_field
from recolab.kernels.caps import within_caps
from recolab.types import Array, Bools, Floats, Ints

EMPTY, ABSENT = -1, -2  # the codes of an item whose cell is empty, and of one that has no row
SOURCE = "The items' table"
REMEMBERED = 64  # each result takes a byte for each item
AS_WRITTEN = DataOptions()


@dataclass(frozen=True)
class Column:
    """Item n has the value `values[codes[n]]`. Items past the end of `codes` have no row."""

    codes: Ints
    values: list[Any]

    @classmethod
    def of(cls, cells: pd.Series, items: Ints) -> "Column":
        """`items` has the number of each cell's item."""
        own, values = pd.factorize(plain_cells(cells))
        codes = np.full(items.max(initial=-1) + 1, ABSENT, np.int32)
        codes[items] = own
        return cls(codes, (values if values.dtype.kind in "biuf" else values.astype(str)).tolist())

    def updated(self, newer: "Column") -> "Column":
        """Return this column with the rows of a newer one in place of its own."""
        cells = pd.concat([self._cells, newer._cells])
        return Column.of(flat(cells), cells.index.to_numpy())

    def only(self, items: Ints) -> "Column":
        """Return this column with no row for any other item."""
        return replace(
            self, codes=np.where(np.isin(np.arange(len(self.codes)), items), self.codes, ABSENT)
        )

    @property
    def _cells(self) -> pd.Series:
        items = np.flatnonzero(self.codes != ABSENT)
        return pd.Series(np.array([*self.values, None], object)[self.codes[items]], items, object)

    def spread(self, of_values: Array, if_empty: Any, if_absent: Any, n_items: int) -> Array:
        """Give each item what `of_values` has for its value."""
        table = np.append(of_values, [if_absent, if_empty]).astype(of_values.dtype)
        return np.pad(table[self.codes], (0, n_items - len(self.codes)), constant_values=if_absent)

    def meets(self, condition: Condition) -> Bools:
        """Mark the values that meet a condition. Action|Comedy also equals each of its members."""
        if condition.relation in ORDERINGS:
            if NUMBER.fullmatch(condition.value) and self._numbers is not None:
                return np.asarray(
                    ORDERINGS[condition.relation](self._numbers, float(condition.value))
                )
            cells = self._distinct.to_frame(condition.column)
            return condition.holds(cells, AS_WRITTEN, SOURCE).to_numpy(bool)
        members = self._members.reset_index(drop=True).to_frame(condition.column)
        equal = replace(condition, relation="=").holds(members, AS_WRITTEN, SOURCE).to_numpy(bool)
        found = np.bincount(self._members.index[equal], minlength=len(self.values)) > 0
        if (
            "." in condition.value
            and NUMBER.fullmatch(condition.value)
            and self._numbers is not None
        ):
            found |= self._numbers == float(condition.value)  # as £1.25 is 1.25
        return np.asarray(found == (condition.relation == "="))

    def doubts(self, condition: Condition) -> list[str]:
        if "," not in condition.value and self.meets(replace(condition, relation="=")).any():
            return []
        members = self._members.reset_index(drop=True).to_frame(condition.column)
        return condition.doubts(members, AS_WRITTEN, SOURCE)

    @cached_property
    def groups(self) -> Ints:
        """Number the values, so that those which differ only in case or spaces are one."""
        return pd.factorize(id_keys(self._distinct).str.strip().str.casefold())[0].astype(np.int32)

    @cached_property
    def _distinct(self) -> pd.Series:
        return pd.Series(self.values, dtype=None if self.values else "str")

    @cached_property
    def _members(self) -> pd.Series:
        if (values := self._distinct).dtype != "str":
            return self._distinct
        members = values[values.str.contains("|", regex=False)].str.split("|").explode()
        return pd.Series(pd.concat([values, members.astype("str")]).str.strip())

    @cached_property
    def _numbers(self) -> Floats | None:
        """Return the values as numbers, or None if some are something else."""
        numbers = parse_amounts(self._distinct, AS_WRITTEN, SOURCE)
        are_all = (numbers.notna() | is_missing(self._distinct, numbers)).all()
        return numbers.to_numpy(float) if are_all else None


Columns = Mapping[str, Column]


def columns_of(table: pd.DataFrame, ids: IdMap) -> dict[str, Column]:
    """Number the rows of a table that is indexed by id. Unknown ids and vectors are left out."""
    items = ids.find(table.index.to_series())
    cells = {str(name): flat(column[items >= 0]) for name, column in table.items()}
    return {n: Column.of(own, items[items >= 0]) for n, own in cells.items() if own.dtype != object}


class Caps(NamedTuple):
    """A list holds at most `most[c]` items of one group of `groups[c]`. Group -1 has no limit."""

    groups: Ints  # caps x items
    most: Ints
    longest: int  # no list within the caps has more items

    def allow(self, offsets: Ints, items: Ints) -> Bools:
        """Mark the items that stay in these lists, each of which has its best item first."""
        lists = np.array(offsets, np.int64), np.array(items, np.int32)
        return within_caps(*lists, self.groups, self.most)


class Narrowing(NamedTuple):
    """Rules in a model's numbers, with notes on values that may be misspelled."""

    allowed: Bools | None
    caps: Caps | None
    notes: list[str]


class Inventory:
    """Tests rules on the items of `ids`. The column `id_header` holds those ids themselves."""

    def __init__(self, ids: IdMap, id_header: str, columns: Columns) -> None:
        self.ids, self.id_header, self.columns = ids, id_header, columns
        self.narrowing = lru_cache(REMEMBERED)(self._narrowing)
        self._filtered = lru_cache(REMEMBERED)(self._filter)
        self.recent_filters: deque[str] = deque(maxlen=REMEMBERED)

    def _narrowing(self, rules: Rules) -> Narrowing:
        allowed, notes = np.ones(len(self.ids), bool), list[str]()
        with about_field("filter"):
            for passed, doubts in map(self._filtered, rules.filter):
                allowed, notes = allowed & passed, notes + doubts
        excluded = self.ids.find(list(rules.exclude))
        allowed[excluded[excluded >= 0]] = False
        notes += self.misspelled(compress(rules.exclude, excluded < 0))
        with about_field("max_per"):
            caps = self._caps(rules.max_per, allowed) if rules.max_per else None
        return Narrowing(None if allowed.all() and not rules.filter else allowed, caps, notes)

    def misspelled(self, unknown: Iterable[Any]) -> list[str]:
        """Return a note on an unknown excluded id that looks like a slip. Any other is harmless."""
        for key in map(id_key, unknown):
            if (
                meant := self._folded_ids.get(key.partition(",")[0].strip().casefold())
            ) is not None:
                return [f"No item has the excluded id {key!r}, so {meant!r} may still be listed."]
        return []

    @cached_property
    def _folded_ids(self) -> dict[str, str]:
        return {key.casefold(): key for key in map(id_key, self.ids.ids.tolist())}

    def _filter(self, text: str) -> tuple[Bools, list[str]]:
        """An item that is not in the table passes no filter, since nothing is known of it."""
        condition = Condition.parse(text, "filter", self._headers, SOURCE)
        column = self._column(condition.column)
        if_empty = condition.relation == ("!=" if condition.value else "=")
        passed = column.spread(column.meets(condition), if_empty, False, len(self.ids))
        self.recent_filters.append(text)
        is_a_choice = condition.value and condition.relation not in ORDERINGS
        return passed, column.doubts(condition) if is_a_choice else []

    def _caps(self, max_per: tuple[tuple[str, int], ...], allowed: Bools) -> Caps:
        groups, lengths = [], []
        for name, most in max_per:
            column = self._column(find_column(self._headers, name, "max_per", SOURCE))
            groups.append(own := column.spread(column.groups, -1, -1, len(self.ids)))
            sizes = np.bincount(own[allowed] + 1, minlength=1)
            lengths.append(int(sizes[0] + np.minimum(sizes[1:], most).sum()))
        return Caps(np.array(groups), np.array([n for _, n in max_per], np.int32), min(lengths))

    @property
    def _headers(self) -> list[str]:
        if not self.columns:
            raise InputError(
                "A rule needs a table of items, and this model has none. Give one with --items "
                "or, in Python, with read(log, items=...) or model.with_catalogue(...)."
            )
        return list(dict.fromkeys([self.id_header, *self.columns]))

    def _column(self, header: str) -> Column:
        return self.columns.get(header) or self._id_column

    @cached_property
    def _id_column(self) -> Column:
        return Column.of(id_keys(self.ids.ids.to_series()), np.arange(len(self.ids)))
