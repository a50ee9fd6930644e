"""Score one saved model on the test rows, once."""

from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data.parsing.features import flat
from recolab.evaluation.per_user import per_user_table, pooled
from recolab.evaluation.significance import columns, lead
from recolab.files import read_json, write_json, write_text
from recolab.metrics.estimate import intervals
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import ABLATION, protocol_of
from recolab.ranking.lists import top_lists
from recolab.ranking.request import Request
from recolab.ranking.trained import TrainedModel
from recolab.training.answers import answers, evaluation_of, result_of
from recolab.training.cost import list_milliseconds
from recolab.training.diagnostics import item_map, rating_matrix

PER_USER, FIGURES, COST = "users.parquet", "figures.json", "cost.json"
EXAMPLE_USERS = 3
EXAMPLE_LENGTH = 5


def evaluate(out: Path, split: Path, trained: Path, metric: str, k: int, seed: int) -> None:
    parts, recommender = Parts.load(split), TrainedModel.load(trained / "model")
    rows = parts.targets(recommender.task, recommender.allow_seen)
    protocol = protocol_of(split, recommender.task, metric, k)
    evaluation = evaluation_of(rows, protocol)
    predictions = answers(recommender, evaluation)
    result = evaluation.result(predictions, parts.known, len(recommender.items))
    if "rank" in predictions:
        predictions = predictions[predictions["rank"] <= k]
    estimates, figures = dict(result.estimates), dict(result.figures)
    if (trained / ABLATION).exists():
        ablation = TrainedModel.load(trained / ABLATION / "model")
        estimates[f"{ABLATION}_{metric}"] = result_of(ablation, evaluation, parts.known).estimates[
            metric
        ]
    for name, value in read_json(trained / "training.json")["validation"].items():
        figures[f"validation_{name}"] = value
    table = per_user_table(estimates, evaluation.user_ids, recommender.model.seed)
    write_metrics(out, table, figures, metric, seed)
    size = sum(file.stat().st_size for file in (trained / "model").iterdir())
    cost = {"list_milliseconds": list_milliseconds(recommender), "model_megabytes": size / 1e6}
    write_json(out / COST, cost)
    _write(predictions, out / "predictions.parquet")
    for name, table in result.tables.items():
        write_text(out / f"{name}.csv", table.to_csv(index=False, lineterminator="\n"))

    # Made while the model is loaded, so that the report needs no TensorFlow. Drawn by lot.
    if (with_past := rows["user"].isin(parts.train["user"])).any():
        rows = rows[with_past]
    asking = rows.drop_duplicates("user")[["user", *protocol.context]]
    asking = asking.sample(min(EXAMPLE_USERS, len(asking)), random_state=seed)
    candidates = parts.test["item"] if protocol.new_items else None
    queries, _ = Request(asking["user"], context=asking, candidates=candidates).queries(recommender)
    lists = recommender.table(
        asking[["user"]], top_lists(recommender.scorer, queries, EXAMPLE_LENGTH)
    )
    _write(lists, out / "examples.parquet")
    if (points := item_map(recommender)) is not None:
        points.to_parquet(out / "item_map.parquet", index=False)
    if recommender.task == "rating":
        rating_matrix(recommender, seed).to_parquet(out / "matrix.parquet", index=False)


def write_metrics(
    out: Path, table: pd.DataFrame, figures: dict[str, float], metric: str, seed: int
) -> None:
    """metrics.json, and beside it what it is made from, so that rounds can be added up."""
    table.to_parquet(out / PER_USER, index=False)
    write_json(out / FIGURES, figures)
    estimates = pooled(table)
    ablation = estimates.pop(f"{ABLATION}_{metric}", None)
    metrics = {name: estimate.value for name, estimate in estimates.items()} | figures
    for name, ends in zip(estimates, intervals(list(estimates.values()), seed), strict=True):
        metrics[f"{name}_low"], metrics[f"{name}_high"] = ends
    if len(by_seed := estimates[metric].by_seed) > 1:
        metrics[f"{metric}_seed_sd"] = float(np.std(by_seed, ddof=1))
    if ablation:
        metrics[f"{ABLATION}_{metric}"] = ablation.value
        metrics |= columns("feature_gain", lead(estimates[metric], ablation, metric))
    write_json(out / "metrics.json", metrics)


def _write(lists: pd.DataFrame, path: Path) -> None:
    """A table may have added items with text ids to a log's numbers, and Parquet takes one type."""
    lists.assign(item=flat(lists["item"])).to_parquet(path, index=False)
