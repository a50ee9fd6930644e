"""Measure every model's accuracy with default hyperparameters, on the literature's protocols.

uv run python benchmarks/accuracy.py [ml-100k|ml-1m] [--models a,b] [--task T] [--seeds N]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd

import recolab
from recolab.data.splits import hold_out, untimed_split
from recolab.evaluation.protocol import Protocol
from recolab.metrics.rating import CALIBRATION
from recolab.metrics.registry import deciding_metric
from recolab.models.registry import MODELS, model_class
from recolab.training.answers import evaluation_of, result_of
from recolab.types import Task

FOLD_ROWS = 20_000
WITH_ATTRIBUTES = ("bfm", "blend")  # the published results that they are compared with use them
TASKS: tuple[Task, ...] = ("rating", "ranking")


def split(name: str, task: Task) -> tuple[pd.DataFrame, pd.DataFrame]:
    data = recolab.read(name)
    if (name, task) == ("ml-100k", "rating"):  # the publisher's u1.base and u1.test
        return data.interactions[FOLD_ROWS:], data.interactions[:FOLD_ROWS]
    rows = data.rows_for(task, seed=0)
    return hold_out(rows, untimed_split(task, data, rows), task, np.random.default_rng([0, 1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="ml-100k")
    parser.add_argument("--models", type=lambda text: text.split(","))
    parser.add_argument("--task", choices=TASKS)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    for task in [arguments.task] if arguments.task else TASKS:
        train, test = split(arguments.dataset, task)
        bare, metric = recolab.read(train, order="file", positive="all"), deciding_metric(task)
        described = replace(recolab.read(arguments.dataset), interactions=train)
        for name in arguments.models or MODELS:
            model = model_class(name)
            unlike_the_rest = model.traits.needs_seen or model.traits.needs_attributes
            unlike_the_rest |= task == "ranking" and model.traits.needs_ratings
            if task not in model.configs or unlike_the_rest:
                continue
            data = described if task == "rating" and name in WITH_ATTRIBUTES else bare
            started, scores = time.perf_counter(), []
            for seed in range(arguments.seeds):
                trained = recolab.fit(name, data, task, seed)
                result = result_of(trained, evaluation_of(test, train, Protocol(task)), train)
                scores.append(result.estimates[metric.name].value)
            seconds = (time.perf_counter() - started) / arguments.seeds
            figures = [f"{metric} {np.mean(scores):.4f} ({min(scores):.4f} to {max(scores):.4f})"]
            figures += [f"{n} {result.figures[n]:.3f}" for n in CALIBRATION if n in result.figures]
            print(f"{name:9}{seconds:6.1f} s ", *figures, flush=True)


if __name__ == "__main__":
    main()
