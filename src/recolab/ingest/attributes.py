"""Reading the tables of users' and items' attributes, and matching them to a log's ids."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.encoding import WRITTEN_AS
from recolab.data.ids import id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing import values
from recolab.data.parsing.columns import plain
from recolab.data.parsing.features import flat
from recolab.data.parsing.table import Table
from recolab.data.side_tables import names_ids, shown_names
from recolab.errors import InputError
from recolab.ingest import feature_types, side_rows
from recolab.ingest.filters import item_ids
from recolab.ingest.leakage import leaks
from recolab.ingest.sources import open_attributes
from recolab.types import SIDES, Kind, Role

Attributes = str | Path | pd.DataFrame


def with_attributes(
    dataset: Dataset,
    users: Attributes | None,
    items: Attributes | None,
    options: DataOptions,
    test: Dataset | None = None,
) -> Dataset:
    """Add the attribute tables and their features. Call this last, after the rows are filtered.

    The `test` rows are used only to find attributes that were computed from them, and so leak.
    """
    for role, source in zip(SIDES, (users, items), strict=True):
        if source is not None:
            dataset = with_table(dataset, role, source, options)
        if (shown := getattr(dataset, f"{role}s")) is None:
            if feature_types.named_columns(getattr(options, f"{role}_features") or [], []):
                raise InputError(f"--{role}-features names columns of a table: pass --{role}s.")
            continue
        # Titles from the log are features only on request, as they reveal the test rows' items.
        own = dataset.attribute_tables.get(role)
        if own is not None or getattr(options, f"{role}_features"):
            table = shown.set_index(role) if own is None else own
            dataset = _with_features(dataset, role, table, options, test)
    return replace(dataset, attribute_tables={})


def with_table(
    dataset: Dataset, role: Role, source: Attributes | Table, options: DataOptions
) -> Dataset:
    chosen = getattr(options, f"{role}_col")
    table = open_table(source, role, chosen, options)
    known = id_keys(dataset.interactions[role].drop_duplicates())
    id_column, matches = _id_column(table, role, chosen, known)
    named = feature_types.named_columns(getattr(options, f"{role}_features") or [], table.columns)
    own = by_id(table, id_column, set(known), named, options)
    renames = {role: f"{role}_attribute"} | shown_names(own)
    shown = own.rename(columns=renames).rename_axis(role).reset_index()
    if role == "item":
        headers = {new: old for old, new in renames.items() if old in own}
        dataset = replace(dataset, item_headers=headers)
    if role == "item" and dataset.items is not None and "title" not in shown:
        shown["title"] = id_keys(shown["item"]).map(dataset.item_text("title"))
    note = f"{table.name} describes {matches:,} of {len(known):,} {role}s, by {id_column!r}."
    if (n_rows := table.cells[id_column].count()) > len(own):
        note += f" Its {n_rows:,} rows became {len(own):,}: one for each id, without any totals."
    return replace(
        dataset,
        notes=(*dataset.notes, note),
        attribute_tables=dataset.attribute_tables | {role: own},
        items_are_from_log=dataset.items_are_from_log and role != "item",
        **{f"{role}s": shown},  # type: ignore[arg-type]
    )


def open_table(
    source: Attributes | Table, role: Role, chosen: str | None, options: DataOptions
) -> Table:
    if isinstance(source, pd.DataFrame):
        source = Table.of_frame(source, f"The {role}s table")
    elif isinstance(source, str | Path):
        source = open_attributes(
            Path(source).expanduser(),
            lambda cell: names_ids(cell, role, chosen) or plain(cell) == "title",
            options,
        )
    elif not isinstance(source, Table):
        raise InputError(f"{role}s must be a DataFrame or a path, not a {type(source).__name__}.")
    if not source.has_header:
        raise InputError(f"{source.name} needs a header that names the {role} id and attributes.")
    return source


def by_id(
    table: Table,
    id_column: str,
    known: Collection[str] = (),
    named: Mapping[str, Kind | None] | None = None,
    options: DataOptions | None = None,
) -> pd.DataFrame:
    """Return the other columns, with one row for each id.

    An id in `known` is never taken for a total row. `named` gives the types that are already set.
    """
    cells = pd.DataFrame(
        {name: flat(table.cells[name]) for name in table.columns if name != id_column},
        table.cells.index,
    )
    ids = table.cells[id_column].dropna()
    ids = ids[~side_rows.footers(ids, cells.loc[ids.index], known)]
    index = pd.Index(values.parse_ids(ids, table.typed), name=id_column)
    own = cells.loc[ids.index].set_axis(index)
    by_plain_name = {plain(name): kind for name, kind in (named or {}).items()}
    settled = {name: by_plain_name.get(plain(name)) for name in own.columns}
    return side_rows.merged(own, settled, options or DataOptions())


def _id_column(source: Table, role: Role, chosen: str | None, known: pd.Series) -> tuple[str, int]:
    """Return the column that holds most of the log's ids, and how many it holds."""
    table = source.cells

    def count_known(column: str) -> int:
        return int(known.isin(id_keys(table[column].astype("str"))).sum())

    candidates = [c for c in table.columns if names_ids(c, role, chosen)] or source.columns
    # In a tie, a bare "id" may only count rows.
    candidates.sort(key=lambda column: (plain(column) != plain(chosen), plain(column) == "id"))
    matches = {column: count_known(column) for column in candidates}
    best = max(candidates, key=matches.__getitem__)
    if not matches[best]:
        example = f", such as {known.iloc[0]!r}" if role == "item" else ""  # never name a user
        raise InputError(f"{source.name} has none of the log's {role} ids{example}.")
    if plain(best) == "id":
        for other in table.columns:
            if other not in candidates and count_known(other) >= matches[best]:
                raise InputError(
                    f"{source.name}: the {role} could be {best!r} or {other!r}. "
                    f"Give the right one the header {role}_id."
                )
    return best, matches[best]


