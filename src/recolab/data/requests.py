"""The history that comes with a request for a list."""

import numpy as np
import pandas as pd

from recolab.data.columns import USUAL_NAMES, plain
from recolab.data.histories import Histories
from recolab.data.ids import as_ids
from recolab.data.reading import read
from recolab.errors import InputError

ANONYMOUS = "(new user)"


def read_history(history: pd.DataFrame, training: Histories) -> tuple[pd.Series, pd.DataFrame]:
    """Who is asking, and their rows, oldest first, each with a rating and a weight."""
    if not isinstance(history, pd.DataFrame):
        raise InputError('A history is a DataFrame, as in pd.DataFrame({"item": [1, 2]}).')
    if history.empty:
        return as_ids(ANONYMOUS), pd.DataFrame(
            columns=["user", "item", "rating", "weight"], dtype=float
        )
    names = set(map(plain, history.columns))
    if not USUAL_NAMES["item"] & names:
        raise InputError("A history needs a column named item.")
    if not USUAL_NAMES["user"] & names:
        history = history.assign(user=ANONYMOUS)
    dataset = read(history, order="file", max_set_aside=1)
    rows = dataset.in_order(seed=0)
    # An item with no rating was chosen, so it counts as well liked.
    liked = np.nan_to_num(training.ratings.max())
    rows["rating"] = rows["rating"].fillna(liked) if "rating" in rows else liked
    if "weight" not in rows and training.weights is not None:
        rows["weight"] = np.median(training.weights)
    return dataset.interactions["user"].drop_duplicates().reset_index(drop=True), rows
