# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "implicit==0.7.3", "irspack==0.5.2", "myfm==0.4.0", "scikit-surprise==1.1.5", "setuptools<80",
# ]
# ///
"""Time Surprise, implicit, irspack and myFM, without the building of their inputs."""

from typing import Any

import harness
import numpy as np
from harness import Data, timed
from scipy.sparse import csr_matrix

# These give recolab's loss, in which an observed cell has weight 1 + α and any other has α.
ALPHA, PENALTY = 0.7, 10


def surprise_rows(data: Data) -> Any:
    import pandas as pd
    from surprise import Dataset, Reader

    rows = pd.DataFrame({"user": data.users, "item": data.items, "rating": data.ratings})
    return Dataset.load_from_df(rows, Reader(rating_scale=(1, 5))).build_full_trainset()


def surprise_ratings(model: Any, data: Data) -> list[float]:
    pairs = zip(data.test_users.tolist(), data.test_items.tolist(), strict=True)
    return [model.predict(user, item).est for user, item in pairs]


def surprise_mf(data: Data) -> Any:
    from surprise import SVD

    rows, model = surprise_rows(data), SVD(n_factors=100, n_epochs=50, reg_all=0.05, random_state=0)
    with timed():
        model.fit(rows)
    return surprise_ratings(model, data)


def surprise_knn(data: Data) -> Any:
    from surprise import KNNBaseline

    similarity = {"name": "pearson_baseline", "user_based": False, "shrinkage": 100}
    rows, model = surprise_rows(data), KNNBaseline(k=40, sim_options=similarity, verbose=False)
    with timed():
        return surprise_ratings(model.fit(rows), data)


def myfm_gibbs(data: Data) -> Any:
    from myfm import MyFMRegressor

    def one_hot(users: Any, items: Any) -> Any:
        columns = np.column_stack([users, data.n_users + items]).ravel()
        starts = np.arange(0, len(columns) + 1, 2)
        return csr_matrix((np.ones(len(columns)), columns, starts), (len(users), sum(fields)))

    fields = [int(data.n_users), int(data.n_items)]
    rows, model = one_hot(data.users, data.items), MyFMRegressor(rank=32)
    with timed():
        model.fit(rows, data.ratings, n_iter=100, n_kept_samples=90, group_shapes=fields)
    return model.predict(one_hot(data.test_users, data.test_items)).clip(1, 5)


def matrix(data: Data) -> Any:
    ones = np.ones(len(data.users), np.float32)
    return csr_matrix((ones, (data.users, data.items)), (data.n_users, data.n_items))


def implicit_model(kind: str) -> Any:
    from implicit.cpu.als import AlternatingLeastSquares
    from implicit.cpu.bpr import BayesianPersonalizedRanking
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks
    if kind == "bpr":
        return BayesianPersonalizedRanking(64, iterations=100, random_state=0)
    return AlternatingLeastSquares(
        64, PENALTY / ALPHA, (1 + ALPHA) / ALPHA, iterations=15, random_state=0
    )


def implicit_fit(kind: str, data: Data) -> Any:
    rows, model = matrix(data), implicit_model(kind)
    with timed():
        model.fit(rows, show_progress=False)
    return model.recommend(data.test_users, rows[data.test_users], N=10)[0]


def implicit_top_10(data: Data) -> Any:
    rows, model = matrix(data), implicit_model("ials")
    model.fit(rows, show_progress=False)
    seen = rows[data.test_users]
    for _ in range(3):
        with timed():
            lists = model.recommend(data.test_users, seen, N=10)[0]
    return lists


def irspack_fit(kind: str, data: Data) -> Any:
    from irspack import DenseSLIMRecommender, IALSRecommender

    rows = matrix(data)
    if kind == "ease":
        model = DenseSLIMRecommender(rows, reg=600)
    else:
        model = IALSRecommender(rows, 64, alpha0=ALPHA, reg=PENALTY, nu=0, train_epochs=15)
    with timed():
        model.learn()
    return np.argsort(-np.asarray(model.get_score_remove_seen(data.test_users)), axis=1)[:, :10]


harness.main(
    {
        "mf Surprise": surprise_mf,
        "item-knn Surprise": surprise_knn,
        "bpmf myFM": myfm_gibbs,
        "bpr implicit": lambda data: implicit_fit("bpr", data),
        "ials implicit": lambda data: implicit_fit("ials", data),
        "ials irspack": lambda data: irspack_fit("ials", data),
        "ease irspack": lambda data: irspack_fit("ease", data),
        "top-10 implicit": implicit_top_10,
    }
)
