"""Judging a recommender on held-out rows. Every model of a task meets the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recolab.evaluation import segments
from recolab.evaluation.item_groups import closed_up, item_groups, with_item_effects
from recolab.metrics import click, ranking, rating
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import DEFAULT_K, at
from recolab.recommender import INTERVAL_LEVEL, Recommender
from recolab.types import Array, Bools, Ints

SCORED_APART = ("ndcg", "recall")


@dataclass(frozen=True)
class Rules:
    """What a task's models all meet, besides the rows."""

    k: int = DEFAULT_K
    context: Sequence[str] = ()  # the columns that tell one request of a user's from another
    new_items: bool = False  # the held-out items are ranked among themselves
    seed: int = 0  # draws the users that validation scores, where there are too many


@dataclass(frozen=True)
class Judgement:
    estimates: dict[str, Estimate]
    user_ids: pd.Index  # by the numbers that the estimates have
    figures: dict[str, float]  # those that come without an interval
    predictions: pd.DataFrame  # what they all rest on
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # closer looks, by name


class PairProtocol:
    """Every held-out row is predicted: by the fallback, where the model knows nothing of its user
    or its item.
    """

    def __init__(self, recommender: Recommender, rows: pd.DataFrame, rules: Rules) -> None:
        self.recommender, self.new_items = recommender, rules.new_items
        self.scorer, self.rates = recommender.scorer, recommender.task == "rating"
        self.pairs = rows[["user", "item", *rules.context]]
        self.truth = rows["rating" if self.rates else "label"].to_numpy(np.float64)
        self.users, self.items = recommender.numbered(rows)
        self.context = recommender.context(rows, len(rows), aloud=False)
        self.days = recommender.days(rows)
        self.groups, self.user_ids = pd.factorize(rows["user"])
        self.fallback = ~self.scorer.answers(self.users, self.items)

    def estimates(self) -> dict[str, Estimate]:
        self.scores = self.scorer.pairs(self.users, self.items, self.context, self.days)
        return self._accuracy(slice(None))

    def _accuracy(self, counted: Bools | slice) -> dict[str, Estimate]:
        measure = rating.errors if self.rates else click.quality
        return measure(self.truth[counted], self.scores[counted], self.groups[counted])

    def judge(self) -> Judgement:
        estimates, figures = self.estimates(), {"fallback_share": float(self.fallback.mean())}
        if self.new_items:
            groups = item_groups(self.pairs["item"])
            estimates = with_item_effects(estimates, groups, lambda g: self._accuracy(groups != g))
        table = self.pairs.assign(prediction=self.scores, fallback=self.fallback)
        pairs = (
            self.scorer.as_trained("user", self.users),
            self.scorer.as_trained("item", self.items),
        )
        tables = {"segments": segments.table(self.scorer.data, *pairs, self._accuracy)}
        if not self.rates:
            tables["calibration"] = click.calibration(self.truth, self.scores)
        elif self.scorer.model.forecasts:
            forecast = self.scorer.forecast(self.users, self.items)
            low, high = forecast.interval(INTERVAL_LEVEL)
            log_likelihood = forecast.log_likelihood(self.truth)
            figures |= rating.calibration(self.truth, low, high, log_likelihood)
            table = table.assign(low=low, high=high, log_likelihood=log_likelihood)
        return Judgement(estimates, self.user_ids, figures, table, tables)


