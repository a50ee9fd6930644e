"""Answer an evaluation's requests with a trained model, through the code that serves it."""

from collections.abc import Callable

import pandas as pd

from recolab.data.request_features import read_context
from recolab.evaluation.lists import ListEvaluation
from recolab.evaluation.pairs import PairEvaluation
from recolab.evaluation.protocol import EvaluationResult, Protocol
from recolab.metrics.estimate import Estimate
from recolab.models.abilities import Forecasts
from recolab.models.queries import Queries
from recolab.ranking.lists import top_lists
from recolab.ranking.request import Request
from recolab.ranking.trained import INTERVAL_LEVEL, TrainedModel

Evaluation = ListEvaluation | PairEvaluation


def evaluation_of(rows: pd.DataFrame, protocol: Protocol) -> Evaluation:
    return (ListEvaluation if protocol.task == "ranking" else PairEvaluation)(rows, protocol)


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
        queries, length = list_queries(trained, evaluation), evaluation.length
        return lambda: trained.table(requests, top_lists(trained.scorer, queries, length))
    encoder = trained.catalogue.features.encoders["context"]
    users, items = trained.numbered(requests)
    context, days = read_context(requests, len(requests), encoder)[0], trained.days(requests)
    return lambda: requests.drop(columns="time", errors="ignore").assign(
        prediction=trained.scorer.pairs(users, items, context, days),
        fallback=~trained.scorer.answers(users, items),
    )


def list_queries(trained: TrainedModel, evaluation: ListEvaluation) -> Queries:
    requests = evaluation.requests
    request = Request(requests["user"], context=requests, candidates=evaluation.candidates)
    return request.queries(trained)[0]
