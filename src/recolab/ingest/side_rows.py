"""Reducing a table of attributes to one row for each user or item."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recolab.data.ids import id_key, id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing import values
from recolab.data.parsing.features import parsed
from recolab.errors import InputError
from recolab.ingest import feature_types
from recolab.ingest.log_ids import PLACEHOLDER
from recolab.types import Ints, Kind

TOTAL = (
    r"(?:(?:grand|sub|overall)[ -]?)?(?:totals?|sums?)|average|totale|totaal|total g[eé]n[eé]ral"
    r"|(?:gesamt|end)?summe|gesamt(?:ergebnis)?|suma|somme|итого|合计|合計|总计"
)
FEWEST_SUMMED = 3


def footers(ids: pd.Series, cells: pd.DataFrame, known: Collection[str]) -> pd.Series:
    """Mark the rows that are not a user or an item, such as totals. A `known` id is never one."""
    keys = id_keys(ids)
    labels, is_number = keys.str.casefold(), keys.str.isdecimal()
    is_footer = labels.str.fullmatch(rf"\W*({TOTAL})\W*(\(.*\)\W*)?") | (keys == ids.name)
    is_footer &= len(cells) > 1
    is_bare = cells.isna().all(axis="columns") & bool(len(cells.columns))
    doubtful = labels.str.contains(rf"\b(?:{TOTAL})\b") | is_bare
    doubtful |= labels.str.fullmatch("all") | keys.str.fullmatch(PLACEHOLDER)
    is_footer |= is_bare & keys.str.fullmatch(r"[-=_*`~]+")
    if is_number[~doubtful & ~is_footer].mean() == 1:  # among numbers, "Toys Total" is a footer
        is_footer |= doubtful & ~keys.str.fullmatch(r"[A-Za-z]*[-_]?\d+")
    if len(cells) > FEWEST_SUMMED and not is_footer.iloc[-1]:
        is_footer.iloc[-1] = _sums_up(cells[~is_footer])
    return is_footer & ~keys.isin(known)


def _sums_up(cells: pd.DataFrame) -> bool:
    """Return whether the last row holds nothing but the sums of the rows above it."""
    filled = cells.columns[cells.iloc[-1:].notna().any()]

    def is_sum(column: pd.Series) -> bool:
        if column.dtype.kind in "iuf" or id_key(column.iloc[-1]).strip("-$€£ ")[:1].isdigit():
            with suppress(InputError):
                numbers = parsed(column, "number", DataOptions(), "").to_numpy()
                above = np.nan_to_num(numbers[:-1])
                is_enough = np.count_nonzero(above) >= FEWEST_SUMMED
                return bool(is_enough and np.isclose(above.sum(), numbers[-1]))
        return False

    return len(filled) > 0 and all(is_sum(cells[name]) for name in filled)


def merged(
    table: pd.DataFrame, named: Mapping[str, Kind | None], options: DataOptions
) -> pd.DataFrame:
    """Merge the rows that share an id in the index.

    Tags and words that differ are all kept. For a number, a date, a vector or a title, the latest
    value is kept: by a column of dates if one differs, and otherwise by the order of the rows.
    """
    if table.index.is_unique:
        return table
    codes, ids = pd.factorize(table.index)
    rows = table.reset_index(drop=True)
    found = {
        name: kind
        for name, column in rows.items()
        if column.dtype != object and column.groupby(codes).nunique().max() > 1
        if (kind := named.get(str(name)) or feature_types.type_when_merged(column))
    }
    order = rows.index
    for name in [name for name, kind in found.items() if kind == "date"][:1]:
        with suppress(InputError):  # `choose` later reports these dates as ambiguous
            dates = parsed(rows[name], "date", options, "")
            order = dates.sort_values(kind="stable", na_position="first").index
    own = rows.loc[order].groupby(codes[order]).last()
    for name, kind in found.items():
        if kind in ("set", "text"):
            own[name] = _joined(values.plain_cells(rows[name]), codes)
    return own.set_axis(ids.rename(table.index.name))


def _joined(column: pd.Series, codes: Ints) -> pd.Series:
    """Join each group's distinct values as Action|Comedy. Arrow needs no Python call per group."""
    pairs = pd.DataFrame({"code": codes, "text": id_keys(column)}).dropna().drop_duplicates()
    grouped = pa.table(pairs).group_by("code", use_threads=False).aggregate([("text", "list")])
    text = pc.binary_join(grouped["text_list"], pa.scalar("|", pa.large_string()))
    return pd.Series(text.to_numpy(), grouped["code"].to_numpy(), "str")
