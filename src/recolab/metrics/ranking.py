"""Metrics of top-k lists. A short list is padded with -1, which counts as a miss."""

import numpy as np

from recolab.types import Bools, Floats, Ints

ACCURACY = ("ndcg", "recall", "precision", "hit_rate", "mrr", "map")
REVENUE = "revenue"  # the value of the targets that a list holds


def accuracy(hits: Bools, n_relevant: Ints, k: int) -> dict[str, Floats]:
    """Return each user's ranking metrics, as trec_eval defines them.

    `hits[u, r]` says whether rank r + 1 of user u's list is relevant. It may have fewer than k
    columns, as when the catalogue is small.
    """
    ranks = np.arange(1, hits.shape[1] + 1)
    ideal_gain = np.cumsum(1 / np.log2(np.arange(n_relevant.max()) + 2))
    n_hits = hits.sum(axis=1)
    return {
        "ndcg": (hits / np.log2(ranks + 1)).sum(axis=1) / ideal_gain[np.minimum(n_relevant, k) - 1],
        "recall": n_hits / n_relevant,
        "precision": n_hits / k,
        "hit_rate": (n_hits > 0).astype(float),
        "mrr": (hits / ranks).max(axis=1),
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / n_relevant,
    }


def novelty(shares: Floats) -> float:
    """Return the mean of -log2 of the share of users who have each listed item, in bits."""
    return float(-np.log2(shares).mean()) if len(shares) else 0.0
