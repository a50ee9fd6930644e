"""Answer the test requests with a saved model, and keep what the report shows of it."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from recolab.data.ids import id_keys
from recolab.data.parsing.features import flat
from recolab.data.splits import are_targets
from recolab.evaluation.lists import ListEvaluation
from recolab.evaluation.protocol import Protocol
from recolab.evaluation.requests import requests_of
from recolab.files import write_json
from recolab.metrics.registry import DEFAULT_K
from recolab.models.abilities import HasItemVectors
from recolab.pipeline.steps.split import Parts
from recolab.ranking.lists import top_lists
from recolab.ranking.trained import TrainedModel
from recolab.training.answers import answers, discovery_of
from recolab.types import Ints

ANSWERS, DISCOVERY, COST = "answers", "discovery", "cost.json"
# The two sides of an ablation. The one that was not kept has a folder of this name.
SIDES_OF_ABLATION = FEATURED, ABLATION = "with_features", "without_features"
EXAMPLE_USERS = 3
EXAMPLE_LENGTH = 5
TIMED_REQUESTS = 15
MAPPED_ITEMS = 40
MATRIX_ITEMS, MATRIX_USERS = 20, 24


def answer(out: Path, parts: Parts, protocol: Protocol) -> None:
    """Answer with the model loaded from its folder, so that what is scored is what is served."""
    evaluation, trained = parts.evaluation(protocol), TrainedModel.load(out / "model")
    write_answers(
        out, table := answers(trained, evaluation), len(trained.items), trained.model.seed
    )
    if discovery := discovery_of(parts.test, parts.known, protocol):
        write_table(answers(trained, discovery), out / f"{DISCOVERY}.parquet")
    for side in SIDES_OF_ABLATION:
        if (out / side).exists():
            other = TrainedModel.load(out / side / "model")
            write_table(answers(other, evaluation), out / f"{side}.parquet")
    size = sum(file.stat().st_size for file in (out / "model").iterdir())
    cost = {"list_milliseconds": list_milliseconds(trained), "model_megabytes": size / 1e6}
    write_json(out / COST, cost)

    # These are made while the model is loaded, so that the report needs no TensorFlow.
    if isinstance(evaluation, ListEvaluation):
        _write_examples(out, table, evaluation, parts)
    else:
        wanted = evaluation.rows[are_targets(evaluation.rows)]
        users = _example_requests(wanted, parts, protocol.seed)["user"]
        rows = parts.test[parts.test["user"].isin(users)]
        listing = replace(protocol.for_lists(EXAMPLE_LENGTH), allow_seen=True)
        examples = ListEvaluation(requests_of(rows, rows[:0], listing), listing)
        _write_examples(out, answers(trained, examples), examples, parts)
    if (points := item_map(trained)) is not None:
        points.to_parquet(out / "item_map.parquet", index=False)
    if protocol.task == "rating":
        rating_matrix(trained, protocol.seed).to_parquet(out / "matrix.parquet", index=False)


def _example_requests(requests: pd.DataFrame, parts: Parts, seed: int) -> pd.DataFrame:
    """Sample the requests of a few different users, who have a past if any do."""
    if (with_past := requests["user"].isin(parts.train["user"].unique())).any():
        requests = requests[with_past]
    requests = requests.drop_duplicates("user", keep="last")
    return requests.sample(min(EXAMPLE_USERS, len(requests)), random_state=seed)


def _write_examples(
    out: Path, lists: pd.DataFrame, evaluation: ListEvaluation, parts: Parts
) -> None:
    """Write the top of a few lists, and what their requests knew. The index is the request."""
    numbers = _example_requests(evaluation.requests, parts, evaluation.protocol.seed).index
    shown = lists[lists.index.isin(numbers) & (lists["rank"] <= EXAMPLE_LENGTH)]
    targets = evaluation.targets[evaluation.targets["request"].isin(numbers)]
    wanted = set(zip(targets["request"], id_keys(targets["item"]), strict=True))
    hits = [pair in wanted for pair in zip(shown.index, id_keys(shown["item"]), strict=True)]
    shown = shown[["user", "item", "rank", "score", "fallback"]].assign(hit=np.array(hits, bool))
    write_table(shown, out / "examples.parquet")
    history = evaluation.targets[:0].assign(in_cart=False)
    if evaluation.history is not None:
        history = evaluation.history[evaluation.history["request"].isin(numbers)]
    history = history.set_index("request").rename_axis(None)[["user", "item", "in_cart"]]
    write_table(history, out / "examples_history.parquet")


def write_answers(out: Path, table: pd.DataFrame, n_items: int, seed: int, **counts: float) -> None:
    """Write all that `evaluate` needs, whether a model, a function or a table answered."""
    write_table(table, out / f"{ANSWERS}.parquet")
    write_json(out / f"{ANSWERS}.json", {"n_items": n_items, "seed": seed, "counts": counts})


def write_table(table: pd.DataFrame, path: Path, index: bool = True) -> None:
    """Write a table to Parquet, with item ids of one type even if numbers and text mix."""
    table.assign(item=flat(table["item"])).to_parquet(path, index=index)


def item_map(trained: TrainedModel) -> pd.DataFrame | None:
    """Return item, x and y: two principal components of the most popular items' factors."""
    if not isinstance(trained.model, HasItemVectors):
        return None
    vectors, items = trained.model.item_vectors(), _most_popular(trained, MAPPED_ITEMS)
    left, lengths, _ = np.linalg.svd(
        vectors[items] - vectors[items].mean(axis=0), full_matrices=False
    )
    x, y = np.pad(left * lengths, ((0, 0), (0, 1))).T[:2]
    return pd.DataFrame({"item": trained.items.ids[items].infer_objects(), "x": x, "y": y})


def rating_matrix(trained: TrainedModel, seed: int) -> pd.DataFrame:
    """Return observed and predicted ratings of popular items, by a sample of their raters."""
    cells, items = trained.model.data.distinct, _most_popular(trained, MATRIX_ITEMS)
    raters = np.unique(trained.model.data.by_item.take(items).items)
    users = np.random.default_rng(seed).permutation(raters)[:MATRIX_USERS]
    own = cells.take(users)
    observed = own.dense(own.ratings, elsewhere=np.nan)[:, items]
    users, items = users.repeat(len(items)), np.tile(items, len(users))
    return pd.DataFrame(
        {
            "user": trained.users.ids[users].infer_objects(),
            "item": trained.items.ids[items].infer_objects(),
            "observed": observed.ravel(),
            "predicted": trained.scorer.pairs(users, items),
        }
    )


def _most_popular(trained: TrainedModel, count: int) -> Ints:
    return np.argsort(-trained.model.data.by_item.lengths, kind="stable")[:count]


def list_milliseconds(trained: TrainedModel) -> float:
    """Return the median time of a known user's top 10, first (compiling) request included."""
    scorer, times = trained.scorer, []
    for user in np.linspace(0, scorer.data.n_users - 1, TIMED_REQUESTS, dtype=np.int32):
        started = time.perf_counter()
        top_lists(scorer, scorer.queries(np.array([user])), DEFAULT_K)
        times.append(1000 * (time.perf_counter() - started))
    return median(times)
