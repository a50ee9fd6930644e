"""Choosing the columns of a log that hold each event's context."""

import pandas as pd

from recolab.data.context import TIME_PARTS
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import find_column, plain
from recolab.errors import InputError
from recolab.ingest import feature_types

FLAG = "--context-cols"


def context_of_log(
    cells: pd.DataFrame,
    times: pd.Series | None,
    taken: dict[str, str],
    options: DataOptions,
    source: str,
) -> feature_types.Chosen:
    """`taken` holds the column of each role. An outcome among the inputs would give itself away."""
    named = feature_types.named_columns(options.context_cols, list(cells.columns))
    for name in map(plain, list(named)):
        if name in TIME_PARTS and name not in map(plain, cells.columns):
            if times is None:
                raise InputError(
                    f"{source} has no {name}, and no time to take it from (--time-col)."
                )
            cells = cells.assign(**{name: TIME_PARTS[name](times)})
    for name in named:
        column = find_column(list(cells.columns), name, FLAG, source)
        for role in (role for role in taken if taken[role] == column):
            why = f"If it is not, pass --{role}-col none"
            if role in ("rating", "weight", "label"):
                why = "A model would be given the answer"
            elif role in ("user", "item", "time"):
                why = f"Name {', '.join(TIME_PARTS)} instead" if role == "time" else "Leave it out"
            raise InputError(f"{source}: {column!r} is the {role}, so it is no context. {why}.")
    return feature_types.choose(cells, named, FLAG, options, source)