class RankingProtocol:
    """A list for each user in each context, from the whole catalogue less any barred as seen.

    A held-out item that is not in that catalogue is a miss for every model.
    """

    def __init__(self, recommender: Recommender, rows: pd.DataFrame, rules: Rules) -> None:
        self.k, self.allowed = rules.k, None
        if rules.new_items:
            recommender = recommender.knowing("item", rows["item"])
            self.allowed = recommender.among(rows["item"])
        self.recommender, asker = recommender, ["user", *rules.context]
        targets = rows.drop_duplicates([*asker, "item"])
        self.requests = targets[asker].drop_duplicates().reset_index(drop=True)
        self.groups = targets.groupby(asker, sort=False, dropna=False).ngroup().to_numpy(np.int64)
        self.item_ids, self.items = targets["item"], recommender.items.find(targets["item"])
        self.owners, self.user_ids = pd.factorize(self.requests["user"])
        context = recommender.context(self.requests, len(self.requests), aloud=False)
        users = recommender.users.find(self.requests["user"])
        self.queries = recommender.scorer.queries(users, context)

    def estimates(self) -> dict[str, Estimate]:
        self.lists = self.recommender.scorer.lists(self.queries, self.k, self.allowed)
        return self._accuracy(np.ones(len(self.items), bool))

    def _cells(self, requests: Array, items: Ints) -> Ints:
        """A number for each pair. Item -1 has a place of its own in each request's row."""
        return requests.astype(np.int64) * (len(self.recommender.items) + 1) + items

    def _accuracy(self, counted: Bools, lists: Ints | None = None) -> dict[str, Estimate]:
        """Score the lists against the selected targets, over the requests that have one."""
        items = self.lists.items if lists is None else lists
        relevant = self._cells(self.groups[counted], self.items[counted])
        hits = np.isin(self._cells(np.arange(len(items))[:, None], items), relevant) & (items >= 0)
        n_relevant = np.bincount(self.groups[counted], minlength=len(items))
        judged = n_relevant > 0
        return {
            at(name, self.k): Estimate.mean_of(values, self.owners[judged])
            for name, values in ranking.accuracy(hits[judged], n_relevant[judged], self.k).items()
        }

    def _over_items(self, estimates: dict[str, Estimate]) -> dict[str, Estimate]:
        """An item that is left out is neither a target nor a candidate, so the next moves up."""
        groups = item_groups(self.item_ids)
        by_number = np.full(len(self.recommender.items) + 1, -1)  # the last is for item -1
        by_number[self.items] = groups
        longer = self.recommender.scorer.lists(self.queries, 2 * self.k + 5, self.allowed).items

        def without(group: int) -> dict[str, Estimate]:
            lists = closed_up(longer, by_number[longer] == group)
            return self._accuracy(groups != group, lists[:, : self.k])

        return with_item_effects(estimates, groups, without)

    def _new_and_repeat(self) -> dict[str, Estimate]:
        past = self.queries.histories
        repeats = np.isin(self._cells(self.groups, self.items), self._cells(past.users, past.items))
        return {
            f"{kind}_{name}": estimate
            for kind, counted in (("new", ~repeats), ("repeat", repeats))
            if counted.any()
            for name, estimate in self._accuracy(counted).items()
            if name.startswith(SCORED_APART)
        }

    def judge(self) -> Judgement:
        recommender, estimates = self.recommender, self.estimates()
        if self.allowed is not None:
            estimates = self._over_items(estimates)
        if recommender.allow_seen:
            estimates |= self._new_and_repeat()
        data, listed = recommender.scorer.positives, self.lists.items
        n_items, n_users = len(recommender.items), np.count_nonzero(data.lengths)
        audiences = np.pad(data.by_item.lengths, (0, n_items - data.n_items))
        n_candidates = n_items if self.allowed is None else int(self.allowed.sum())
        head = segments.head(audiences)
        figures = {
            at("coverage", self.k): ranking.coverage(listed, n_candidates),
            at("novelty", self.k): ranking.novelty(listed, np.maximum(audiences, 1) / n_users),
            at("head_share", self.k): ranking.head_share(listed[listed >= 0], head),
            "target_head_share": ranking.head_share(self.items, head),
            "fallback_share": float(self.lists.fallback.mean()),
        }
        table = recommender.table(self.requests, self.lists)
        pairs = self.queries.users[self.groups], recommender.scorer.as_trained("item", self.items)
        tables = {"segments": segments.table(data, *pairs, self._accuracy)}
        return Judgement(estimates, self.user_ids, figures, table, tables)


def protocol(
    recommender: Recommender, rows: pd.DataFrame, rules: Rules | None = None
) -> PairProtocol | RankingProtocol:
    kind = RankingProtocol if recommender.task == "ranking" else PairProtocol
    return kind(recommender, rows, rules or Rules())
