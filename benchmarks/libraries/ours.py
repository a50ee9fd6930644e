"""Run recolab's side of each benchmark. A fit is timed from a table of ids, as users call it."""

import time
import warnings
from typing import Any

import harness
import numpy as np
import pandas as pd
from harness import Data, timed

import recolab
from recolab.data.dataset import Dataset
from recolab.evaluation.protocol import Protocol
from recolab.models import registry
from recolab.models.iterative import fit_with
from recolab.recommender import Recommender
from recolab.training.trainer import Training

Settings = dict[str, Any]
IALS: Settings = {
    "n_factors": 64,
    "epochs": 15,
    "regularization": 10,
    "unobserved_weight": 0.7,
    "popularity_scaling": 0,
}
# A batch holds positives, each with its 4 negatives, so this is 2,050 pairs.
NEUMF: Settings = {"n_factors": 32, "mlp_factors": 64, "layers": [64, 32], "batch_size": 410}
CASER: Settings = {"batch_size": 1024, "learning_rate": 0.003, "weight_decay": 0.1}
CASER["full_softmax_items"] = 5000  # RecBole's softmax is over every film


def read(data: Data) -> Dataset:
    rows = pd.DataFrame({"user": data.users, "item": data.items, "rating": data.ratings})
    return recolab.read(rows, order="file", positive="all")


def fit(name: str, data: Data, **settings: Any) -> Recommender:
    dataset = read(data)
    with timed():
        return recolab.fit(name, dataset, **settings)


def ratings(model: Recommender, data: Data) -> Any:
    with warnings.catch_warnings(action="ignore", category=recolab.FallbackWarning):
        return model.predict(pd.DataFrame({"user": data.test_users, "item": data.test_items}))


def lists(model: Recommender, data: Data) -> Any:
    return model.recommend(data.test_users, k=10)["item"].to_numpy().reshape(-1, 10)


def item_knn(data: Data) -> Any:
    dataset = read(data)
    with timed():
        model = recolab.fit(
            "item-knn", dataset, n_neighbors=40, similarity="pearson", shrinkage=100
        )
        return ratings(model, data)


def rank_everyone(model: Recommender, data: Data) -> Any:
    for _ in range(3):
        with timed():
            best = lists(model, data)
    return best


def two_epochs(name: str, data: Data, settings: Settings) -> Recommender:
    """Train for two epochs and time each one. The first also compiles the network."""
    config = registry.configure(name, "ranking", settings | {"epochs": 2})
    dataset = read(data)
    training = Training(name, config, dataset, Protocol("ranking"), seed=0)
    model = Recommender.of(training.untrained(dataset.interactions))
    ends = [time.perf_counter()]

    def on_epoch(epoch: int, loss: float) -> bool:
        ends.append(time.perf_counter())
        return True

    fit_with(model.model, on_epoch)
    seconds = list(np.diff(ends))
    harness.readings += seconds[1:] if harness.readings else seconds
    return model


harness.main(
    {
        "mf": lambda data: ratings(fit("mf", data, n_factors=100, epochs=50), data),
        "item-knn": item_knn,
        "bpmf": lambda data: ratings(fit("bpmf", data, n_factors=32, epochs=100), data),
        "bpr": lambda data: lists(fit("bpr", data, n_factors=64, epochs=100), data),
        "ials": lambda data: lists(fit("ials", data, **IALS), data),
        "ease": lambda data: lists(fit("ease", data, regularization=600), data),
        "top-10": lambda data: rank_everyone(recolab.fit("ials", read(data), **IALS), data),
        "neumf-epoch": lambda data: lists(two_epochs("neumf", data, NEUMF), data),
        "neumf-rank": lambda data: rank_everyone(
            recolab.fit("neumf", read(data), epochs=2, **NEUMF), data
        ),
        "caser-epoch": lambda data: lists(two_epochs("caser", data, CASER), data),
    }
)
