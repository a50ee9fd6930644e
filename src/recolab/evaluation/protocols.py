"""Judging a recommender on held-out rows. Every model of a task meets the same ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recolab.evaluation.metric_names import at
from recolab.metrics import ranking, rating
from recolab.metrics.estimate import Estimate
from recolab.recommender import INTERVAL_LEVEL, Recommender
from recolab.vocabulary import Bools, Ints

SCORED_APART = ("ndcg", "recall")


@dataclass(frozen=True)
class Judgement:
    estimates: dict[str, Estimate]
    figures: dict[str, float]  # those that come without an interval
    predictions: pd.DataFrame  # what they all rest on


class RatingProtocol:
    """Every held-out row is predicted: by the fallback, where the user or the item is new."""

    def __init__(self, recommender: Recommender, rows: pd.DataFrame) -> None:
        self.scorer = recommender.scorer
        self.rows, self.truth = rows, rows["rating"].to_numpy()
        self.users, self.items = recommender.numbered(rows)
        self.groups = pd.factorize(rows["user"])[0]
        self.fallback = (self.users < 0) | (self.items < 0)

    def estimates(self) -> dict[str, Estimate]:
        self.scores = self.scorer.pairs(self.users, self.items)
        return rating.errors(self.truth, self.scores, self.groups)

    def judge(self) -> Judgement:
        estimates, figures = self.estimates(), {"fallback_share": float(self.fallback.mean())}
        table = self.rows[["user", "item"]].assign(prediction=self.scores, fallback=self.fallback)
        if self.scorer.model.forecasts:
            forecast = self.scorer.forecast(self.users, self.items)
            low, high = forecast.interval(INTERVAL_LEVEL)
            log_likelihood = forecast.log_likelihood(self.truth)
            figures |= rating.calibration(self.truth, low, high, log_likelihood)
            table = table.assign(low=low, high=high, log_likelihood=log_likelihood)
        return Judgement(estimates, figures, table)


class RankingProtocol:
    """Each user's list is drawn from the whole training catalogue, less any barred as seen.

    A held-out item that is not in that catalogue is a miss for every model.
    """

    def __init__(self, recommender: Recommender, rows: pd.DataFrame, k: int) -> None:
        self.recommender = recommender
        self.k = k
        data = recommender.model.data
        targets = rows.drop_duplicates(["user", "item"])
        groups, users = pd.factorize(targets["user"])
        self.users = pd.Series(users)
        self.queries = recommender.scorer.queries(recommender.users.find(self.users))
        self.groups, self.items = groups, recommender.items.find(targets["item"])
        self.audience = data.by_item.lengths / data.n_users

    def estimates(self) -> dict[str, Estimate]:
        self.lists = self.recommender.scorer.lists(self.queries, self.k)
        return self._accuracy(np.ones(len(self.items), bool))

    def _cells(self, users: Ints, items: Ints) -> Ints:
        """A number for each pair. Item -1 has a place of its own in each user's row."""
        return users.astype(np.int64) * (len(self.audience) + 1) + items

    def _accuracy(self, counted: Bools) -> dict[str, Estimate]:
        """Of the lists, on these of the targets, over the users who have one."""
        items = self.lists.items
        relevant = self._cells(self.groups[counted], self.items[counted])
        hits = np.isin(self._cells(np.arange(len(items))[:, None], items), relevant) & (items >= 0)
        n_relevant = np.bincount(self.groups[counted], minlength=len(items))
        by_user = ranking.accuracy(hits[n_relevant > 0], n_relevant[n_relevant > 0], self.k)
        return {at(name, self.k): Estimate.mean_of(values) for name, values in by_user.items()}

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
        estimates = self.estimates()
        if self.recommender.allow_seen:
            estimates |= self._new_and_repeat()
        figures = {
            at("coverage", self.k): ranking.coverage(self.lists.items, len(self.audience)),
            at("novelty", self.k): ranking.novelty(self.lists.items, self.audience),
            "fallback_share": float(self.lists.fallback.mean()),
        }
        return Judgement(estimates, figures, self.recommender.table(self.users, self.lists))


def protocol(
    recommender: Recommender, rows: pd.DataFrame, k: int
) -> RatingProtocol | RankingProtocol:
    if recommender.task == "rating":
        return RatingProtocol(recommender, rows)
    return RankingProtocol(recommender, rows, k)
