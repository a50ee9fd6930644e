"""Run NeuMF's protocol (He et al. 2017): leave-one-out, against the authors' 99 sampled negatives.

Validation ranks the last remaining film against 99 negatives drawn here. A tie counts against it.

uv run python benchmarks/papers/neumf.py
"""

from functools import partial

import numpy as np
import pandas as pd
from reproduction import SEED, Scores, Stage, authors_file, reproduce

from recolab.data.histories import Histories
from recolab.data.splits import hold_out
from recolab.metrics.estimate import Estimate
from recolab.metrics.ranking import accuracy
from recolab.ranking.trained import TrainedModel
from recolab.types import Ints

ADDRESS = "https://raw.githubusercontent.com/hexiangnan/neural_collaborative_filtering/master/Data/"
K, NEGATIVES = 10, 99

read = partial(authors_file, "ncf-ml-1m", ADDRESS, separator="\t")


def stage_of(validating: bool) -> Stage:
    rows = read("ml-1m.train.rating").set_axis(["user", "item", "rating", "time"], axis=1)
    rows = rows.sort_values("time", kind="stable")[["user", "item"]].reset_index(drop=True)
    if validating:
        rng, negatives = np.random.default_rng(SEED), _unseen(rows)
        rows, held = hold_out(rows, "last", "ranking", rng)
        targets = held.sort_values("user")["item"]
    else:
        targets = read("ml-1m.test.rating")[1]
        negatives = read("ml-1m.test.negative").iloc[:, 1:].to_numpy()
    return Stage("ranking", rows, partial(_evaluate, np.column_stack([targets, negatives])))


def _unseen(rows: pd.DataFrame) -> Ints:
    users, items = rows["user"].to_numpy(), rows["item"].to_numpy()
    seen = Histories.group(users, items, np.ones(len(rows)), users.max() + 1, items.max() + 1)
    draws = np.random.default_rng(SEED).random((seen.n_users, seen.n_items))
    return np.argsort(draws + seen.dense(seen.ratings, 0))[:, :NEGATIVES]


def _evaluate(candidates: Ints, model: TrainedModel) -> Scores:
    """Return NDCG and hit rate. Row u of `candidates` holds user u's target, then negatives."""
    users = np.arange(len(candidates))
    pairs = pd.DataFrame({"user": users.repeat(1 + NEGATIVES), "item": candidates.ravel()})
    scores = model.scorer.pairs(*model.numbered(pairs)).reshape(candidates.shape)
    ranks = (scores[:, 1:] >= scores[:, :1]).sum(axis=1)
    figures = accuracy(ranks[:, None] == np.arange(K), np.ones_like(users), K)
    return {
        f"sampled_{n}_at_{K}": Estimate.mean_of(figures[n], users) for n in ("ndcg", "hit_rate")
    }


if __name__ == "__main__":
    reproduce("neumf", stage_of)
