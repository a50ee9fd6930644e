"""Count how often the significance test separates two seeds of the same model, on the demo."""

import argparse
from dataclasses import replace
from itertools import combinations

import numpy as np

import recolab
from recolab.data import splits
from recolab.evaluation.protocol import Protocol
from recolab.evaluation.significance import LEVEL_WITH, close_calls, significance_tests
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import deciding_metric
from recolab.models import registry
from recolab.training.answers import estimates, evaluation_of
from recolab.training.hold_outs import windows
from recolab.training.trainer import Training
from recolab.types import Task

MODELS: dict[str, Task] = {"bpmf": "rating", "mf": "rating", "ials": "ranking", "bpr": "ranking"}


def over_seeds(name: str, task: Task, n_seeds: int) -> list[Estimate]:
    data, metric, found = recolab.read("demo"), deciding_metric(task), []
    rows = data.rows_for(task, seed=0)
    split = splits.untimed_split(task, data, rows)
    known, test = splits.hold_out(rows, split, task, np.random.default_rng([0, 1]))
    train, validation = splits.hold_out(known, split, task, np.random.default_rng(0))
    train, validation, test = splits.labelled([train, validation, test], data, task, split, 0)
    (known,) = splits.labelled([known], data, task, split, 0)
    protocol, config = Protocol(task), registry.configure(name, task, {})
    evaluation = evaluation_of(test, known, protocol)
    for seed in range(n_seeds):
        training = Training(name, config, data, protocol, seed)
        selection = training.choose(windows(train, validation, protocol))
        model = training.having(selection.chosen).fit(known, selection.epochs, selection.start)
        estimate = estimates(model, evaluation)[metric.name]
        found.append(replace(estimate, by_seed=(estimate.value,)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=16)
    n_seeds, rng = parser.parse_args().seeds, np.random.default_rng(0)
    for name, task in MODELS.items():
        trained, metric, alarms = over_seeds(name, task, n_seeds), deciding_metric(task), []
        for first, second in combinations(range(n_seeds), 2):
            pair = [trained[first], trained[second]]
            alone = last = significance_tests(pair, metric)[1]
            if close := close_calls(pair, metric, task):
                spare = [e.value for n, e in enumerate(trained) if n not in (first, second)]
                more = rng.choice(spare, (2, 2), replace=False)
                pair = [replace(e, other_seeds=tuple(m)) for e, m in zip(pair, more, strict=True)]
                last = significance_tests(pair, metric, close)[1]
            alarms.append([row["standing"] != LEVEL_WITH for row in (alone, last)])
        one, three = np.sum(alarms, axis=0)
        print(f"{name:6}of {len(alarms)} pairs: {one} with one seed, {three} with more", flush=True)


if __name__ == "__main__":
    main()
