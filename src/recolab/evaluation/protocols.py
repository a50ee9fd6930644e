"""Judging a recommender on held-out rows. Every model of a task meets the same ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recolab.evaluation.metric_names import at
from recolab.metrics import ranking, rating
from recolab.metrics.estimate import Estimate
from recolab.recommender import INTERVAL_LEVEL, Recommender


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
    """Each user's list is drawn from the whole training catalogue, less their seen items.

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
        self.n_relevant = np.bincount(groups)
        items = recommender.items.find(targets["item"])
        self.relevant_cells = (groups.astype(np.int64) * data.n_items + items)[items >= 0]
        self.audience = data.by_item.lengths / data.n_users

    def estimates(self) -> dict[str, Estimate]:
        self.lists = self.recommender.scorer.lists(self.queries, self.k)
        items = self.lists.items
        cells = np.arange(len(items))[:, None] * len(self.audience) + items
        hits = np.isin(cells, self.relevant_cells) & (items >= 0)
        by_user = ranking.accuracy(hits, self.n_relevant, self.k)
        return {at(name, self.k): Estimate.mean_of(values) for name, values in by_user.items()}

    def judge(self) -> Judgement:
        estimates = self.estimates()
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
