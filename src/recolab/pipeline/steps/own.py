"""Get the answers of a user's function or table to the requests, in place of `train`."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.custom.answers import Answers, checked_lists, listed, predicted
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
from recolab.pipeline.steps.train import TRAINING, protocol_of
from recolab.ranking.trained import TrainedModel
from recolab.training.answers import Evaluation, evaluation_of
from recolab.training.trainer import Selection, Training, stopwatch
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
    parts, dataset = Parts.load(split), Dataset.load(validated / "dataset")
    protocol, name = protocol_of(validated, split, task, metric, k), registry.BASELINES[task]
    training = Training(name, registry.configure(name, task, {}), dataset, protocol, seed)
    items, seconds = _every_item(dataset, given_test(validated, dataset, task, None)), 0.0

    tables = tables_of(dataset)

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
                raise InputError(f"{given.path} has changed, or a Dask worker has another copy.")
            subject, table = given.name, read_lists(Path(given.path))
            lists = checked_lists(table, subject, items, MOST_UNKNOWN_IN_A_TABLE)
        else:
            offered = tables | {"candidates": evaluation.candidates}
            function, length = lists_call(given, evaluation.length, **offered)
            result = call(function, rows, pd.Index(evaluation.user_ids, name="user"), *length)
            lists = checked_lists(result, subject := str(given), items, 0)
        return listed(lists, subject, evaluation, fallback), fallback

    validation = {}
    if isinstance(given, Function):
        held = training.held(parts.train, parts.validation)
        estimates = held.evaluation.estimates(ask(held.train, held.evaluation)[0].table)
        validation = {name: estimate.value for name, estimate in estimates.items()}
    test = evaluation_of(parts.targets(task, protocol.allow_seen), protocol)
    answers, fallback = ask(parts.known, test)
    write_answers(out, answers.table, len(fallback.items), seed, **answers.counts)
    selection = Selection(validation=validation)
    write_json(out / TRAINING, asdict(selection) | {"fit_seconds": round(seconds, 2)})


def _every_item(dataset: Dataset, test: Dataset | None) -> IdMap:
    items = IdMap.of(dataset.interactions["item"])[0]
    for table in (dataset.items, test.interactions if test else None):
        items = items if table is None else items.extended(table["item"])
    return items
