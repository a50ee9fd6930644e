"""What a trained model is given later: a history, a context, or newcomers' attributes."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from recolab.data import attributes, kinds, positives
from recolab.data.catalogue import Catalogue
from recolab.data.columns import NO_COLUMN, plain, plainest, role_of, some_of
from recolab.data.context import stored_as, with_time_parts
from recolab.data.dataset import without_returned
from recolab.data.encoding import Encoded, Encoder
from recolab.data.formats.table import Table
from recolab.data.headers import hint_rank
from recolab.data.ids import as_ids, id_key, id_keys
from recolab.data.options import DataOptions
from recolab.data.reading import read
from recolab.data.values import parse_ids, plain_cells
from recolab.errors import FallbackWarning, InputError
from recolab.schema import suggest
from recolab.vocabulary import Role

Context = Mapping[str, Any] | pd.DataFrame

ANONYMOUS = "(new user)"
LISTED_VALUES = 3
# A history is too short to show its scale: its ratings may all be the same, or all be low.
ANY_SCALE = (-1e30, 1e30)
ON_AMOUNTS = re.compile(r"(rating|weight)[<>=!]+[-+\d., ]+")  # such a rule needs parsed numbers


def read_history(history: pd.DataFrame, rule: str | None) -> tuple[pd.Series, pd.DataFrame]:
    """Return who is asking, and their rows, oldest first.

    Each row has a label, which is 1 if both its own and the model's rule make it a positive.
    """
    if not isinstance(history, pd.DataFrame):
        raise InputError('A history is a DataFrame, as in pd.DataFrame({"item": [1, 2]}).')
    if history.empty:
        return as_ids(ANONYMOUS), pd.DataFrame(columns=["user", "item", "label"], dtype=float)
    headers = list(map(str, history.columns))
    users, items, times = (
        plainest(headers, role) or plainest(headers, role, hint_rank)
        for role in ("user", "item", "time")
    )
    if not items:
        raise InputError("A history needs a column named item.")
    if not users:
        history, users = history.assign(user=ANONYMOUS), ["user"]
    # Whoever asks gets a list, even a "guest" or one whose rows are all set aside.
    askers, asking = pd.factorize(parse_ids(plain_cells(history[users[0]]), typed=True))
    history = history.assign(**{users[0]: pd.Series(askers + 1, history.index).where(askers >= 0)})

    is_on_amounts = bool(ON_AMOUNTS.fullmatch(rule or ""))
    if not is_on_amounts and (judged := positives.column_of(rule, history)):
        labels = positives.is_positive(rule, history)
        if role_of(judged) in ("rating", "weight", "label"):  # in name only
            history = history.drop(columns=judged)
        if "label" not in map(role_of, history.columns):
            history = history.assign(label=labels)
    options: dict[str, Any] = {"time_col": None if times else NO_COLUMN, "rating_range": ANY_SCALE}
    rows = without_returned(read(history, order="file", max_set_aside=1, **options).in_order(0))
    positive = positives.is_positive(rule if is_on_amounts else None, rows)
    return pd.Series(asking), rows.assign(
        user=asking[rows["user"].to_numpy() - 1], label=positive & (rows.get("label", 1) == 1)
    )


def read_context(given: Context, n_rows: int, encoder: Encoder) -> tuple[Encoded | None, list[str]]:
    """A row for each request, and what had to be assumed. A DataFrame may have other columns."""
    if not isinstance(given, Mapping | pd.DataFrame):
        raise InputError('A context is a DataFrame, or a dict such as {"device": "phone"}.')
    if not encoder:
        ignored = isinstance(given, Mapping) and given
        return None, ["This model learned from no context, and ignores it."] if ignored else []
    if isinstance(given, Mapping):
        refuse_unknown([name for name in given if role_of(name) != "time"], encoder, "context")
        table, rows = pd.DataFrame([given], [0]), np.zeros(n_rows, int)
    elif len(given) == n_rows:
        table, rows = given.reset_index(drop=True), np.arange(n_rows)
    else:
        raise InputError(f"The context has {len(given):,} rows, and needs {n_rows:,}: one each.")
    table, doubts = _columns(with_time_parts(table, encoder.kinds), encoder, "The context")
    if absent := {
        str(name): usual[0] for name, usual in encoder.usual().items() if name not in table
    }:
        assumed = some_of(f"{name}={id_key(value)}" for name, value in absent.items())
        doubts.append(f"Where no context was given, the usual one was taken: {assumed}.")
    return encoder.encode(table.assign(**absent)).take(rows), doubts


def read_profile(
    given: Mapping[str, Any], known: Encoded, encoder: Encoder
) -> tuple[Encoded, list[str]]:
    """One user's attributes, written over those that are `known`, and what had to be assumed."""
    if not encoder:
        return known, ["This model learned from no attributes of users, and ignores them."]
    refuse_unknown(given, encoder, "user")
    table, doubts = _columns(pd.DataFrame([given]), encoder, "The attributes")
    return encoder.encode(table, known), doubts


