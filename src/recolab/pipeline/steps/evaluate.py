"""Score the lists or predictions for the test requests, and pool folds and seeds."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.evaluation.per_user import PER_USER, per_user_table, pooled
from recolab.evaluation.protocol import Protocol
from recolab.evaluation.significance import columns, lead
from recolab.files import read_json, write_json, write_text
from recolab.metrics.estimate import intervals
from recolab.metrics.registry import Metric
from recolab.pipeline.steps.answer import ANSWERS, DISCOVERY, SIDES_OF_ABLATION, write_table
from recolab.pipeline.steps.split import Parts
from recolab.pipeline.steps.train import TRAINING, protocol_of
from recolab.training.answers import discovery_of
from recolab.types import Task

FIGURES = "figures.json"


def evaluate(
    out: Path, validated: Path, split: Path, answered: Path, task: Task, metric: Metric, k: int
) -> None:
    parts = Parts.load(split, ["user", "item", "label", "target"])
    protocol = protocol_of(validated, split, task, metric, k)
    evaluation = parts.evaluation(protocol)
    answers = pd.read_parquet(answered / f"{ANSWERS}.parquet")
    facts = read_json(answered / f"{ANSWERS}.json")
    known = parts.known
    result = evaluation.result(answers, known, facts["n_items"])
    estimates, figures = result.estimates, result.figures | facts["counts"]
    for other, kept in permutations(SIDES_OF_ABLATION):
        if (file := answered / f"{other}.parquet").exists():
            found = evaluation.result(pd.read_parquet(file), known, facts["n_items"]).estimates
            estimates[f"{other}_{metric}"] = found[metric.name]
            estimates[f"{kept}_{metric}"] = estimates[metric.name]
    for name, value in read_json(answered / TRAINING)["validation"].items():
        figures[f"validation_{name}"] = value
    tables = [per_user_table(estimates, evaluation.user_ids, facts["seed"])]
    _write_answers(answers, protocol, out / "predictions.parquet")
    file = answered / f"{DISCOVERY}.parquet"
    if file.exists() and (discovery := discovery_of(parts.test, known, protocol)):
        found = discovery.discovery_estimates(lists := pd.read_parquet(file))
        tables.append(per_user_table(found, discovery.user_ids, facts["seed"]))
        _write_answers(lists, protocol, out / file.name)
    _write_metrics(out, pd.concat(tables, ignore_index=True), figures, metric, protocol.seed)
    for name, table in result.tables.items():
        write_text(out / f"{name}.csv", table.to_csv(index=False, lineterminator="\n"))


def _write_answers(answers: pd.DataFrame, protocol: Protocol, path: Path) -> None:
    if protocol.task == "ranking":
        answers = answers[answers["rank"] <= protocol.k]
    if protocol.scenario == "related":  # the columns of `similar`
        answers = answers.rename(columns={"user": "item", "item": "similar"})
    write_table(answers, path, index=False)


def pool(out: Path, evaluated: list[Path], metric: Metric, seed: int) -> None:
    table = pd.concat(pd.read_parquet(folder / PER_USER) for folder in evaluated)
    figures = pd.DataFrame(read_json(folder / FIGURES) for folder in evaluated).mean()
    _write_metrics(out, table, {str(name): mean for name, mean in figures.items()}, metric, seed)


def _write_metrics(
    out: Path, table: pd.DataFrame, figures: dict[str, float], metric: Metric, seed: int
) -> None:
    """Write metrics.json, and beside it what it is made from, so that rounds can be pooled."""
    table.to_parquet(out / PER_USER, index=False)
    write_json(out / FIGURES, figures)
    estimates = pooled(table)
    names = [f"{side}_{metric}" for side in SIDES_OF_ABLATION]
    sides = {name: estimates.pop(name) for name in names if name in estimates}
    metrics = {name: estimate.value for name, estimate in estimates.items()} | figures
    for name, ends in zip(estimates, intervals(list(estimates.values()), seed), strict=True):
        metrics[f"{name}_low"], metrics[f"{name}_high"] = ends
    if len(by_seed := estimates[metric.name].by_seed) > 1:
        metrics[f"{metric}_seed_sd"] = float(np.std(by_seed, ddof=1))
    if sides:
        featured, bare = sides.values()
        metrics |= {name: side.value for name, side in sides.items()}
        metrics |= columns("feature_gain", lead(featured, bare, metric))
    write_json(out / "metrics.json", metrics)
