"""Which columns a model learns from, and what kind of value each holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast, get_args

import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from recolab.data import values
from recolab.data.columns import NO_COLUMN, find_column, plain, role_of, some_of
from recolab.data.encoding import UNSPACED, Field, members_of
from recolab.data.ids import id_keys
from recolab.data.options import DataOptions
from recolab.data.times import parse_times
from recolab.errors import InputError
from recolab.schema import suggest
from recolab.vocabulary import Kind

ADDRESS = r"(?i)\w+://\S+|www\.\S+|\S+@\S+\.\w+|\S+\.(jpe?g|png|gif|webp|html?)"
DATE = r"(\d{1,4}[-/.]\d\d?[-/.]|\d\d?[-/. ][A-Za-z]{3,9}[-/. ])\d{2,4}([ T].*)?|\d{4}-(0\d|1[0-2])"
NUMBER = r"[-+−]?[\d.,' ]*\d([eE][-+]?\d+)?"
UNIT = r"^[$€£¥] ?|(?<=\d) ?([$€£¥%]|[A-Za-z]{1,3})$"
CODE_WORDS = {"id", "no", "number", "code", "zip", "zipcode", "postcode", "isbn", "sku", "phone"}
NEARLY_ALL = 0.9
FEW_VALUES = 20
LISTED = 12


class _LeftOutError(Exception):
    """Why a column is no use."""


@dataclass
class Chosen:
    """Some columns of a table, parsed, with their kinds."""

    columns: dict[str, pd.Series] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def notes(self, subject: str, flag: str) -> list[str]:
        used = (f"{name!r} ({kind})" for name, kind in self.kinds.items())
        notes = [f"{subject}: {some_of(used, LISTED)}."] if self.kinds else []
        if reasons := [f"{name!r} ({why})" for name, why in self.left_out.items()]:
            notes.append(f"Not learned from (see {flag}): {some_of(reasons, LISTED)}.")
        return notes


def named_columns(entries: Sequence[str], columns: list[str]) -> dict[str, Kind | None]:
    """age,zip:category as {"age": None, "zip": "category"}."""
    named: dict[str, Kind | None] = {}
    for entry in entries:
        # An entry is a list, unless it is a header that has a comma of its own.
        whole = entry in columns or entry.rpartition(":")[0] in columns
        for text in map(str.strip, [entry] if whole else entry.split(",")):
            name, _, kind = text.rpartition(":")
            if kind.lower() in get_args(Kind) and name and text not in columns:
                named[name.strip()] = cast("Kind", kind.lower())
            elif name.strip() in columns and text not in columns:
                raise InputError(
                    f"{text}: there is no such kind. {suggest(kind, list(get_args(Kind)))}"
                )
            elif text and text.lower() != NO_COLUMN:
                named[text] = None
    return named


def choose(
    table: pd.DataFrame,
    named: dict[str, Kind | None] | None,
    flag: str,
    options: DataOptions,
    source: str,
) -> Chosen:
    """The columns that were `named` or, if that is None, all that look useful."""
    chosen = Chosen()
    for wanted, kind in (dict.fromkeys(table.columns) if named is None else named).items():
        name = find_column(list(table.columns), wanted, flag, source)
        column = flat(table[name])
        try:
            kind = kind or _kind_of(column, options, source, optional=named is None)
            cells = parsed(column, kind, options, source)
            if named is not None and cells.isna().all() and column.notna().any():
                raise InputError(
                    f"{source}: {flag} takes {name!r} for a {kind}, and it holds none."
                )
            if Field.fit(name, kind, cells) is None:
                raise _LeftOutError("no word recurs" if kind == "text" else "it has no values")
            chosen.columns[name], chosen.kinds[name] = cells, kind
        except _LeftOutError as reason:
            chosen.left_out[name] = str(reason)
        except InputError:
            if named is not None:
                raise
            chosen.left_out[name] = "it can be read in two ways"
    return chosen


def flat(column: pd.Series) -> pd.Series:
    """With each list as a text file would have it, Action|Comedy, and no mix of types."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if (column := column.infer_objects()).dtype != object:
        return column
    is_list = pd.api.types.is_list_like
    return id_keys(column.map(lambda v: "|".join(map(str, v)) if is_list(v) else v).astype("str"))


