"""Score one saved model on the test rows, once."""

import warnings
from pathlib import Path

import pandas as pd

from recolab.data.kinds import flat
from recolab.data.splits import targets
from recolab.errors import FallbackWarning
from recolab.evaluation.exhibits import item_map, rating_matrix
from recolab.evaluation.metric_names import merit
from recolab.evaluation.protocols import protocol
from recolab.files import read_json, write_json, write_text
from recolab.metrics.estimate import Estimate
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import TWIN, rules_of
from recolab.recommender import Recommender

EXAMPLE_USERS = 3
EXAMPLE_LENGTH = 5


def evaluate(out: Path, split: Path, trained: Path, metric: str, k: int, seed: int) -> None:
    parts, recommender = Parts.load(split), Recommender.load(trained / "model")
    rows = targets(parts.test, parts.known, recommender.task, recommender.allow_seen)
    rules = rules_of(split, k)
    judgement = protocol(recommender, rows, rules).judge()
    metrics = {name: estimate.value for name, estimate in judgement.estimates.items()}
    metrics |= judgement.figures
    for name, estimate in judgement.estimates.items():
        metrics[f"{name}_low"], metrics[f"{name}_high"] = estimate.interval(seed)
    for name, value in read_json(trained / "training.json")["validation"].items():
        metrics[f"validation_{name}"] = value
    if (trained / TWIN).exists():
        twin = protocol(Recommender.load(trained / TWIN / "model"), rows, rules).estimates()[metric]
        metrics |= _gain(judgement.estimates[metric], twin, metric, seed)
    write_json(out / "metrics.json", metrics)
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


def _gain(own: Estimate, twin: Estimate, metric: str, seed: int) -> dict[str, float]:
    """How much better the features made it: above 0 is better, whichever way the metric runs."""
    low, high = sorted(merit(metric, lead) for lead in own.lead_over(twin, seed))
    return {
        f"{TWIN}_{metric}": twin.value,
        "feature_gain": merit(metric, own.value - twin.value),
        "feature_gain_low": low,
        "feature_gain_high": high,
    }


def _write(lists: pd.DataFrame, path: Path) -> None:
    """A table may have added items with text ids to a log's numbers, and Parquet takes one type."""
    lists.assign(item=flat(lists["item"])).to_parquet(path, index=False)
