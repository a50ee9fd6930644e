"""Conditions on a column, such as Country=France,Spain or Price>0. They are never run as code."""

import operator
import re
from dataclasses import dataclass

import pandas as pd

from recolab.data.ids import id_key, id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import find_column
from recolab.data.parsing.times import parse_bound, parse_times
from recolab.data.parsing.values import TRUTH, by_distinct, is_missing, parse_numbers, plain_cells
from recolab.errors import InputError

ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
WRITTEN = re.compile(r"(.*?)\s*(==?|!=|[<>]=?)\s*(.*)", re.DOTALL)
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")
FLAGS = TRUTH | {"t": "1", "f": "0"}
# A single letter may also be a size or a gender, so it is a flag only among other flags.
FLAG_WORDS = {word: flag for word, flag in FLAGS.items() if len(word) > 1}
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Condition:
    column: str
    relation: str
    value: str
    option: str  # as the user gave it, for messages

    @classmethod
    def parse(
        cls, text: str, flag: str, columns: list[str], source: str, default: str | None = None
    ) -> "Condition":
        """Parse a condition. On the `default` column, 4 means >=4 and Good means =Good."""
        text, option = text.strip(), f"{flag} {text!r}"
        if match := WRITTEN.fullmatch(text):
            name, relation, value = match.groups()
        else:
            name, relation, value = "", ">=" if NUMBER.fullmatch(text) else "=", text
        if not (name := _unquoted(name) or default):
            raise InputError(f"{option} needs a column, as in Country=France or 'Price>0'.")
        if relation in ORDERINGS and not _unquoted(value):
            raise InputError(f"{option} needs a number or a date after {relation}.")
        column = find_column(columns, name, flag, source)
        return cls(column, relation.replace("==", "="), _unquoted(value), option)

    def __str__(self) -> str:
        return f"{self.column!r} {self.relation} {' or '.join(self._choices)}"

    def by_role(self, roles: dict[str, str]) -> str:
        """Write the condition so that it also fits a table with other headers, as rating>=4."""
        value_roles = {roles[role]: role for role in ("rating", "weight") if role in roles}
        return f"{value_roles.get(self.column, self.column)}{self.relation}{self.value}"

    def holds(self, cells: pd.DataFrame, options: DataOptions, source: str) -> pd.Series:
        column = plain_cells(cells[self.column])
        if self.relation not in ORDERINGS:
            equal = self._equals(column, [self.value, *self._choices], options, source)
            return equal if self.relation == "=" else ~equal
        bound: float | pd.Timestamp
        if NUMBER.fullmatch(self.value) and column.dtype.kind != "M":
            values, bound = parse_numbers(column, options.decimal, source), float(self.value)
        else:
            try:
                bound = parse_bound(self.value)
            except ValueError:
                raise InputError(
                    f"{self.option}: {self.relation} takes one number such as 3.5, or a date such "
                    "as 2024-05-31. For two conditions, give the option twice."
                ) from None
            values, _ = parse_times(column, options.time_format, source)
            values = values.dt.floor("D") if ISO_DAY.fullmatch(self.value) else values
        if len(unread := column[values.isna() & ~is_missing(column, values)]):
            raise InputError(
                f"{source}: {self.option} cannot be tested on values such as "
                f"{unread.iloc[0]!r}. Write them as plain numbers or dates."
            )
        return pd.Series(ORDERINGS[self.relation](values, bound))

    def doubts(self, cells: pd.DataFrame, options: DataOptions, source: str) -> list[str]:
        """Return a note for each value that is in no row, since it may be misspelled."""
        if self.relation in ORDERINGS:
            return []
        column = plain_cells(cells[self.column]).drop_duplicates()
        return [
            f"No row has the {choice!r} of {self.option}."
            for choice in self._choices
            if not self._equals(column, [self.value, choice], options, source).any()
        ]

    @property
    def _choices(self) -> list[str]:
        return [_unquoted(choice) for choice in self.value.split(",")]

    def _equals(
        self, column: pd.Series, choices: list[str], options: DataOptions, source: str
    ) -> pd.Series:
        wanted = {id_key(choice).casefold() for choice in choices}
        numbers = [float(choice) for choice in choices if NUMBER.fullmatch(choice)]
        days = pd.to_datetime(list(filter(ISO_DAY.fullmatch, choices)), errors="coerce").dropna()

        def match(values: pd.Series) -> pd.Series:
            text = id_keys(values)
            found = (folded := text.str.casefold()).isin(wanted)
            if wanted & {*FLAGS, "0", "1"}:
                flags = FLAGS if folded.isin([*FLAGS, "0", "1"]).mean() > 0.5 else FLAG_WORDS
                found |= folded.replace(flags).isin({flags.get(own, own) for own in wanted})
            if numbers:  # 0.50 and 0,5 are 0.5, but 007 is not 7
                if re.fullmatch(r"\d+,\d+", self.value) and text.str.contains(",").any():
                    raise InputError(
                        f"{self.option} may be one number or two. Write a decimal as in 3.5, "
                        "and two numbers as in '3, 5'."
                    )
                decimals = parse_numbers(values.rename(self.column), options.decimal, source)
                found |= decimals.isin(numbers) & text.str.contains("[.,]")
            if len(days):
                times, _ = parse_times(values, options.time_format, source)
                found |= times.dt.floor("D").isin(days)
            return found

        return by_distinct(column, match).fillna("" in wanted).astype(bool)


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"`" else text
