"""The tables that a user's function may ask for by name."""

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.ids import spelled_like
from recolab.types import Role

PLAIN_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+)?"  # a code such as 007 stays text


def tables_of(dataset: Dataset) -> dict[str, pd.DataFrame | None]:
    users, items = _typed(dataset, "user"), _typed(dataset, "item")
    return {"items": items, "user_table": users, "history": dataset.interactions[:0]}


def _typed(dataset: Dataset, role: Role) -> pd.DataFrame | None:
    """A dataset keeps these cells as written, and a sum of prices as text would join them."""
    table: pd.DataFrame | None = getattr(dataset, f"{role}s")
    if table is None:
        return None
    columns: dict[str, pd.Series] = {role: spelled_like(table[role], dataset.interactions[role])}
    for name in [name for name in table.columns if name != role and table[name].dtype == "str"]:
        if dataset.kinds.get(role, {}).get(name) in ("number", "date"):
            columns[name] = (
                dataset.feature_tables[role][name].reindex(table[role]).set_axis(table.index)
            )
        elif table[name].dropna().str.fullmatch(PLAIN_NUMBER).all():
            columns[name] = pd.to_numeric(table[name])
    return table.assign(**columns)
