"""The quality of top-k lists. A list that runs out is padded with -1, which is a miss."""

import numpy as np

from recolab.types import Bools, Floats, Ints

ACCURACY = ("ndcg", "recall", "precision", "hit_rate", "mrr", "map")


def accuracy(hits: Bools, n_relevant: Ints, k: int) -> dict[str, Floats]:
    """Each user's figures, as trec_eval defines them.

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


def coverage(lists: Ints, n_items: int) -> float:
    """The share of the catalogue that is in at least one list."""
    return len(np.unique(lists[lists >= 0])) / n_items


def novelty(lists: Ints, audience: Floats) -> float:
    """The mean of -log2 of the share of users who have met a listed item, in bits."""
    listed = lists[lists >= 0]
    return float(-np.log2(audience[listed]).mean()) if len(listed) else 0.0


def head_share(items: Ints, head: Bools) -> float:
    """The share of these items that are among the best known. -1 is not."""
    return float(head[items[items >= 0]].sum() / max(len(items), 1))
