"""Score top-k lists, whether a model, a function or a table made them."""

from functools import partial

import numpy as np
import pandas as pd

from recolab.data.dataset import spend
from recolab.data.ids import IdMap
from recolab.data.positives import liked
from recolab.evaluation import segments
from recolab.evaluation.per_user import own_estimates
from recolab.evaluation.protocol import EvaluationResult, Protocol
from recolab.evaluation.requests import Requests
from recolab.evaluation.segments import closed_up, item_groups, with_item_effects
from recolab.metrics import ranking
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import at
from recolab.types import Array, Bools, Ints

SCORED_SEPARATELY = ("ndcg_at", "recall_at")  # for new items and for repeats


class ListEvaluation:
    """Scores one list for each of a scenario's requests.

    `lists` has the columns item, rank (from 1) and fallback, and each row has the index of its
    request. A target that a model cannot list is a miss, like any other.
    """

    def __init__(self, requests: Requests, protocol: Protocol) -> None:
        self.protocol, self.requests, self.history = protocol, requests.table, requests.history
        self.rows = rows = requests.targets
        # A request has each item as a target once, however many of its rows have it.
        self._of_rows = rows.groupby(["request", "item"], sort=False).ngroup().to_numpy()
        self.targets = targets = rows[~pd.Series(self._of_rows).duplicated().to_numpy()]
        self.groups = targets["request"].to_numpy(np.int64)
        self._spend = np.bincount(self._of_rows, spend(rows)) if "value" in rows else None
        self.owners, self.user_ids = pd.factorize(self.requests["user"])
        self.candidates = targets["item"].drop_duplicates() if protocol.new_items else None
        # Lists of cold items are longer, since the jackknife removes items and later ones move up.
        self.length = 2 * protocol.k + 5 if protocol.new_items else protocol.k
        self._target_ids, self._items = IdMap.of(targets["item"])

    def estimates(self, lists: pd.DataFrame) -> dict[str, Estimate]:
        return self._accuracy(lists, *self._grids(lists), np.ones(len(self._items), bool))

    def discovery_estimates(self, lists: pd.DataFrame) -> dict[str, Estimate]:
        """Score the lists that have new items alone, where the main lists may have repeats."""
        return _separately("discovery", self.estimates(lists))

    def result(self, lists: pd.DataFrame, known: pd.DataFrame, n_items: int) -> EvaluationResult:
        """Add the diagnostics, given the earlier rows and how many items could have been listed."""
        k, grids = self.protocol.k, self._grids(lists)
        known = liked(known.filter(["user", "item", "label"]))
        accuracy = partial(self._accuracy, lists, *grids)
        estimates = accuracy(np.ones(len(self._items), bool))
        if self.candidates is not None:
            estimates, n_items = self._over_items(estimates, lists, grids), len(self.candidates)
        if self.protocol.discovery:
            repeats = self.targets["repeat"].to_numpy(bool)
            for kind, counted in (("new", ~repeats), ("repeat", repeats)):
                estimates |= _separately(kind, accuracy(counted)) if counted.any() else {}
        lists, counts = lists[lists["rank"] <= k], segments.Counts(known)
        listed, wanted = counts.popularity(lists["item"]), counts.popularity(self.targets["item"])
        fell_back = lists["fallback"].groupby(level=0).all()
        figures = {
            at("coverage", k): lists["item"].nunique() / n_items,
            at("novelty", k): ranking.novelty(np.maximum(listed, 1) / len(counts.users)),
            at("head_share", k): counts.head_share(listed),
            "target_head_share": counts.head_share(wanted),
            "fallback_share": float(fell_back.sum() / len(self.requests)),
        }
        table = segments.table(counts, self.targets, accuracy, self.protocol.scenario == "related")
        return EvaluationResult(estimates, figures, {"segments": table})

    def _grids(self, lists: pd.DataFrame) -> tuple[Ints, Ints]:
        """Return two arrays of requests x ranks: the rows of `lists`, and their items' numbers.

        Both have -1 where a list ends. An item that is nobody's target is -1 too.
        """
        ranks = lists["rank"].to_numpy(np.int64) - 1
        places = np.full((len(self.requests), ranks.max(initial=0) + 1), -1)
        places[lists.index, ranks] = np.arange(len(lists))
        return places, np.append(self._target_ids.find(lists["item"]), -1)[places]

    def _accuracy(
        self, lists: pd.DataFrame, places: Ints, items: Ints, counted: Bools
    ) -> dict[str, Estimate]:
        """Score the lists against the selected targets, averaging over requests that have one."""

        def pairs(requests: Array, items: Ints) -> Ints:
            return requests.astype(np.int64) * (len(self._target_ids) + 1) + items

        k, n_relevant = self.protocol.k, np.bincount(self.groups[counted], minlength=len(places))
        scored = np.flatnonzero(n_relevant)
        places, listed = places[scored, :k], items[scored, :k]
        relevant = pairs(self.groups[counted], self._items[counted])
        shown = pd.Index(pairs(scored[:, None], listed).ravel())
        found = pd.Index(relevant).get_indexer(shown).reshape(listed.shape)  # -1 is a miss
        estimates = {
            at(name, k): Estimate.mean_of(values, self.owners[scored])
            for name, values in ranking.accuracy(found >= 0, n_relevant[scored], k).items()
        }
        if self._spend is not None:
            covered = np.append(self._spend[counted], 0)[found].sum(axis=1)
            estimates[at(ranking.REVENUE, k)] = Estimate.total_of(covered, self.owners[scored])
        if (metric := self.protocol.metric).function:
            top = lists.iloc[places[places >= 0]].assign(rank=np.nonzero(places >= 0)[1] + 1)
            own = ["repeat"] if "request" in top else ["repeat", "request"]
            test = self.rows[counted[self._of_rows]].drop(columns=own)
            estimates |= own_estimates(metric, top, test, self.user_ids, self.owners[scored])
        return estimates

    def _over_items(
        self, estimates: dict[str, Estimate], lists: pd.DataFrame, grids: tuple[Ints, Ints]
    ) -> dict[str, Estimate]:
        """Add the jackknife over items. A left-out item is neither a target nor a candidate."""
        groups = item_groups(self.targets["item"])
        by_number = np.full(len(self._target_ids) + 1, -1)  # the last is for item -1
        by_number[self._items] = groups
        listed = by_number[grids[1]]

        def without(group: int) -> dict[str, Estimate]:
            places, items = (closed_up(grid, listed == group) for grid in grids)
            return self._accuracy(lists, places, items, groups != group)

        return with_item_effects(estimates, groups, without)


def _separately(kind: str, estimates: dict[str, Estimate]) -> dict[str, Estimate]:
    return {f"{kind}_{n}": e for n, e in estimates.items() if n.startswith(SCORED_SEPARATELY)}
