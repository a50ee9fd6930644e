"""Choosing the columns that a model learns from, and inferring each one's feature type."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast, get_args

import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype

from recolab.data.encoding import MOST_SLOTS, UNSPACED, Field, is_spaced, members_of
from recolab.data.ids import id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing import values
from recolab.data.parsing.columns import NO_COLUMN, find_column, plain, role_of, some_of
from recolab.data.parsing.dates import MONTHS
from recolab.data.parsing.features import UNIT, as_text, flat, parsed
from recolab.data.parsing.vectors import holds_vectors
from recolab.errors import InputError
from recolab.schema import suggest
from recolab.types import Kind

ADDRESS = r"(?i)\w+://\S+|www\.\S+|\S+@\S+\.\w+|\S+\.(jpe?g|png|gif|webp|html?)"
DATE = (
    r"(\d{1,4}[-/.]\d\d?[-/.]|\d\d?[-/. ][A-Za-z]{3,9}[-/. ])\d{2,4}([ T,].*)?|\d{4}-(0\d|1[0-2])"
    r"|(?i:((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(\d\w* )?"
    rf"({MONTHS})[a-z]*\.? (\d\w*,? )?(\d\S*:\S* \S* ?)?\d{{4}}([ ,].*)?)"
)
NUMBER = r"[-+−]?[\d.,' ]*\d([eE][-+]?\d+)?"
CODE_WORDS = {"id", "no", "number", "code", "zip", "zipcode", "postcode", "isbn", "sku", "phone"}
# Under these headers, whole numbers are categories and not amounts.
NOMINAL = re.compile(
    "(city|country|region|state|province|district|language|currency|gender|occupation|brand|store"
    "|shop|seller|vendor|supplier|manufacturer|publisher|author|artist|department|aisle"
    "|(sub)?category|genre|tag|type|group|segment|cluster|colou?r|device|platform|channel|status)"
)
SAMPLE = 5000  # rows
MOST_SPACED_MEMBERS = 200  # with more, the words of a column are text
NEARLY_ALL = 0.9
FEW_VALUES = 20
LISTED = 12
TYPES = list(get_args(Kind))
NO_FEATURES = {"text": "no word recurs", "vector": "it is the same for all"}


class _LeftOutError(Exception):
    """A column is not a useful feature. The message gives the reason."""


@dataclass
class Chosen:
    """The parsed feature columns with their types, and the reason for each column left out."""

    columns: dict[str, pd.Series] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    leaked: dict[str, str] = field(default_factory=dict)  # the log's statistic that each copies

    def notes(self, subject: str, flag: str) -> list[str]:
        used = (f"{name!r} ({kind})" for name, kind in self.kinds.items())
        notes = [f"{subject}: {some_of(used, LISTED)}."] if self.kinds else []
        if reasons := [f"{name!r} ({why})" for name, why in self.left_out.items()]:
            notes.append(f"Not learned from (see {flag}): {some_of(reasons, LISTED)}.")
        return notes + [
            f"{name!r} is left out: it reproduces {what} in the log, so it would give away the "
            f"test rows. If it was known beforehand, name it with the other columns in {flag}."
            for name, what in self.leaked.items()
        ]


def named_columns(entries: Sequence[str], columns: list[str]) -> dict[str, Kind | None]:
    """Parse a list of columns: age,zip:category gives {"age": None, "zip": "category"}."""
    named: dict[str, Kind | None] = {}
    for entry in entries:
        # An entry is a list, unless it is a header that has a comma of its own.
        whole = entry in columns or entry.rpartition(":")[0] in columns
        for text in map(str.strip, [entry] if whole else entry.split(",")):
            name, _, kind = text.rpartition(":")
            if kind.lower() in TYPES and name and text not in columns:
                named[name.strip()] = cast("Kind", kind.lower())
            elif name.strip() in columns and text not in columns:
                raise InputError(f"{text}: there is no such type. {suggest(kind, TYPES)}")
            elif text and text.lower() != NO_COLUMN:
                named[text] = None
    return named


def choose(
    table: pd.DataFrame,
    named: dict[str, Kind | None] | None,
    flag: str,
    options: DataOptions,
    source: str,
    vectors: bool = False,
) -> Chosen:
    """Parse the columns that were `named` or, if that is None, all that look useful."""
    chosen = Chosen()
    for wanted, kind in (dict.fromkeys(table.columns) if named is None else named).items():
        name = find_column(list(table.columns), wanted, flag, source)
        column = flat(table[name])
        own = options if options.decimal else _with_decimal_mark(options, column, table)
        try:
            if kind == "vector" and not vectors:
                raise InputError(f"{flag} takes no vector: only users and items may have one.")
            if not kind and vectors and holds_vectors(column):
                kind = "vector"
            kind = kind or _infer_type(column, own, source, optional=named is None)
            cells = parsed(column, kind, own, source)
            if named is not None and cells.isna().all() and column.notna().any():
                raise InputError(f"{source}: {flag} says {name!r} is a {kind}, but it holds none.")
            if Field.fit(name, kind, cells) is None:
                raise _LeftOutError(NO_FEATURES.get(kind, "it has no values"))
            chosen.columns[name], chosen.kinds[name] = cells, kind
        except _LeftOutError as reason:
            chosen.left_out[name] = str(reason)
        except InputError:
            if named is not None:
                raise
            chosen.left_out[name] = "ambiguous without --decimal or --time-format"
    return chosen


def _with_decimal_mark(options: DataOptions, column: pd.Series, table: pd.DataFrame) -> DataOptions:
    """Find the decimal mark for a value such as 1,250 from another column's 4.5 or 4,5."""
    if column.dtype != "str" or not column.str.fullmatch(r"\D*\d{1,3}[.,]\d{3}\D*").any():
        return options
    top: pd.DataFrame = table.head(SAMPLE).select_dtypes("str")
    cells = pd.Series(top.to_numpy().ravel()[: 10 * SAMPLE], dtype="str")
    marks = set(cells.str.extract(r"^\W?\d+(?:[.,]\d{3})*([.,])\d\d?$")[0].dropna())
    return options.model_copy(update={"decimal": marks.pop()}) if len(marks) == 1 else options


