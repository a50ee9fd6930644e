"""The first stage: each source lists its best items, and reciprocal rank fusion pools the lists.

    votes   Σ over the sources that list an item of  the source's weight / (its rank + 4)

Items that the user already has are pooled apart, so that they never crowd out the new ones.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from recolab.data.histories import Histories
from recolab.ensembles.member import Member
from recolab.kernels.pools import best_of_product, pool_products
from recolab.kernels.products import Sparse
from recolab.models.queries import Queries
from recolab.models.search import Best
from recolab.ranking.lists import is_blank
from recolab.types import Array, Floats, Ints

RANK_OFFSET = 4
LEAST_WEIGHT = 0.1  # beside the best source's 1, so that every source's first items are pooled


@dataclass(frozen=True)
class Proposal:
    """One source's answer to a block of requests."""

    best: Ints  # requests x ranks: the items that are new to the user, padded with -1
    scores: Floats  # of those items
    at: Callable[[Ints], Floats]  # gives the scores of each request's own row of items

    @classmethod
    def of_member(cls, member: Member, queries: Queries, own: Histories, depth: int) -> "Proposal":
        """A member that can only score every item does so once, for its list and for the pool."""
        if member.is_sparse:
            best = member.lists(queries, own, depth)
            return cls._of(*best, lambda pools: pool_scores(member, queries, pools))
        scores = member.scores(queries)
        kept = scores[own.users, own.items]
        best = Best.of_rows(scores, own, depth)
        scores[own.users, own.items] = kept  # the selection overwrote them
        return cls._of(*best, lambda pools: np.take_along_axis(scores, pools, axis=1))

    @classmethod
    def of_product(cls, left: Sparse, right: Sparse, own: Histories, depth: int) -> "Proposal":
        """Propose by the product of two sparse matrices, requests x anything x items."""
        barred, n_items = (own.offsets, own.items), own.n_items
        best = best_of_product(left, right, n_items, barred, depth, by_column=True)
        return cls._of(*best, lambda pools: pool_products(left, right, n_items, pools)[..., 0])

    @classmethod
    def _of(cls, items: Ints, scores: Floats, at: Callable[[Ints], Floats]) -> "Proposal":
        return cls(np.where(is_blank(scores), -1, items), scores, at)


def pool_scores(member: Member, queries: Queries, pools: Ints) -> Floats:
    scores, real = np.zeros(pools.shape, np.float32), pools >= 0
    scores[real] = member.pairs(queries, np.nonzero(real)[0], pools[real])
    return scores


def as_sparse(lists: Ints, values: Array) -> Sparse:
    """Return padded lists and their values as a sparse matrix."""
    real = lists >= 0
    return np.append(0, np.cumsum(real.sum(axis=1))), lists[real], values[real]


def depth_of(weight: float, size: int) -> int:
    """Return how many items a source lists. A weak one's later items would hardly be pooled."""
    return int(np.ceil(size * np.sqrt(weight)))


def source_weights(gains: Mapping[str, float]) -> dict[str, float]:
    """Weigh each source by the square of its gain on validation, over the best source's."""
    best = max(gains.values())
    return {n: max((gain / best) ** 2, LEAST_WEIGHT) if best else 1 for n, gain in gains.items()}


def new_pools(
    sources: Mapping[str, Proposal], weights: Mapping[str, float], n_items: int, size: int
) -> tuple[Ints, Floats]:
    """Return each request's `size` new items that have the most votes, and those votes."""
    lists = np.hstack([source.best for source in sources.values()])
    votes = [
        weights[name] / (np.arange(1, source.best.shape[1] + 1) + RANK_OFFSET)
        for name, source in sources.items()
    ]
    ballots = as_sparse(
        lists, np.broadcast_to(np.concatenate(votes, dtype=np.float32), lists.shape)
    )
    rows = np.arange(len(lists) + 1)
    identity, none = (rows, rows[:-1], np.ones(len(lists))), (np.zeros_like(rows), rows[:0])
    return best_of_product(identity, ballots, n_items, none, size, by_column=False)


def own_pools(users: Ints, items: Ints, scores: Floats, n_users: int, size: int) -> Ints:
    """Return each user's `size` items that score best. The pairs come sorted by user and item."""
    items = items[np.lexsort((-scores, users))]
    ranks = np.arange(len(users)) - np.searchsorted(users, users)
    pools, kept = np.full((n_users, size), -1, np.int32), ranks < size
    pools[users[kept], ranks[kept]] = items[kept]
    return pools


def rank_votes(scores: Floats) -> Floats:
    """Return the vote that each score's rank in its row gives. The earlier wins a tie."""
    order, votes = np.argsort(-scores, axis=1, kind="stable"), np.empty(scores.shape)
    np.put_along_axis(votes, order, 1 / (np.arange(1, order.shape[1] + 1) + RANK_OFFSET), axis=1)
    return votes
