"""From scores to top-k lists: the candidates, seen items, caps on groups, and the fallback."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from recolab.data.histories import Histories
from recolab.data.inventory import Caps
from recolab.kernels.products import sparse_product
from recolab.models.abilities import HasItemVectors, similarities
from recolab.models.queries import BLOCK_CELLS, Queries
from recolab.models.search import Best
from recolab.ranking.scorer import LAST_PLACE, NO_EVIDENCE, Scorer
from recolab.types import Bools, Floats, Ints

QUERIES_PER_PASS = 128  # for a model that reads all its item vectors for each block of queries
QUERIES_PER_SEARCH = 2**13
FIRST_DEPTH, DEEPER = 2, 8  # a capped list looks at this many times k, and then that much further
BY_OVERLAP = "has no similarity of its own, so these are the items whose users overlap most."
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
    if queries.caps:
        order = np.argsort(-scores, axis=1, kind="stable").astype(np.int32)
        ranked = np.take_along_axis(scores, order, axis=1)
        kept = _within(queries.caps, np.where(ranked > -np.inf, order, -1))
        np.put_along_axis(scores, order, np.where(kept, ranked, -np.inf), axis=1)
    return scores, fallback


def listable(scorer: Scorer, scores: Floats, queries: Queries) -> Floats:
    """Give -inf to every item that a query's list may not hold."""
    scores = _among_candidates(scorer, scores, queries)
    seen = scorer.seen(queries)
    scores[seen.users, seen.items] = -np.inf
    return scores


def similar_lists(scorer: Scorer, queries: Queries, k: int) -> Lists:
    """Return the k items most like the item of each of `item_queries`.

    A model that has no similarity of its own lists the items whose users overlap most.
    """
    items, shown = np.full(len(queries), -1, np.int32), queries.histories
    items[shown.users] = shown.items
    if scorer.rule.scenario == "related" and scorer.is_own_fallback:
        # As a baseline of this scenario, it shows the same bestsellers beside every item.
        return best_items(scorer, queries, items >= 0, None, k)
    has_own = has_similarities(scorer)
    known = scorer.can_score("item", items) if has_own else scorer.as_trained("item", items) >= 0

    def score(block: Queries) -> Floats:
        asked = block.histories.items
        if has_own:
            return scorer.only_scorable(cast("Floats", similarities(scorer.model, asked)))
        shared = _shared_audience(scorer.positives, asked)
        return np.where(shared > 0, shared, -np.inf)

    def find(scorer: Scorer, queries: Queries, k: int) -> Best:
        best = _from_rows(scorer, score, queries, k)
        return _filled_up(scorer, queries, best) if is_narrowed or not has_own else best

    rules = queries.allowed, queries.caps, queries.candidates
    is_narrowed = any(r is not None for r in rules) or len(queries.excluded or ()) > len(shown)
    best = best_items(scorer, queries, known, find, k)
    if (isolated := known & (best.items[:, 0] < 0)).any():  # it has no neighbour at all
        best = best_items(scorer, queries, known & ~isolated, find, k)
    return best


def has_similarities(scorer: Scorer) -> bool:
    return similarities(scorer.model, np.empty(0, np.int32)) is not None


def ready_list(scorer: Scorer, query: Queries, items: Ints, k: int) -> Lists:
    """Hold a list that was made elsewhere to the rules. An item's score is 1 / its rank there."""

    def score(_: Queries) -> Floats:
        scores = np.full((1, scorer.n_items), -np.inf, np.float32)
        scores[0, items[::-1]] = 1 / np.arange(len(items), 0, -1)
        return scores

    def find(scorer: Scorer, query: Queries, k: int) -> Best:
        # The table's maker has decided whether a user sees what they already have.
        bare = replace(query, histories=query.item_sets(items[:0], items[:0]))
        return _filled_up(scorer, query, _from_rows(scorer, score, bare, k))

    return best_items(scorer, query, np.array([len(items) > 0]), find, k)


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
            asking = queries if group.all() else queries.take(rows)
            best.put(rows, _capped(find, scorer, asking, k))

    fill(answerable, find or _fallback_lists)
    blank = ((best.items < 0) | is_blank(best.scores)).all(axis=1)
    fallback = ~answerable | (blank & (best.items[:, 0] >= 0))
    fill(fallback, _fallback_lists)
    return Lists(*best, fallback)


def _capped(find: Find, scorer: Scorer, queries: Queries, k: int) -> Best:
    """Pass over the items whose group is full, and look further down until each list has k."""
    if (caps := queries.caps) is None:
        return find(scorer, queries, k)
    best, left = Best.empty(len(queries), k), np.arange(len(queries))
    depth, last = min(FIRST_DEPTH * k, scorer.n_items), max(min(k, caps.longest), 1) - 1
    while len(left):
        has_more = np.zeros(len(left), bool)
        asking = queries if len(left) == len(queries) else queries.take(left)
        for rows, block in asking.batches(max(1, BLOCK_CELLS // depth)):
            deep = find(scorer, block, depth)
            best.put(left[rows], deep.first(_within(caps, deep.items), k))
            has_more[rows] = (deep.items[:, -1] >= 0) & (depth < scorer.n_items)
        left = left[has_more & (best.items[left, last] < 0)]
        depth = min(DEEPER * depth, scorer.n_items)
    return best


def _within(caps: Caps, lists: Ints) -> Bools:
    offsets = np.arange(len(lists) + 1) * lists.shape[1]
    return caps.allow(offsets, lists.ravel()).reshape(lists.shape)


def _filled_up(scorer: Scorer, queries: Queries, best: Best) -> Best:
    """Fill the short lists with the fallback's items, which get no score."""
    if len(rows := np.flatnonzero(best.items[:, -1] < 0)):
        own, k = best.items[rows], best.items.shape[1]
        asking = queries.take(rows).excluding(np.nonzero(own >= 0)[0], own[own >= 0])
        items = np.hstack([own, _fallback_lists(scorer, asking, k).items])
        scores = np.hstack([best.scores[rows], np.full(own.shape, LAST_PLACE)])
        best.put(rows, Best(items, scores).first(items >= 0, k))
    return best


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
