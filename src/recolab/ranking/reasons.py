"""Why an item is in a list: the history items that did most for it, or else a plain reason.

A linear model's score is a sum over the history, so its contributions are exact. Any other model
is judged in the first of these ways that it allows:

    an ensemble          by the contributions in its best linear member that has any
    item vectors         by the history items whose vectors are most like the listed item's
    it reads histories   by the fall in the score when one of the latest items is left out
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from recolab.errors import InputError
from recolab.models.abilities import HasInfluences, HasItemVectors, contributions, pair_scores
from recolab.models.base import AnyModel
from recolab.models.popular import Popular
from recolab.models.queries import Queries
from recolab.models.scaling import uses_ratings
from recolab.ranking.lists import Lists, is_blank
from recolab.ranking.scorer import LAST_PLACE, Scorer, narrowed
from recolab.types import Floats, Ints

Explain = bool | Literal["all"]
MOST_BECAUSE, MOST_LEFT_OUT = 3, 15
REPEAT, PROFILE, UNSCORED, FILLER = "chosen before", "profile", "new item", "no evidence"


class Reason(NamedTuple):
    """An item has either `because`, with the strongest first, or a `reason`."""

    because: list[int]
    contributions: list[float] | None = None  # their parts of the score, where it is their sum
    reason: str | None = None


def check_explain(explain: object) -> None:
    if explain not in (True, False, "all"):
        raise InputError(f'explain is {explain!r}, and must be True, False or "all".')


def reasons(
    scorer: Scorer, queries: Queries, lists: Lists, explain: Explain, popular: str
) -> Iterator[Reason]:
    """Yield a reason for each listed item, list by list. `popular` is what the fallback is called.

    With "all", `because` has the whole history, also the items that count against the listed one.
    """
    counts_only = isinstance(scorer.model, Popular)
    for (row,), query in queries.batches(1):
        items, scores = (part[row][lists.items[row] >= 0] for part in (lists.items, lists.scores))
        past = query.histories
        are_targets = slice(None)
        if past.events is not None:
            are_targets = scorer.data.event_types.are_targets(past.events)  # type: ignore[assignment]
        chosen = set(past.items[are_targets].tolist())
        is_personal = ~is_blank(scores) & (not (lists.fallback[row] or counts_only))
        found = _from_history(scorer, query, items[is_personal], explain == "all")
        # An ensemble also lists what sells, with no support from the history.
        otherwise = popular if isinstance(scorer.model, HasInfluences) and len(past) else PROFILE
        for item, score, personal in zip(items.tolist(), scores, is_personal, strict=True):
            own = next(found) if personal else Reason([])
            if own.because and (explain == "all" or item not in chosen):
                yield own
            elif item in chosen or score == LAST_PLACE or item >= scorer.data.n_items:
                yield Reason([], reason=REPEAT if item in chosen else UNSCORED)
            elif lists.fallback[row] or counts_only:
                yield Reason([], reason=popular)
            else:
                yield Reason([], reason=otherwise if personal else FILLER)


def neighbours_reasons(queries: Queries, lists: Lists, popular: str) -> Iterator[Reason]:
    """Yield the reasons of `similar_lists`, where a query's history is the item that is shown."""
    shown = queries.histories
    for row, place in zip(*np.nonzero(lists.items >= 0), strict=True):
        if lists.fallback[row] or lists.scores[row, place] == LAST_PLACE:
            yield Reason([], reason=popular)
        else:
            yield Reason([int(shown.items[shown.offsets[row]])])


def _from_history(scorer: Scorer, query: Queries, items: Ints, whole: bool) -> Iterator[Reason]:
    query = narrowed(query, model := scorer.model)
    sources, parts = query.histories.distinct.items, None
    weights: Floats
    if not (len(sources) and len(items)):
        weights = np.zeros((0, len(items)))
    elif (parts := contributions(model, query, items)) is not None:
        weights = parts
    elif isinstance(model, HasInfluences):
        weights = model.influences(query, items)
    elif isinstance(model, HasItemVectors):
        weights = _likeness(model.item_vectors(), sources, items)
        if uses_ratings(model):  # an item that the user rated low is no reason
            ratings = query.histories.distinct.ratings
            weights[ratings < min(ratings.mean(), model.data.scale.mean)] = 0
    elif scorer.serves_history:
        weights = _falls(model, query, items)
    else:
        weights = np.zeros((0, len(items)))
    order = np.argsort(-weights, axis=0, kind="stable")[: None if whole else MOST_BECAUSE]
    ranked = np.take_along_axis(weights, order, axis=0)
    counts = (ranked > (-np.inf if whole and parts is not None else 0)).sum(axis=0).tolist()
    for because, amounts, n in zip(
        sources[order].T.tolist(), ranked.T.tolist(), counts, strict=True
    ):
        yield Reason(because[:n], None if parts is None else amounts[:n])


def _likeness(vectors: Floats, sources: Ints, items: Ints) -> Floats:
    own = vectors[sources]
    lengths = np.sqrt(np.einsum("ij,ij->i", own, own))[:, None]
    return np.asarray(own @ vectors[items].T / np.where(lengths > 0, lengths, np.inf))


def _falls(model: AnyModel, query: Queries, items: Ints) -> Floats:
    """Return how far each item's score falls without each of the latest history items."""
    sources = query.histories.distinct.items
    if len(sources) == 1:
        return np.ones((1, len(items)))
    latest = list(dict.fromkeys(query.histories.items[::-1].tolist()))[:MOST_LEFT_OUT]
    left_out = np.array([-1, *latest])
    copies = query.take(np.zeros(len(left_out), np.int32))
    rows = copies.histories
    copies = replace(copies, histories=rows.where(rows.items != left_out[rows.users]))
    owners = np.arange(len(left_out)).repeat(len(items))
    scores = pair_scores(model, copies, owners, np.tile(items, len(left_out)))
    whole, *without = scores.reshape(len(left_out), -1)
    falls = np.zeros((len(sources), len(items)))
    falls[np.searchsorted(sources, latest)] = whole - np.array(without)
    return falls
