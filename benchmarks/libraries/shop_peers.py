"""Fit one model of RecTools or implicit with its defaults, and write its lists.

The folder holds train.csv, with user, item and time, and users.csv, with those who ask. The two
libraries cannot share an environment, as RecTools brings its own build of implicit.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import BM25Recommender, TFIDFRecommender
from scipy.sparse import csr_matrix


def of_implicit(name: str, train: pd.DataFrame, users: Any, k: int, seen: bool) -> pd.DataFrame:
    model = {
        "als": AlternatingLeastSquares(random_state=0),
        "bpr": BayesianPersonalizedRanking(random_state=0),
        "bm25": BM25Recommender(),
    }[name]
    (rows, user_ids), (columns, item_ids) = pd.factorize(train["user"]), pd.factorize(train["item"])
    counts, asking = csr_matrix((np.ones(len(train)), (rows, columns))), user_ids.get_indexer(users)
    model.fit(counts, show_progress=False)
    items = model.recommend(asking, counts[asking], k, filter_already_liked_items=not seen)[0]
    owners, places = np.nonzero(items >= 0)
    lists = {"user": users[owners], "item": item_ids[items[owners, places]], "rank": places + 1}
    return pd.DataFrame(lists)


def of_rectools(name: str, train: pd.DataFrame, users: Any, k: int, seen: bool) -> pd.DataFrame:
    from rectools import models
    from rectools.dataset import Dataset

    model = {
        "popular": models.PopularModel(),
        "ease": models.EASEModel(),
        "svd": models.PureSVDModel(),
        "knn": models.ImplicitItemKNNWrapperModel(TFIDFRecommender()),
        "als": models.ImplicitALSWrapperModel(AlternatingLeastSquares(random_state=0)),
    }[name]
    names = {"user": "user_id", "item": "item_id", "time": "datetime"}
    dataset = Dataset.construct(train.rename(columns=names).assign(weight=1.0))
    lists: pd.DataFrame = model.fit(dataset).recommend(users, dataset, k, filter_viewed=not seen)
    return lists.rename(columns={"user_id": "user", "item_id": "item"})


if __name__ == "__main__":
    library, name, folder, k, allow_seen = sys.argv[1:]
    train, users = (pd.read_csv(Path(folder, f"{part}.csv")) for part in ("train", "users"))
    answer = of_implicit if library == "implicit" else of_rectools
    lists = answer(name, train, users["user"].to_numpy(), int(k), allow_seen == "True")
    lists[["user", "item", "rank"]].to_csv(Path(folder, "lists.csv"), index=False)