def parsed(column: pd.Series, kind: Kind, options: DataOptions, source: str) -> pd.Series:
    """Numbers, times or text, with a null for a value that is missing or cannot be read."""
    column = values.plain_cells(column)
    if kind == "number":
        if not is_numeric_dtype(column):
            column = (
                column.astype("str")
                .str.strip()
                .str.normalize("NFKC")
                .str.replace(UNIT, "", regex=True)
            )
        return values.parse_numbers(column, options.decimal, source)
    if kind == "date":
        return parse_times(column, None, source)[0]
    return id_keys(column)


def _kind_of(column: pd.Series, options: DataOptions, source: str, optional: bool) -> Kind:
    """An `optional` column is left out if a model could learn nothing from it that carries over."""
    counts = column.value_counts()
    text = id_keys(pd.Series(counts.index, name=column.name)).str.normalize("NFKC").str.strip()
    given = (~text.str.fullmatch(f"{values.NO_VALUE}|unknown") | (text == "0")).to_numpy()
    text, counts = text[given].reset_index(drop=True), counts[given].reset_index(drop=True)

    def share(pattern: str, of: pd.Series = text) -> float:
        return float(counts[of.str.fullmatch(pattern)].sum() / counts.sum())

    def useless(reason: str) -> Kind:
        if optional:
            raise _LeftOutError(reason)
        return "category"

    if len(text) + (counts.sum() < len(column)) < 2:
        return useless("it is the same for all" if len(text) else "it has no values")
    if is_bool_dtype(column):
        return "category"
    if is_datetime64_any_dtype(column) or share(DATE) >= NEARLY_ALL:
        return "date"
    if share(ADDRESS) > 0.5:
        return useless("addresses")
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(column.name))
    is_code = "".join(words[-1:]).lower() in CODE_WORDS or share(r"0\d+|\d{10,}") > 0.01
    bare = text.str.replace(UNIT, "", regex=True)
    has_one_unit = text[bare != text].str.replace(r"[-+\d.,' ]", "", regex=True).nunique() < 2
    if share(NUMBER, bare) >= NEARLY_ALL and has_one_unit and not is_code:
        numbers = parsed(text, "number", options, source).sort_values()
        counts_rows = len(numbers) == len(column) > FEW_VALUES and (numbers.diff()[1:] == 1).all()
        if numbers.notna().mean() > 0.5:
            return useless("row numbers") if counts_rows and numbers.min() <= 1 else "number"
    if bare.str.fullmatch(r"\d+,\d\d").mean() < 0.5 and _holds_sets(text, counts):
        return "set"
    n_words = (text.str.count(rf"\s+|[{UNSPACED}]{{2}}") + 1).mean()
    is_title = plain(column.name) == "name" or role_of(column.name) == "title"
    if n_words > 5 or (len(text) > counts.sum() / 2 and (n_words > 1.2 or is_title)):
        return "text"
    mostly_unique = len(text) > max(counts.sum() / 2, FEW_VALUES)
    return useless("like ids") if mostly_unique or (is_code and counts.max() == 1) else "category"


def _holds_sets(text: pd.Series, counts: pd.Series) -> bool:
    """Short members that recur in other company, which the clauses of sentences do not."""
    members = members_of(text)
    if len(members) == len(text) or members.str.count(r"\s+").mean() > 2:
        return False
    uses = counts[members.index].groupby(members.to_numpy()).sum()
    alone = (uses == 1).sum() / uses.sum()
    if text.str.contains("|", regex=False).mean() > 0.05:
        return bool(alone < NEARLY_ALL or len(text) <= FEW_VALUES)
    return bool(len(uses) < len(members) and alone < 0.2)
