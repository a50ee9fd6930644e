"""The refit step: train the chosen settings on all the rows."""

from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from recolab.data import splits
from recolab.data.dataset import Dataset
from recolab.files import write_json
from recolab.metrics.registry import Metric
from recolab.models.config import Config
from recolab.pipeline.split_options import SplitOptions
from recolab.pipeline.steps.split import given_test
from recolab.pipeline.steps.train import with_tables
from recolab.training.progress import progress_bar, stopwatch
from recolab.training.trainer import Training
from recolab.types import Task


def full_dataset(validated: Path, task: Task) -> Dataset:
    """Return the log, plus the rows of any separate test file that are not already in it."""
    dataset = Dataset.load(validated / "dataset")
    if (test := given_test(validated, dataset, task, None)) is None:
        return dataset
    rows, more = dataset.interactions, test.interactions
    if "label" in rows and "label" not in more:  # the test file holds only positives
        more = more.assign(label=1)
    if "basket" in rows and "basket" not in more:  # its rows then belong to none
        rows = rows.assign(basket=rows["basket"].convert_dtypes())
        more = more.assign(basket=pd.Series(None, more.index, rows["basket"].dtype))
    if not set(rows) <= set(more):  # with a column missing, they cannot be trained on
        return dataset
    event = [name for name in ("user", "item", "time") if name in rows]
    more = more[~pd.MultiIndex.from_frame(more[event]).isin(pd.MultiIndex.from_frame(rows[event]))]
    return replace(dataset, interactions=pd.concat([rows, more[rows.columns]], ignore_index=True))


def refit(
    out: Path,
    validated: Path,
    model: str,
    config: Config,
    task: Task,
    options: SplitOptions,
    metric: Metric,
    k: int,
    fallback_half_life: float | None,
    seed: int,
    epochs: int | None,
) -> None:
    dataset = full_dataset(validated, task)
    (rows,) = splits.labelled([dataset.rows_for(task, seed)], dataset, task, None, seed)
    rules = replace(
        options.protocol(task, dataset, rows, seed),
        k=k,
        wanted_metric=with_tables(metric, validated),
        fallback_half_life=fallback_half_life,
    )
    with progress_bar(f"{model} on all rows") as progress, stopwatch() as elapsed:
        training = Training(model, config, dataset, rules, seed, progress)
        recommender, seconds = training.fit(rows, epochs), round(elapsed(), 2)
    (recommender := recommender.indexed()).save(out / "model")
    times = dataset.interactions.get("time")
    last_time = None if times is None else times.max().ceil("us").isoformat()
    facts: dict[str, object] = {
        "rows": len(dataset.interactions),
        "columns": list(dataset.interactions),
    }
    facts["index"] = recommender.index and asdict(recommender.index)
    write_json(out / "refit.json", facts | {"last_time": last_time, "fit_seconds": seconds})
