"""Run Caser's protocol (Tang and Wang 2018) on the authors' splits.

Each user gets one ranking, in which the last fifth of their films are relevant. MAP has no cut-off.

uv run python benchmarks/papers/caser.py
"""

from functools import partial

import numpy as np
import pandas as pd
from reproduction import Scores, Stage, authors_file, reproduce

from recolab.metrics.estimate import Estimate
from recolab.metrics.ranking import accuracy
from recolab.ranking.trained import TrainedModel

ADDRESS = "https://raw.githubusercontent.com/graytowne/caser_pytorch/master/datasets/ml1m/"
K = 10


def stage_of(validating: bool) -> Stage:
    folder = "validation" if validating else "test"
    train, held = (
        authors_file("caser-ml1m", ADDRESS, f"{folder}/{part}.txt", " ")[[0, 1]].set_axis(
            ["user", "item"], axis=1
        )
        for part in ("train", "test")
    )
    return Stage("ranking", train, partial(_evaluate, held))


def _evaluate(held: pd.DataFrame, model: TrainedModel) -> Scores:
    """Return MAP and precision. A held-out film that is absent from training counts as a miss."""
    users, items = model.numbered(held)
    unique_users, rows = np.unique(users, return_inverse=True)
    queries = model.scorer.queries(unique_users)
    scores = np.vstack([model.scorer.block(block) for _, block in queries.blocks()])
    scores[queries.histories.users, queries.histories.items] = -np.inf
    relevant = np.zeros(scores.shape, bool)
    relevant[rows[items >= 0], items[items >= 0]] = True
    hits, counts = np.take_along_axis(relevant, np.argsort(-scores), axis=1), np.bincount(rows)
    figures = {
        "map": accuracy(hits, counts, hits.shape[1])["map"],
        f"precision_at_{K}": accuracy(hits[:, :K], counts, K)["precision"],
    }
    return {name: Estimate.mean_of(values, unique_users) for name, values in figures.items()}


if __name__ == "__main__":
    reproduce("caser", stage_of)
