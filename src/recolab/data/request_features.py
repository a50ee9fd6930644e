"""Encoding the context and the attributes that come with a request."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from recolab.data.context import stored_as, with_time_parts
from recolab.data.encoding import Encoded, Encoder
from recolab.data.ids import id_key
from recolab.data.parsing.columns import plain, role_of, some_of
from recolab.data.parsing.features import flat, parsed_later
from recolab.errors import InputError
from recolab.schema import suggest
from recolab.types import Role

Context = Mapping[str, Any] | pd.DataFrame
LISTED_VALUES = 3


def read_context(given: Context, n_rows: int, encoder: Encoder) -> tuple[Encoded | None, list[str]]:
    """Encode each request's context, with notes on what was assumed. Extra columns are ignored."""
    if not isinstance(given, Mapping | pd.DataFrame):
        raise InputError('A context is a DataFrame, or a dict such as {"device": "phone"}.')
    if not encoder:
        ignored = isinstance(given, Mapping) and given
        return None, ["This model was trained without context, and ignores it."] if ignored else []
    if isinstance(given, Mapping):
        refuse_unknown([name for name in given if role_of(name) != "time"], encoder, "context")
        table, rows = pd.DataFrame([given], [0]), np.zeros(n_rows, int)
    elif len(given) == n_rows:
        table, rows = given.reset_index(drop=True), np.arange(n_rows)
    else:
        raise InputError(
            f"The context has {len(given):,} rows, and needs {n_rows:,}: one for each request."
        )
    table, notes = known_columns(with_time_parts(table, encoder.kinds), encoder, "The context")
    absent = {str(name): usual[0] for name, usual in encoder.usual().items() if name not in table}
    if absent:
        assumed = some_of(f"{name}={id_key(value)}" for name, value in absent.items())
        notes.append(f"Where no context was given, the usual one was taken: {assumed}.")
    return encoder.encode(table.assign(**absent)).take(rows), notes


def read_profile(
    given: Mapping[str, Any], known: Encoded, encoder: Encoder
) -> tuple[Encoded, list[str]]:
    """Encode a user's attributes over those already `known`, with notes on what was ignored."""
    if not encoder:
        return known, ["This model was trained without user attributes, and ignores them."]
    refuse_unknown(given, encoder, "user")
    table, notes = known_columns(pd.DataFrame([given]), encoder, "The attributes")
    return encoder.encode(table, known), notes


def refuse_unknown(given: Iterable[str], encoder: Encoder, role: Role) -> None:
    known = set(map(plain, encoder.kinds))
    if unknown := [name for name in given if plain(name) not in known]:
        choices = suggest(str(unknown[0]), list(encoder.kinds))
        raise InputError(f"This model's {role} has no {unknown[0]!r}. {choices}")


def known_columns(
    table: pd.DataFrame, encoder: Encoder, source: str
) -> tuple[pd.DataFrame, list[str]]:
    """Parse the columns that the model uses, with a note for each that has unknown values."""
    headers = {plain(column): column for column in reversed(table.columns) if plain(column)}
    found, notes = {}, []
    for field in encoder.fields:
        spellings = (stored_as(field.name), field.name, headers.get(plain(field.name)))
        if (header := next((s for s in spellings if s in table.columns), None)) is None:
            continue
        written = flat(table[header])
        try:
            found[field.name] = parsed_later(written, field, source)
        except InputError:  # its message suggests an option that only training has
            raise InputError(
                f"{source}: {header!r} can be read in two ways. Write numbers as in 1250 or 1.25, "
                "and dates as in 2024-05-31."
            ) from None
        unknown = written[~field.encode(found[field.name]).described].dropna().astype("str")
        unknown = unknown[unknown.str.strip() != ""].drop_duplicates()
        if len(unknown) and field.kind != "text":  # text always has some new words
            shown = some_of(map(repr, unknown), LISTED_VALUES)
            notes.append(f"Training met no {field.name} such as {shown}: it counts as missing.")
    return pd.DataFrame(found, table.index), notes
