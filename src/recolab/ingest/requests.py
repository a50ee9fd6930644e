"""Read what a trained model is given later: a history, or cold users' and items' attributes."""

import re
import warnings
from dataclasses import replace

import pandas as pd

from recolab.data import positives
from recolab.data.catalogue import Catalogue
from recolab.data.dataset import without_returned
from recolab.data.ids import as_ids, id_keys
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import NO_COLUMN, plain, plainest, role_of, some_of
from recolab.data.parsing.headers import hint_rank
from recolab.data.parsing.table import Table
from recolab.data.parsing.values import parse_ids, plain_cells
from recolab.data.request_features import known_columns
from recolab.data.side_tables import id_header
from recolab.errors import FallbackWarning, InputError
from recolab.ingest import attributes
from recolab.ingest.event_types import event_names
from recolab.ingest.inference import interpret
from recolab.types import Role

ANONYMOUS = "(new user)"
# A history is too short to show its scale: its ratings may all be the same, or all be low.
ANY_SCALE = (-1e30, 1e30)
ON_AMOUNTS = re.compile(r"(rating|weight)[<>=!]+[-+\d., ]+")  # such a rule needs parsed numbers


def read_history(
    history: pd.DataFrame, rule: str | None, types: list[str], is_anonymous: bool
) -> tuple[pd.Series, pd.DataFrame]:
    """Return the ids of the users in a history, and their rows, oldest first.

    A row's label is 1 if both its own label and the model's `rule` make it a positive. `types` are
    the model's event types. If its log `is_anonymous`, each session or order is a user here too.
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
    if is_anonymous and not users:
        users = plainest(headers, "session", hint_rank) or plainest(headers, "basket")
        times = times or plainest(headers, "step", hint_rank)
    if times:  # a row with no time would be set aside, and its item could be listed
        history = history.assign(**{times[0]: history[times[0]].ffill().bfill()})
    if not users:
        history, users = history.assign(user=ANONYMOUS), ["user"]
    # Every user gets a list, even one named "guest" or one whose rows are all set aside.
    codes, user_ids = pd.factorize(parse_ids(plain_cells(history[users[0]]), typed=True))
    history = history.assign(**{users[0]: pd.Series(codes + 1, history.index).where(codes >= 0)})

    is_on_amounts = bool(ON_AMOUNTS.fullmatch(rule or ""))
    if not is_on_amounts and (column := positives.column_of(rule, history)):
        labels = positives.is_positive(rule, history)
        if role_of(column) in ("rating", "weight", "label"):  # only its name suggests that role
            history = history.drop(columns=column)
        if "label" not in map(role_of, history.columns):
            history = history.assign(label=labels)
    # The model has its own weights and targets for the types of event, so they are only carried.
    options = DataOptions(
        time_col=None if times else NO_COLUMN,
        event_col=NO_COLUMN,
        rating_range=ANY_SCALE,
        order="file",
        max_set_aside=1,
    )
    reading = interpret(Table.of_frame(history, "the DataFrame"), options)
    dataset = reading.checked()
    cells, taken = reading.table.cells, reading.roles.values()
    free = [column for column in cells.columns if column not in taken] if types else []
    named = plainest(free, "event") or [
        c for c in free if event_names(cells[c].astype("str")).isin(types).any()
    ]
    if named:
        names = event_names(cells[named[0]])[reading.dataset.interactions.index]
        dataset = replace(dataset, interactions=dataset.interactions.assign(event=names.array))
    rows = without_returned(dataset.in_order(0))
    positive = positives.is_positive(rule if is_on_amounts else None, rows)
    return pd.Series(user_ids), rows.assign(
        user=user_ids[rows["user"].to_numpy() - 1], label=positive & (rows.get("label", 1) == 1)
    )


def read_cold_attributes(
    source: attributes.Attributes, role: Role, catalogue: Catalogue
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the attribute columns that the model knows, and the whole table, indexed by id."""
    encoder, header = catalogue.features.encoders[role], catalogue.id_headers.get(role)
    table = attributes.open_table(source, role, header, DataOptions())
    known = set(id_keys(catalogue.ids[role].ids.to_series()))
    free = [column for column in table.columns if plain(column) not in map(plain, encoder.kinds)]
    own = attributes.by_id(table, id_header(free, role, header, table.name), known, encoder.kinds)
    found, problems = known_columns(own, encoder, table.name)
    if absent := [name for name in encoder.kinds if name not in found]:
        problems.append(f"The model's columns of {role}s that were not given: {some_of(absent)}.")
    for problem in problems:
        warnings.warn(problem, FallbackWarning, stacklevel=3)
    return found, own
