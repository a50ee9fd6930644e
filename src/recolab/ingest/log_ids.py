"""Numbering a log's users, items and baskets, and finding placeholders such as NULL or guest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from recolab.data.ids import PLAIN_INTEGER, id_keys
from recolab.data.parsing import values
from recolab.errors import InputError
from recolab.types import Bools, Ints

PLACEHOLDER = (
    r"(?i)[(<\[]?(null|none|nil|nan|#?n[/.]?a\.?|#ref!|undefined|unknown|missing|empty|blank"
    r"|deleted|guest|anon|anonymous|unassigned|other|no[ _](user|item|id)"
    r"|not[ _]?(set|available|applicable|provided))"
    r"([ _](user|customer|checkout|item|product))?[)>\]]?"
    r"|\\N|\?|-+|-1|0[0-]*"
)
FEWEST_TO_COMPARE = 5  # ids are needed to tell how frequent one usually is
FAR_MORE = 4
FEWEST_ROWS = 10  # a value with fewer is never a placeholder by its frequency
SAMPLED_ROWS = 20_000
NEARLY_ALL = 0.95  # not all, since an "admin" may be among numeric ids


@dataclass(frozen=True)
class LogIds:
    """A column of ids, factorised so that each distinct id is examined once."""

    codes: Ints  # for each row, its place in `distinct`, or -1 if it has no id
    distinct: pd.Series
    placeholders: list[str]

    @classmethod
    def of(cls, cells: pd.Series, role: str) -> "LogIds":
        codes: Ints
        codes, written = pd.factorize(cells)
        codes = codes.astype(np.int32)
        distinct = values.expanded(pd.Series(written, name=cells.name)).infer_objects()
        keys = distinct if is_integer_dtype(distinct) else id_keys(distinct)
        counts = np.bincount(codes + 1, minlength=len(keys) + 1)[1:]
        is_placeholder = _placeholders(keys.astype("str"), counts, str(cells.name), role)
        if role == "item" and not is_integer_dtype(distinct):
            _refuse_lists(cells.head(SAMPLED_ROWS).dropna().astype("str"))
        # 7 and 7.0 are one id, so both get the place of whichever came first.
        same = pd.factorize(keys)[0]
        places = np.where(is_placeholder, -1, np.unique(same, return_index=True)[1][same])
        if (places != np.arange(len(places))).any():
            codes = np.append(places, -1).astype(np.int32)[codes]
        return cls(codes, distinct, list(keys[is_placeholder].astype("str").unique()))

    def parsed(self, rows: Bools, typed: bool) -> pd.Series:
        """Return the ids of these rows. Only they decide whether the ids are integers."""
        codes = self.codes if rows.all() else self.codes[rows]
        used = np.zeros(len(self.distinct) + 1, bool)  # the last stands for no id
        used[codes] = True
        ids = values.parse_ids(self.distinct[used[:-1]], typed)
        if used[-1]:  # a basket may be missing, and NaN would force floats, which round long ids
            ids = id_keys(ids)
        places = np.append(np.cumsum(used[:-1]) - 1, -1)
        by_code = ids.array.take(places, allow_fill=bool(used[-1]))
        return pd.Series(by_code[codes], copy=False)


def _placeholders(keys: pd.Series, counts: Ints, header: str, role: str) -> Bools:
    """Find the words for "no id" that are among numbers or are far more frequent than ids."""
    suspects = keys.str.fullmatch(PLACEHOLDER).to_numpy(bool)
    if not suspects.any():
        return suspects
    is_other = ~suspects & (keys != header).to_numpy()
    others, other_counts = keys[is_other], counts[is_other]
    if others.empty:  # a history may well be that of one "guest"
        return suspects & (role == "basket")
    is_number = keys.str.fullmatch(r"-?\d+").to_numpy(bool)
    # With both 7 and 007 among them, ids are text, and NA may be a real one.
    are_integers = others.str.fullmatch(PLAIN_INTEGER.pattern).mean() > NEARLY_ALL
    are_integers &= not others.str.match(r"0\d").any()
    are_fixed_width = is_number[is_other].all() and others.str.len().nunique() == 1
    among_numbers = len(others) > 1 and bool(are_integers or are_fixed_width)
    found = ~is_number & among_numbers
    if len(others) >= FEWEST_TO_COMPARE:
        # Numbers often count from 0 for the bestseller, so a 0 must far exceed every other id.
        is_counted = (keys == "0").to_numpy() & among_numbers
        usual = np.where(is_counted, other_counts.max(), np.quantile(other_counts, 0.9))
        found |= (counts > FAR_MORE * usual) & (counts >= FEWEST_ROWS)
    spellings = keys[suspects].str.casefold()  # if NULL is a placeholder, so is null
    return np.asarray(keys.index.isin(spellings.index[spellings.isin(spellings[found[suspects]])]))


def _refuse_lists(cells: pd.Series) -> None:
    """Refuse text such as "[61, 45]", or such as "61 45" if its parts recur in other orders."""
    if not (distinct := cells.drop_duplicates()).str.contains("[ ,;|]").any():
        return
    lists = distinct[distinct.str.fullmatch(r"\[[^\]]*[, ][^\]]*\]|\{.*,.*\}")]
    if 3 * len(lists) <= len(distinct) and 2 * len(distinct) > len(cells):
        # A title has spaces too, so they count only between parts with digits.
        lists = distinct[distinct.str.fullmatch(r"[^,;|]+([,;|][^,;|]+)+|\S*\d\S*( +\S*\d\S*)+")]
        parts = lists.str.split(r" *[,;|] *| +(?=\S*\d)", regex=True)
        if len(lists) < FEWEST_TO_COMPARE or (
            parts.str[0].isin(parts.str[1:].explode()).mean() < 0.5
        ):
            return
    if 3 * len(lists) > len(distinct):
        raise InputError(values.holds_lists(cells.name, lists.iloc[0]))
