"""Conditions on a column, such as Country=France,Spain or Price>0. They are never run as code."""

import operator
import re
from dataclasses import dataclass

import pandas as pd

from recolab.data.columns import find_column
from recolab.data.formats.table import Table
from recolab.data.ids import id_key, id_keys
from recolab.data.options import DataOptions
from recolab.data.times import parse_times
from recolab.data.values import by_distinct, parse_numbers, plain_cells
from recolab.errors import InputError

ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
WRITTEN = re.compile(r"(.*?)\s*(==?|!=|[<>]=?)\s*(.*)", re.DOTALL)
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")


@dataclass(frozen=True)
class Condition:
    column: str
    relation: str
    value: str
    option: str  # as the user gave it, for messages

    @classmethod
    def parse(cls, text: str, flag: str, table: Table, default: str | None = None) -> "Condition":
        """With a `default` column, a bare number is a least value, and a bare word a value."""
        text, option = text.strip(), f"{flag} {text!r}"
        if match := WRITTEN.fullmatch(text):
            name, relation, value = match.groups()
        else:
            name, relation, value = "", ">=" if NUMBER.fullmatch(text) else "=", text
        if not (name := _unquoted(name) or default):
            raise InputError(f"{option} needs a column, as in Country=France or 'Price>0'.")
        column = find_column(table.columns, name, flag, table.name)
        return cls(column, relation.replace("==", "="), _unquoted(value), option)

    def __str__(self) -> str:
        return f"{self.column!r} {self.relation} {self.value}"

    def holds(self, cells: pd.DataFrame, options: DataOptions, source: str) -> pd.Series:
        column = plain_cells(cells[self.column])
        if self.relation in ORDERINGS:
            if NUMBER.fullmatch(self.value):
                numbers = parse_numbers(column, options.decimal, source)
                return pd.Series(ORDERINGS[self.relation](numbers, float(self.value)))
            times, _ = parse_times(column, options.time_format, source)
            return pd.Series(ORDERINGS[self.relation](times, self._time()))
        choices = [self.value, *(_unquoted(choice) for choice in self.value.split(","))]
        wanted = {id_key(choice).casefold() for choice in choices}
        found = by_distinct(column, lambda values: id_keys(values).str.casefold().isin(wanted))
        equal = found.fillna("" in wanted).astype(bool)
        return equal if self.relation == "=" else ~equal

    def _time(self) -> pd.Timestamp:
        try:
            return pd.to_datetime(self.value, format="ISO8601", utc=True).tz_localize(None)
        except ValueError:
            raise InputError(
                f"{self.option}: {self.relation} takes one number, or a date such as 2024-05-31. "
                "For two conditions, give the option twice."
            ) from None


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"`" else text
