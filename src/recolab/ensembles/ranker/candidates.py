"""The first stage: each source lists its best items, and reciprocal rank fusion pools the lists.

    votes   Σ over the sources that list an item of  the source's weight / (its rank + 4)

Items that the user already has are pooled apart, so that they never crowd out the new ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.pools import fused
from recolab.kernels.top_k import top_k
from recolab.ranking.lists import is_blank
from recolab.types import Floats, Ints

RANK_OFFSET = 4
LEAST_WEIGHT = 0.1  # beside the best source's 1, so that every source's first items are pooled


@dataclass(frozen=True)
class Proposal:
    """One source's answer to a block of requests."""

    scores: Floats  # requests x items
    best: Ints  # requests x ranks: the items that are new to the user, padded with -1

    @classmethod
    def of(cls, scores: Floats, histories: Histories, depth: int) -> "Proposal":
        own = histories.users, histories.items
        kept = scores[own]
        best = top_k(scores, histories.offsets, histories.items, depth)
        scores[own] = kept  # `top_k` overwrote them
        return cls(scores, np.where(is_blank(np.take_along_axis(scores, best, 1)), -1, best))

    def at(self, items: Ints) -> Floats:
        """Return the scores of each request's own row of `items`."""
        return np.take_along_axis(self.scores, items, axis=1)


def depth_of(weight: float, size: int) -> int:
    """Return how many items a source lists. A weak one's later items would hardly be pooled."""
    return int(np.ceil(size * np.sqrt(weight)))


def source_weights(gains: Mapping[str, float]) -> dict[str, float]:
    """Weigh each source by the square of its gain on validation, over the best source's."""
    best = max(gains.values())
    return {n: max((gain / best) ** 2, LEAST_WEIGHT) if best else 1 for n, gain in gains.items()}


def new_pools(
    sources: Mapping[str, Proposal], weights: Mapping[str, float], size: int
) -> tuple[Ints, Floats]:
    """Return each request's `size` new items that have the most votes, and those votes."""
    lists = [source.best for source in sources.values()]
    votes = [
        weights[name] / (np.arange(1, best.shape[1] + 1) + RANK_OFFSET)
        for name, best in zip(sources, lists, strict=True)
    ]
    n_items = next(iter(sources.values())).scores.shape[1]
    return fused(np.hstack(lists), np.concatenate(votes).astype(np.float32), n_items, size)


def own_pools(scores: Floats, histories: Histories, barred: Histories, size: int) -> Ints:
    """Return the `size` items of each history that score best, except the `barred` ones."""
    own = histories.dense(scores[histories.users, histories.items], elsewhere=-np.inf)
    return top_k(own, barred.offsets, barred.items, size)


def rank_votes(scores: Floats) -> Floats:
    """Return the vote that each score's rank in its row gives. The earlier wins a tie."""
    ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1) + 1
    return np.asarray(1 / (ranks + RANK_OFFSET))
