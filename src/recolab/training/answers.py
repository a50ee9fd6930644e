"""Answer an evaluation's requests with a trained model, through the code that serves it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from recolab.data.request_features import read_context
from recolab.data.splits import also_in
from recolab.evaluation.lists import ListEvaluation
from recolab.evaluation.pairs import PairEvaluation
from recolab.evaluation.protocol import EvaluationResult, Protocol
from recolab.evaluation.requests import requests_of, sampled
from recolab.metrics.estimate import Estimate
from recolab.models.abilities import Forecasts
from recolab.models.queries import Queries
from recolab.ranking.lists import similar_lists, top_lists
from recolab.ranking.request import Events, Request
from recolab.ranking.trained import INTERVAL_LEVEL, TrainedModel

Evaluation = ListEvaluation | PairEvaluation


def evaluation_of(
    held: pd.DataFrame, known: pd.DataFrame, protocol: Protocol, most: int | None = None
) -> Evaluation:
    """Return the evaluation of the `held` rows, for at most `most` requests or users.

    A pair's second rating is not scored, since its first would give it away.
    """
    if protocol.task == "ranking":
        return ListEvaluation(requests_of(held, known, protocol, most), protocol)
    rows = held[~also_in(held, known)] if protocol.task == "rating" else held
    kept = sampled(pd.factorize(rows["user"])[0], most, protocol.seed)
    return PairEvaluation(rows[kept], protocol)


def discovery_of(
    held: pd.DataFrame, known: pd.DataFrame, protocol: Protocol, most: int | None = None
) -> ListEvaluation | None:
    """Where repeats are scored, return the evaluation of lists that have new items alone."""
    if protocol.discovery is None:
        return None
    requests = requests_of(held, known, protocol.discovery, most)
    return ListEvaluation(requests, protocol.discovery) if len(requests.table) else None


def estimates(trained: TrainedModel, evaluation: Evaluation) -> dict[str, Estimate]:
    return evaluation.estimates(answering(trained, evaluation)())


def result_of(
    trained: TrainedModel, evaluation: Evaluation, known: pd.DataFrame
) -> EvaluationResult:
    return evaluation.result(answers(trained, evaluation), known, len(trained.items))


def answers(trained: TrainedModel, evaluation: Evaluation) -> pd.DataFrame:
    """Return the final answers, with predictive intervals if the model has them."""
    table = answering(trained, evaluation)()
    has_intervals = isinstance(trained.model, Forecasts) and trained.task == "rating"
    if has_intervals and isinstance(evaluation, PairEvaluation):
        forecast = trained.scorer.forecast(*trained.numbered(table))
        table["low"], table["high"] = forecast.interval(INTERVAL_LEVEL)
        table["log_likelihood"] = forecast.log_likelihood(evaluation.truth)
    return table


def answering(trained: TrainedModel, evaluation: Evaluation) -> Callable[[], pd.DataFrame]:
    """Encode the requests once, and return a function that answers them after any epoch."""
    requests = evaluation.requests
    if isinstance(evaluation, ListEvaluation):
        if evaluation.candidates is not None:
            trained = trained.knowing("item", evaluation.candidates)
        if trained.allow_seen and not evaluation.protocol.allow_seen:
            trained = replace(trained, rule=replace(trained.rule, allow_seen=False))
        scorer, queries = trained.scorer, list_queries(trained, evaluation)
        lists = similar_lists if evaluation.protocol.scenario == "related" else top_lists
        return lambda: trained.table(requests, lists(scorer, queries, evaluation.length))
    encoder = trained.catalogue.features.encoders["context"]
    users, items = trained.numbered(requests)
    context, days = read_context(requests, len(requests), encoder)[0], trained.days(requests)
    return lambda: requests.drop(columns="time", errors="ignore").assign(
        prediction=trained.scorer.pairs(users, items, context, days),
        fallback=~trained.scorer.answers(users, items),
    )


def list_queries(trained: TrainedModel, evaluation: ListEvaluation) -> Queries:
    requests, events = evaluation.requests, None
    if evaluation.protocol.scenario == "related":
        return Request(requests["user"]).item_queries(trained)[0]
    if (rows := evaluation.history) is not None:
        # A cart is a basket of its own, also where it is part of a longer session.
        numbers = pd.factorize(rows["basket"])[0] if "basket" in rows else np.full(len(rows), -1)
        events = Events.of(rows["request"].to_numpy(np.int64), rows)
        events = replace(events, baskets=np.where(rows["in_cart"], len(rows), numbers))
    context = requests[list(evaluation.protocol.context)]
    request = Request(requests["user"], events, context=context, candidates=evaluation.candidates)
    return request.queries(trained)[0]