def read_arrivals(
    source: attributes.Attributes, role: Role, catalogue: Catalogue
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns that the model knows, by id, and any titles."""
    encoder = catalogue.features.encoders[role]
    table = attributes.open_table(source, role, catalogue.id_headers.get(role), DataOptions())
    known = set(id_keys(catalogue.ids[role].ids.to_series()))
    own = attributes.by_id(table, _id_column(table, role, catalogue), known, encoder.kinds)
    found, doubts = _columns(own, encoder, table.name)
    if absent := [name for name in encoder.kinds if name not in found]:
        doubts.append(f"The model's columns of {role}s that were not given: {some_of(absent)}.")
    for doubt in doubts:
        warnings.warn(doubt, FallbackWarning, stacklevel=3)
    titles = own.rename(columns=attributes.shown_names(own)).get("title", pd.Series()).dropna()
    return found, dict(zip(id_keys(titles.index.to_series()), titles.astype(str), strict=True))


def refuse_unknown(given: Iterable[str], encoder: Encoder, role: Role) -> None:
    known = set(map(plain, encoder.kinds))
    if unknown := [name for name in given if plain(name) not in known]:
        choices = suggest(str(unknown[0]), list(encoder.kinds))
        raise InputError(f"This model's {role} has no {unknown[0]!r}. {choices}")


def _id_column(table: Table, role: Role, catalogue: Catalogue) -> str:
    """No log is at hand to match ids against, so it goes by its header."""
    first, features = plain(catalogue.id_headers.get(role, role)), catalogue.features.encoders[role]
    free = [c for c in table.columns if plain(c) not in map(plain, features.kinds)]
    if not (named := [column for column in free if attributes.names_ids(column, role, first)]):
        raise InputError(f"{table.name} has no column of {role} ids. Give it the header {role}.")
    # Beside product_id, product is its name, and a bare "id" may only count rows.
    return min(named, key=lambda c: (plain(c) != first, plain(c) == "id", plain(c)[-2:] != "id"))


def _columns(table: pd.DataFrame, encoder: Encoder, source: str) -> tuple[pd.DataFrame, list[str]]:
    """The model's columns, parsed, and a word on each one's values that mean nothing to it."""
    headers = {plain(column): column for column in reversed(table.columns) if plain(column)}
    found, doubts = {}, []
    for field in encoder.fields:
        spellings = (stored_as(field.name), field.name, headers.get(plain(field.name)))
        if (header := next((s for s in spellings if s in table.columns), None)) is None:
            continue
        written = kinds.flat(table[header])
        try:
            found[field.name] = kinds.parsed_later(written, field, source)
        except InputError:  # whose cure is an option that only training has
            raise InputError(
                f"{source}: {header!r} can be read in two ways. Write numbers as in 1250 or 1.25, "
                "and dates as in 2024-05-31."
            ) from None
        strange = written[~field.encode(found[field.name]).described].dropna().astype("str")
        strange = strange[strange.str.strip() != ""].drop_duplicates()
        if len(strange) and field.kind != "text":  # which is always full of new words
            shown = some_of(map(repr, strange), LISTED_VALUES)
            doubts.append(f"Training met no {field.name} such as {shown}: it counts as missing.")
    return pd.DataFrame(found, table.index), doubts