def type_when_merged(column: pd.Series) -> Kind | None:
    """Return the type of a column that differs between one id's rows, or None for the latest."""
    if role_of(column.name) == "time":
        return "date"
    is_truth = id_keys(column.dropna().drop_duplicates()).str.lower().isin(values.TRUTH).all()
    if _is_title(column) or is_truth or holds_vectors(column):
        return None
    try:
        kind = _infer_type(column, DataOptions(), "", optional=True)
    except _LeftOutError:
        return "set"
    except InputError:
        return "number"
    return "set" if kind == "category" else kind


def _is_title(column: pd.Series) -> bool:
    return plain(column.name) == "name" or role_of(column.name) == "title"


def _infer_type(column: pd.Series, options: DataOptions, source: str, optional: bool) -> Kind:
    """Infer a column's feature type. If it is `optional` and useless, raise `_LeftOutError`."""
    counts = as_text(column).value_counts()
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
    last_word = "".join(words[-1:]).lower()
    is_code = last_word in CODE_WORDS or share(r"0\d+|\d{10,}") > 0.01
    if NOMINAL.fullmatch(last_word) and "per" not in words:
        is_code |= share(r"-?\d+") >= NEARLY_ALL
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
    is_title = _is_title(column)
    if not is_title and n_words < MOST_SLOTS and _holds_spaced_sets(text):
        return "set"
    if n_words > 5 or (len(text) > counts.sum() / 2 and (n_words > 1.2 or is_title)):
        return "text"
    mostly_unique = len(text) > max(counts.sum() / 2, FEW_VALUES)
    return useless("like ids") if mostly_unique or (is_code and counts.max() == 1) else "category"


def _holds_sets(text: pd.Series, counts: pd.Series) -> bool:
    """Return whether cells are lists of short members that recur, unlike a sentence's clauses."""
    members = members_of(text)
    if len(members) == len(text) or members.str.count(r"\s+").mean() > 2:
        return False
    uses = counts[members.index].groupby(members.to_numpy()).sum()
    alone = (uses == 1).sum() / uses.sum()
    if text.str.contains("|", regex=False).mean() > 0.05:
        return bool(alone < NEARLY_ALL or len(text) <= FEW_VALUES)
    return bool(len(uses) < len(members) and alone < 0.2)


def _holds_spaced_sets(text: pd.Series) -> bool:
    """Return whether a few words or numbers make up many cells, as in Action Comedy War."""
    if not is_spaced(text):
        return False
    sample = text.iloc[:: 1 + len(text) // SAMPLE]
    members = members_of(sample, spaced=True)
    n_members, repeats = members.nunique(), members.reset_index().duplicated().mean()
    is_few = n_members < min(len(sample), MOST_SPACED_MEMBERS)
    is_ids = members.str.isdecimal().all() and n_members < len(members) / 3
    return bool((is_few or is_ids) and repeats < 0.01)
