"""Score one saved model on the test rows, once."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.data.parsing.features import flat
from recolab.errors import FallbackWarning
from recolab.evaluation.per_user import pooled, tallies
from recolab.evaluation.protocols import protocol
from recolab.evaluation.significance import columns, lead
from recolab.files import read_json, write_json, write_text
from recolab.metrics.estimate import intervals
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import TWIN, rules_of
from recolab.recommender import Recommender
from recolab.training.cost import list_milliseconds
from recolab.training.diagnostics import item_map, rating_matrix

TALLIES, FIGURES, COST = "users.parquet", "figures.json", "cost.json"
EXAMPLE_USERS = 3
EXAMPLE_LENGTH = 5


def evaluate(out: Path, split: Path, trained: Path, metric: str, k: int, seed: int) -> None:
    parts, recommender = Parts.load(split), Recommender.load(trained / "model")
    rows = parts.targets(recommender.task, recommender.allow_seen)
    rules = rules_of(split, k)
    judgement = protocol(recommender, rows, rules).judge()
    estimates, figures = dict(judgement.estimates), dict(judgement.figures)
    if (trained / TWIN).exists():
        twin = Recommender.load(trained / TWIN / "model")
        estimates[f"{TWIN}_{metric}"] = protocol(twin, rows, rules).judge().estimates[metric]
    for name, value in read_json(trained / "training.json")["validation"].items():
        figures[f"validation_{name}"] = value
    table = tallies(estimates, judgement.user_ids, recommender.model.seed)
    write_metrics(out, table, figures, metric, seed)
    size = sum(file.stat().st_size for file in (trained / "model").iterdir())
    cost = {"list_milliseconds": list_milliseconds(recommender), "model_megabytes": size / 1e6}
    write_json(out / COST, cost)
    _write(judgement.predictions, out / "predictions.parquet")
    for name, table in judgement.tables.items():
        write_text(out / f"{name}.csv", table.to_csv(index=False, lineterminator="\n"))

    # Made while the model is loaded, so that the report needs no TensorFlow. Drawn by lot.
    if (with_past := rows["user"].isin(parts.train["user"])).any():
        rows = rows[with_past]
    asking = rows.drop_duplicates("user")[["user", *rules.context]]
    asking = asking.sample(min(EXAMPLE_USERS, len(asking)), random_state=seed)
    candidates = parts.test["item"] if rules.new_items else None
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        lists = recommender.recommend(asking["user"], EXAMPLE_LENGTH, candidates, context=asking)
    _write(lists, out / "examples.parquet")
    if (points := item_map(recommender)) is not None:
        points.to_parquet(out / "item_map.parquet", index=False)
    if recommender.task == "rating":
        rating_matrix(recommender, seed).to_parquet(out / "matrix.parquet", index=False)


def write_metrics(
    out: Path, table: pd.DataFrame, figures: dict[str, float], metric: str, seed: int
) -> None:
    """metrics.json, and beside it what it is made from, so that rounds can be added up."""
    table.to_parquet(out / TALLIES, index=False)
    write_json(out / FIGURES, figures)
    estimates = pooled(table)
    twin = estimates.pop(f"{TWIN}_{metric}", None)
    metrics = {name: estimate.value for name, estimate in estimates.items()} | figures
    for name, ends in zip(estimates, intervals(list(estimates.values()), seed), strict=True):
        metrics[f"{name}_low"], metrics[f"{name}_high"] = ends
    if len(by_seed := estimates[metric].by_seed) > 1:
        metrics[f"{metric}_seed_sd"] = float(np.std(by_seed, ddof=1))
    if twin:
        metrics[f"{TWIN}_{metric}"] = twin.value
        metrics |= columns("feature_gain", lead(estimates[metric], twin, metric))
    write_json(out / "metrics.json", metrics)


def _write(lists: pd.DataFrame, path: Path) -> None:
    """A table may have added items with text ids to a log's numbers, and Parquet takes one type."""
    lists.assign(item=flat(lists["item"])).to_parquet(path, index=False)