def _with_features(
    dataset: Dataset, role: Role, table: pd.DataFrame, options: DataOptions, test: Dataset | None
) -> Dataset:
    entries, flag = getattr(options, f"{role}_features"), f"--{role}-features"
    named = None if entries is None else feature_types.named_columns(entries, list(table.columns))
    chosen = feature_types.choose(table, named, flag, options, f"The {role}s table", vectors=True)
    if named is None:
        _leave_out_leaks(chosen, dataset, role, test)
    keys = id_keys(table.index.to_series())
    in_log = keys.isin(id_keys(dataset.interactions[role].drop_duplicates())).to_numpy()
    # A user or item that a filter left out must not come back through this table.
    wanted = in_log | (getattr(options, f"min_{role}_rows") == 1)
    if role == "item":
        wanted &= ~keys.isin(item_ids(options.exclude_items, set(keys))).to_numpy()
    notes = chosen.notes(f"{role.capitalize()} features", flag)
    features = None
    if named != {}:  # which is what "none" gives
        features = pd.DataFrame(chosen.columns, table.index)[wanted]
        if how := options.model_dump(include={"decimal", "time_format"}, exclude_none=True):
            features.attrs = {WRITTEN_AS: how}  # Parquet keeps it
        if count := int((wanted & ~in_log).sum()):
            only = f"{role.capitalize()}s that are only in the table"
            notes.append(f"{only}, and join the catalogue: {count:,}.")
    return replace(
        dataset,
        notes=(*dataset.notes, *notes),
        kinds=dataset.kinds | {role: chosen.kinds},
        **{f"{role}_features": features},  # type: ignore[arg-type]
    )


def _leave_out_leaks(
    chosen: feature_types.Chosen, dataset: Dataset, role: Role, test: Dataset | None
) -> None:
    logs = [dataset.interactions]
    if test:
        both = pd.concat([dataset.interactions, test.interactions], ignore_index=True)
        logs.append(both.assign(**{side: id_keys(both[side]) for side in SIDES}))
    for log in logs:
        names = [name for name, kind in chosen.kinds.items() if kind in ("number", "category")]
        for name, statistic in leaks({n: chosen.columns[n] for n in names}, log, role).items():
            del chosen.columns[name], chosen.kinds[name]
            chosen.leaked[name] = f"each {role}'s {statistic}"
