"""Small tables of what a model has learned, from which the report draws without loading it."""

import numpy as np
import pandas as pd

from recolab.models.abilities import HasItemVectors
from recolab.ranking.trained import TrainedModel
from recolab.types import Ints

MAPPED_ITEMS = 40
MATRIX_ITEMS, MATRIX_USERS = 20, 24


def item_map(trained: TrainedModel) -> pd.DataFrame | None:
    """item, x, y: the first two principal components of the best-known items' factors."""
    if not isinstance(trained.model, HasItemVectors):
        return None
    vectors, items = trained.model.item_vectors(), _best_known(trained, MAPPED_ITEMS)
    left, lengths, _ = np.linalg.svd(
        vectors[items] - vectors[items].mean(axis=0), full_matrices=False
    )
    x, y = np.pad(left * lengths, ((0, 0), (0, 1))).T[:2]
    return pd.DataFrame({"item": trained.items.ids[items].infer_objects(), "x": x, "y": y})


def rating_matrix(trained: TrainedModel, seed: int) -> pd.DataFrame:
    """user, item, observed, predicted: the best-known items, and some of their raters by lot."""
    cells, items = trained.model.data.distinct, _best_known(trained, MATRIX_ITEMS)
    raters = np.unique(trained.model.data.by_item.take(items).items)
    users = np.random.default_rng(seed).permutation(raters)[:MATRIX_USERS]
    own = cells.take(users)
    observed = own.dense(own.ratings, elsewhere=np.nan)[:, items]
    users, items = users.repeat(len(items)), np.tile(items, len(users))
    return pd.DataFrame(
        {
            "user": trained.users.ids[users].infer_objects(),
            "item": trained.items.ids[items].infer_objects(),
            "observed": observed.ravel(),
            "predicted": trained.scorer.pairs(users, items),
        }
    )


def _best_known(trained: TrainedModel, count: int) -> Ints:
    return np.argsort(-trained.model.data.by_item.lengths, kind="stable")[:count]
