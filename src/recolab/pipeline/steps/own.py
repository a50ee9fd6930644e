"""Get the answers of a user's function or table to the requests, in place of `train`."""

from pathlib import Path

import numpy as np
import pandas as pd

from recolab.custom.answers import Answers, by_request, checked_lists, listed, predicted, turns
from recolab.custom.entries import lists_call
from recolab.custom.functions import Function
from recolab.custom.tables import tables_of
from recolab.data.dataset import Dataset
from recolab.data.ids import IdMap
from recolab.errors import InputError
from recolab.evaluation.lists import ListEvaluation
from recolab.files import write_json
from recolab.ingest.lists import read_lists
from recolab.metrics.registry import Metric
from recolab.models import registry
from recolab.pipeline.steps.answer import write_answers
from recolab.pipeline.steps.download import Source, own_source
from recolab.pipeline.steps.split import Parts, given_test
from recolab.pipeline.steps.train import TRAINING, at_cutoff, protocol_of
from recolab.ranking.trained import TrainedModel
from recolab.training import hold_outs
from recolab.training.answers import Evaluation
from recolab.training.progress import stopwatch
from recolab.training.trainer import Selection, Training, values_of
from recolab.types import Task

# A vendor lists items that nobody has bought yet. More than this suggests another kind of id.
MOST_UNKNOWN_IN_A_TABLE = 0.5


def own(
    out: Path,
    validated: Path,
    split: Path,
    task: Task,
    given: Function | Source,
    metric: Metric,
    k: int,
    seed: int,
) -> None:
    protocol, name = protocol_of(validated, split, task, metric, k), registry.BASELINES[task]
    parts, dataset = Parts.load(split), Dataset.load(validated / "dataset")
    items = _every_item(dataset, given_test(validated, dataset, task, None))
    dataset = at_cutoff(dataset, protocol)
    name = "trending" if protocol.fallback_half_life and task == "ranking" else name
    decay = {"half_life": protocol.fallback_half_life} if name == "trending" else {}
    training = Training(name, registry.configure(name, task, decay), dataset, protocol, seed)
    tables, of_items = tables_of(dataset), protocol.scenario == "related"
    seconds = 0.0

    def call(function: Function, rows: pd.DataFrame, *request: object) -> object:
        nonlocal seconds
        # In the click task, the function also gets the labels and the sampled negatives.
        train = rows if task == "click" else rows.filter(dataset.interactions.columns.tolist())
        with stopwatch() as elapsed:
            result = function(train.reset_index(drop=True), *request)
            seconds += elapsed()
        return result

    def ask(rows: pd.DataFrame, evaluation: Evaluation) -> tuple[Answers, TrainedModel]:
        fallback = training.fit(rows, None)
        if not isinstance(evaluation, ListEvaluation):
            assert isinstance(given, Function)
            # Sampled negatives follow their positive, so the order would give the labels away.
            order = np.random.default_rng(seed).permutation(len(evaluation.requests))
            pairs = evaluation.requests.iloc[order].reset_index(drop=True)
            result = call(given.offering(**tables), rows, pairs)
            return predicted(result, str(given), order, evaluation, fallback), fallback
        if isinstance(given, Source):
            if own_source(given.path).digest != given.digest:
                raise InputError(f"{given.path} has changed since the run began.")
            table = read_lists(Path(given.path), of_items)
            lists = checked_lists(table, given.name, items, MOST_UNKNOWN_IN_A_TABLE)
            own = by_request(lists, given.name, evaluation.requests, evaluation, fallback)
            return listed(own, evaluation, fallback), fallback
        found = []
        for requests, history in turns(evaluation, "history" in given.parameters):
            columns = [*dataset.interactions, *(["in_cart"] if protocol.scenario == "cart" else [])]
            known = tables["history"] if history is None else history[columns]
            offered = tables | {"candidates": evaluation.candidates, "history": known}
            function, length = lists_call(given, evaluation.length, **offered)
            asking = pd.Index(requests["user"].unique(), name="item" if of_items else "user")
            lists = checked_lists(call(function, rows, asking, *length), str(given), items, 0)
            found.append(by_request(lists, str(given), requests, evaluation, fallback))
        return listed(pd.concat(found), evaluation, fallback), fallback

    selection = Selection()
    if isinstance(given, Function):
        scores = [
            held.evaluation.estimates(ask(held.train, held.evaluation)[0].table)
            for held in hold_outs.windows(parts.train, parts.validation, protocol)
        ]
        selection = Selection.of_windows(list(map(values_of, scores)), protocol.metric)
    test = parts.evaluation(protocol)
    answers, fallback = ask(parts.known, test)
    write_answers(out, answers.table, len(fallback.items), seed, **answers.counts)
    write_json(out / TRAINING, selection.summary | {"fit_seconds": round(seconds, 2)})


def _every_item(dataset: Dataset, test: Dataset | None) -> IdMap:
    items = IdMap.of(dataset.interactions["item"])[0]
    for table in (dataset.items, test.interactions if test else None):
        items = items if table is None else items.extended(table["item"])
    return items
