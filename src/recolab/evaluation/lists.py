"""Scoring top-k lists, whatever made them."""

import numpy as np
import pandas as pd

from recolab.data.ids import IdMap
from recolab.data.positives import liked
from recolab.data.splits import also_in
from recolab.evaluation import segments
from recolab.evaluation.item_groups import closed_up, item_groups, with_item_effects
from recolab.evaluation.protocol import EvaluationResult, Protocol
from recolab.metrics import ranking
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import at
from recolab.types import Array, Bools, Ints

SCORED_APART = ("ndcg", "recall")  # for new items and for repeats


class ListEvaluation:
    """A request is one user in one context, and its targets are their held-out items there.

    `lists` has the columns item, rank (from 1) and fallback, and each row has the index of its
    request. A target that a model cannot list is a miss, like any other.
    """

    def __init__(self, rows: pd.DataFrame, protocol: Protocol) -> None:
        self.protocol, asker = protocol, ["user", *protocol.context]
        self.targets = targets = rows.drop_duplicates([*asker, "item"])
        self.requests = targets[asker].drop_duplicates().reset_index(drop=True)
        self.groups = np.array(targets.groupby(asker, sort=False, dropna=False).ngroup(), np.int64)
        self.owners, self.user_ids = pd.factorize(self.requests["user"])
        self.candidates = targets["item"].drop_duplicates() if protocol.new_items else None
        # With cold items, `result` leaves some out at a time, and later ones move up.
        self.length = 2 * protocol.k + 5 if protocol.new_items else protocol.k
        self._target_ids, self._items = IdMap.of(targets["item"])

    def estimates(self, lists: pd.DataFrame) -> dict[str, Estimate]:
        return self._accuracy(self._numbered(lists), np.ones(len(self._items), bool))

    def result(self, lists: pd.DataFrame, known: pd.DataFrame, n_items: int) -> EvaluationResult:
        """Add the diagnostics, given the earlier rows and how many items could have been listed."""
        k, numbered, known = self.protocol.k, self._numbered(lists), liked(known)
        estimates = self._accuracy(numbered, np.ones(len(self._items), bool))
        if self.candidates is not None:
            estimates, n_items = self._over_items(estimates, numbered), len(self.candidates)
        if self.protocol.allow_seen:
            estimates |= self._new_and_repeat(numbered, also_in(self.targets, known))
        lists, counts = lists[lists["rank"] <= k], segments.Counts(known)
        listed, wanted = counts.audiences(lists["item"]), counts.audiences(self.targets["item"])
        fell_back = lists["fallback"].groupby(level=0).all()
        figures = {
            at("coverage", k): lists["item"].nunique() / n_items,
            at("novelty", k): ranking.novelty(np.maximum(listed, 1) / len(counts.users)),
            at("head_share", k): counts.head_share(listed),
            "target_head_share": counts.head_share(wanted),
            "fallback_share": float(fell_back.sum() / len(self.requests)),
        }
        table = segments.table(counts, self.targets, lambda rows: self._accuracy(numbered, rows))
        return EvaluationResult(estimates, figures, {"segments": table})

    def _numbered(self, lists: pd.DataFrame) -> Ints:
        """Return requests x ranks, with -1 for an item that is nobody's target, or for no item."""
        places = lists["rank"].to_numpy(np.int64) - 1
        numbered = np.full((len(self.requests), places.max(initial=0) + 1), -1, np.int32)
        numbered[lists.index, places] = self._target_ids.find(lists["item"])
        return numbered

    def _accuracy(self, lists: Ints, counted: Bools) -> dict[str, Estimate]:
        """Score the lists against the selected targets, averaging over requests that have one."""

        def pairs(requests: Array, items: Ints) -> Ints:
            return requests.astype(np.int64) * (len(self._target_ids) + 1) + items

        k, relevant = self.protocol.k, pairs(self.groups[counted], self._items[counted])
        hits = np.isin(pairs(np.arange(len(lists))[:, None], lists[:, :k]), relevant)
        n_relevant = np.bincount(self.groups[counted], minlength=len(lists))
        scored = n_relevant > 0
        return {
            at(name, k): Estimate.mean_of(values, self.owners[scored])
            for name, values in ranking.accuracy(hits[scored], n_relevant[scored], k).items()
        }

    def _over_items(self, estimates: dict[str, Estimate], lists: Ints) -> dict[str, Estimate]:
        """An item that is left out is neither a target nor a candidate, so the next moves up."""
        groups = item_groups(self.targets["item"])
        by_number = np.full(len(self._target_ids) + 1, -1)  # the last is for item -1
        by_number[self._items] = groups

        def without(group: int) -> dict[str, Estimate]:
            return self._accuracy(closed_up(lists, by_number[lists] == group), groups != group)

        return with_item_effects(estimates, groups, without)

    def _new_and_repeat(self, lists: Ints, repeats: Bools) -> dict[str, Estimate]:
        return {
            f"{kind}_{name}": estimate
            for kind, counted in (("new", ~repeats), ("repeat", repeats))
            if counted.any()
            for name, estimate in self._accuracy(lists, counted).items()
            if name.startswith(SCORED_APART)
        }
