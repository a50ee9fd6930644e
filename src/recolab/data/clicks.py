"""Negatives for the click task, where a log holds only what was chosen."""

import numpy as np
import pandas as pd

from recolab.data.histories import Histories
from recolab.data.ids import IdMap
from recolab.kernels.negatives import unseen_items


def with_negatives(
    rows: pd.DataFrame, chosen: pd.DataFrame, items: pd.Series, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """After each row come `count` copies labelled 0, each with another of `items`.

    Those are drawn evenly from the ones that `chosen` does not pair with the user.
    """
    users, pool = IdMap.of(rows["user"])[0], IdMap.of(items)[0]
    seen = Histories.of_pairs(chosen, users, pool).distinct
    draws = rng.random((len(rows), count))
    drawn = unseen_items(seen.offsets, seen.items, len(pool), users.find(rows["user"]), draws)
    sources, _ = np.nonzero(drawn >= 0)
    negatives = rows.iloc[sources].assign(item=pool.ids[drawn[drawn >= 0]], label=np.int8(0))
    return pd.concat([rows, negatives]).sort_index(kind="stable")
