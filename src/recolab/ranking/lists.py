"""From scores to top-k lists: the candidates, the rule on seen items, and the fallback."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from recolab.data.histories import Histories
from recolab.kernels.products import sparse_product
from recolab.models.abilities import HasItemVectors, similarities
from recolab.models.queries import BLOCK_CELLS, Queries
from recolab.models.search import Best
from recolab.ranking.scorer import LAST_PLACE, NO_EVIDENCE, Scorer
from recolab.types import Bools, Floats, Ints

QUERIES_PER_PASS = 128  # for a model that reads all its item vectors for each block of queries
QUERIES_PER_SEARCH = 2**13
Score = Callable[[Queries], Floats]
Shortcut = Callable[[Queries, int], Best | None]
Find = Callable[[Scorer, Queries, int], Best]


@dataclass(frozen=True)
class Lists:
    """Queries x k. Item -1 pads a list that runs out."""

    items: Ints
    scores: Floats
    fallback: Bools  # for each query


def top_lists(scorer: Scorer, queries: Queries, k: int) -> Lists:
    """Return each query's best k items, of those that it may hold."""
    personal = scorer.is_personal(queries)
    return best_items(scorer, queries, personal, None if scorer.is_own_fallback else model_lists, k)


def every_score(scorer: Scorer, queries: Queries) -> tuple[Floats, Bools]:
    """Return what `top_lists` ranks, with -inf for what it bars, and which queries fell back."""
    scores = np.empty((len(queries), scorer.n_items), np.float32)

    def fill(group: Bools, score: Score) -> None:
        if len(rows := np.flatnonzero(group)):
            asking = queries.take(rows)
            scores[rows] = listable(scorer, score(asking), asking)

    fallback = ~scorer.is_personal(queries)
    fill(~fallback, scorer.block)
    fallback[~fallback] = is_blank(scores[~fallback].max(axis=1))
    fill(fallback, scorer.popular.score)
    return scores, fallback


def listable(scorer: Scorer, scores: Floats, queries: Queries) -> Floats:
    """Give -inf to every item that a query's list may not hold."""
    scores = _among_candidates(scorer, scores, queries)
    seen = scorer.seen(queries)
    scores[seen.users, seen.items] = -np.inf
    return scores


def similar_lists(scorer: Scorer, items: Ints, k: int) -> Lists:
    """Return the k items most like each. The fallback is the overlap of the items' users."""
    has_own = similarities(scorer.model, items[:0]) is not None
    known = scorer.can_score("item", items) if has_own else scorer.as_trained("item", items) >= 0
    queries = item_queries(scorer, items)
    if scorer.rule.scenario == "related" and scorer.is_own_fallback:
        # As a baseline of this scenario, it shows the same bestsellers beside every item.
        return best_items(scorer, queries, items >= 0, None, k)

    def score(block: Queries) -> Floats:
        asked = block.histories.items
        if not has_own:
            return _shared_audience(scorer.positives, asked)
        return scorer.only_scorable(cast("Floats", similarities(scorer.model, asked)))

    def find(scorer: Scorer, queries: Queries, k: int) -> Best:
        return _from_rows(scorer, score, queries, k)

    best = best_items(scorer, queries, known, find, k)
    if (isolated := known & (best.items[:, 0] < 0)).any():  # it has no neighbour at all
        best = best_items(scorer, queries, known & ~isolated, find, k)
    return replace(best, fallback=best.fallback | (not has_own))


def item_queries(scorer: Scorer, items: Ints) -> Queries:
    """Return a query for each item, which is its only history and may not be listed."""
    queries, rows = scorer.queries(np.full(len(items), -1)), np.flatnonzero(items >= 0)
    queries = replace(queries, histories=queries.item_sets(rows, items[rows]))
    return queries.excluding(rows, items[rows])


def model_lists(scorer: Scorer, queries: Queries, k: int) -> Best:
    """Return each query's best k items by the model's own scores, with no fallback."""
    return _searched(scorer, scorer.shortcut, scorer.block, queries, k)


def best_items(
    scorer: Scorer, queries: Queries, answerable: Bools, find: Find | None, k: int
) -> Lists:
    """List by `find`. A query that is not `answerable`, or has no evidence, gets the fallback.

    With no `find`, every query gets the fallback's list, but only those are marked.
    """
    k = min(k, scorer.n_items)
    best = Best.empty(len(queries), k)

    def fill(group: Bools, find: Find) -> None:
        if len(rows := np.flatnonzero(group)):
            best.put(rows, find(scorer, queries if group.all() else queries.take(rows), k))

    fill(answerable, find or _fallback_lists)
    blank = ((best.items < 0) | is_blank(best.scores)).all(axis=1)
    fallback = ~answerable | (blank & (best.items[:, 0] >= 0))
    fill(fallback, _fallback_lists)
    return Lists(*best, fallback)


def _from_rows(scorer: Scorer, score: Score, queries: Queries, k: int) -> Best:
    """Select from a whole row of scores for each query."""
    best = Best.empty(len(queries), k)
    at_once = QUERIES_PER_PASS if isinstance(scorer.model, HasItemVectors) else 1
    for rows, block in queries.blocks(at_once):
        scores = _among_candidates(scorer, score(block), block)
        best.put(rows, Best.of_rows(scores, scorer.seen(block), k))
    return best


def _fallback_lists(scorer: Scorer, queries: Queries, k: int) -> Best:
    return _searched(scorer, scorer.fallback_shortcut, scorer.popular.score, queries, k)


def _searched(scorer: Scorer, shortcut: Shortcut, score: Score, queries: Queries, k: int) -> Best:
    """Take the shortcut, and whole rows of scores for any query whose list it leaves short."""
    best, left = Best.empty(len(queries), k), np.ones(len(queries), bool)
    for rows, block in queries.batches(min(QUERIES_PER_SEARCH, max(1, BLOCK_CELLS // k))):
        if (found := shortcut(block, k)) is None:
            break
        best.put(rows, found)
        left[rows] = found.items[:, -1] < 0
    if len(rows := np.flatnonzero(left)):
        best.put(rows, _from_rows(scorer, score, queries if left.all() else queries.take(rows), k))
    return best


def _among_candidates(scorer: Scorer, scores: Floats, queries: Queries) -> Floats:
    scores = scorer.widened(np.require(scores, np.float32, ["C", "W"]))
    if queries.allowed is not None:
        np.copyto(scores, -np.inf, where=~queries.allowed)
    if (own := queries.candidates) is not None:
        scores = own.dense(scores[own.users, own.items], elsewhere=-np.inf)
    if (excluded := queries.excluded) is not None:
        scores[excluded.users, excluded.items] = -np.inf
    return scores


def _shared_audience(positives: Histories, items: Ints) -> Floats:
    """Return the cosine between the users of each of these items and those of every item."""
    cells, audiences = positives.distinct, positives.by_item.take(items)
    shares = (np.maximum(positives.by_item.lengths, 1) ** -0.5).astype(np.float32)
    left = audiences.offsets, audiences.items, shares[items[audiences.users]]
    return sparse_product(left, (cells.offsets, cells.items, shares[cells.items]), cells.n_items)


def is_blank(scores: Floats) -> Bools:
    """A history that nothing else connects to scores 0 everywhere, and that order means nothing."""
    return np.asarray((np.abs(scores) < NO_EVIDENCE) | (scores == LAST_PLACE))
