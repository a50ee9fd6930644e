"""Measure cold-start ranking on MovieLens 100K, from attributes alone and with default settings.

With new-items, a fifth of the items are held out of training and ranked among themselves. With
new-users, a fifth of the users are held out, and the whole catalogue is ranked for them.

uv run python benchmarks/cold_start.py [new-items|new-users] [--models a,b] [--splits N]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import recolab
from recolab.data.dataset import Dataset
from recolab.data.splits import hold_out
from recolab.evaluation.protocol import Protocol
from recolab.metrics.ranking import accuracy
from recolab.training.answers import evaluation_of, result_of

K, HELD_OUT, YEAR_BINS = 10, 0.2, 10
PENALTIES = (1, 10, 100)


def ridge(data: Dataset, train: pd.DataFrame, test: pd.DataFrame) -> float:
    """Return the NDCG of a baseline that regresses each user's 0/1 row on genres and binned year.

    Its penalty is chosen on the test rows, which can only favour the baseline.
    """
    assert data.items is not None
    films = data.items.set_index("item")
    years = pd.get_dummies(pd.qcut(films["year"], YEAR_BINS, duplicates="drop"))
    features = pd.concat([films["genres"].str.get_dummies(), years], axis=1).astype(float)
    wanted = pd.crosstab(test["user"], test["item"])
    seen = pd.crosstab(train["user"], train["item"]).reindex(wanted.index, fill_value=0)
    old, new = (features.loc[table.columns].to_numpy() for table in (seen, wanted))
    scores = []
    for penalty in PENALTIES:
        gram = old.T @ old + penalty * np.eye(old.shape[1])
        fitted = seen.to_numpy() @ old @ np.linalg.solve(gram, new.T)
        best = np.argsort(-fitted, axis=1, kind="stable")[:, :K]
        hits = np.take_along_axis(wanted.to_numpy() > 0, best, axis=1)
        scores.append(accuracy(hits, wanted.to_numpy().sum(axis=1), K)["ndcg"].mean())
    return float(max(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", nargs="?", default="new-items")
    parser.add_argument("--models", default="popular,content,fm,deepfm,neumf")
    parser.add_argument("--splits", type=int, default=4)
    arguments = parser.parse_args()
    data, protocol = recolab.read("ml-100k"), Protocol("ranking", k=K, split=arguments.split)
    table = []
    for seed in range(arguments.splits):
        rng = np.random.default_rng([seed, 1])
        train, test = hold_out(data.interactions, arguments.split, "ranking", rng, HELD_OUT)
        widths, scores = [], {"ridge": ridge(data, train, test)} if protocol.new_items else {}
        for name in arguments.models.split(","):
            model = recolab.fit(name, replace(data, interactions=train), "ranking", seed)
            estimate = result_of(model, evaluation_of(test, train, protocol), train).estimates[
                f"ndcg_at_{K}"
            ]
            scores[name] = estimate.value
            widths.append(f"{name} {np.ptp(estimate.interval(seed)):.3f}")
        table.append(scores)
        print(seed, *(f"{name} {score:.4f}" for name, score in scores.items()), flush=True)
        print("  widths of the 95% intervals:", *widths, flush=True)
    print("mean", *(f"{name} {score:.4f}" for name, score in pd.DataFrame(table).mean().items()))


if __name__ == "__main__":
    main()
