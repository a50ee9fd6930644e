import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import evaluated, frame, planted_log
from recolab.data.splits import hold_out
from recolab.evaluation.protocol import Protocol
from recolab.metrics.registry import deciding_metric
from recolab.models import registry
from recolab.training.hold_outs import windows
from recolab.training.trainer import Training


@pytest.mark.parametrize(
    ("name", "task", "metric"), [("mf", "rating", "mae"), ("neumf", "ranking", "mrr_at_10")]
)
def test_the_refit_replays_the_schedule_to_the_best_epoch(log, name, task, metric):
    data = recolab.read(log)
    train, validation = hold_out(data.rows_for(task, 0), "random", task, np.random.default_rng(0))
    settings = {"learning_rate": 0.05, "patience": 2, "regularization": 0}
    config, protocol = (
        registry.configure(name, task, settings),
        Protocol(task, wanted_metric=deciding_metric(task, metric)),
    )
    training = Training(name, config, data, protocol, seed=0)

    selection = training.choose(windows(train, validation, protocol))

    curve = [point[f"validation_{metric}"] for point in selection.curve]
    assert curve[selection.epochs - 1] == (min if task == "rating" else max)(curve)
    assert len(curve) == max(selection.epochs, 2) + 2
    replayed = training.fit(train, selection.epochs)
    score = evaluated(replayed, train, validation).estimates[metric].value
    assert score == selection.validation[metric]


def test_fit_ends_up_trained_on_every_row(log):
    model = recolab.fit("mf", log)
    assert len(model.model.data) == len(log)
    assert recolab.fit("mf", log, epochs=7).provenance.epochs == 7


def test_a_user_who_has_every_item_does_not_stall_training():
    rows = frame(*(("all", item) for item in range(5)), ("some", 0), ("some", 1))
    assert (
        list(recolab.fit("neumf", rows, epochs=2).recommend(["all", "some"])["user"])
        == ["some"] * 3
    )


def test_caser_finds_no_order_in_a_file_sorted_by_id():
    rng = np.random.default_rng(0)
    rows = frame(*((u, i, 3, 0) for u in range(400) for i in sorted(rng.permutation(100)[:20])))
    rows = recolab.read(rows).rows_for("ranking", seed=0)
    train, test = hold_out(rows, "last", "ranking", rng)
    result = evaluated(recolab.fit("caser", train, epochs=8), train, test)
    assert result.estimates["hit_rate_at_10"].value == pytest.approx(10 / 81, abs=0.05)


KERNEL_MODELS = ["user-knn", "item-knn", "mf", "als", "pmf", "bpmf", "bpr", "ials", "fm"]


def test_fresh_processes_with_one_and_three_threads_learn_the_same_bits():
    planted_log(n_users=600, n_clubs=40).to_csv("log.csv", index=False)
    script = f"""
import hashlib, sys, recolab.models.registry
rows = recolab.read("log.csv").interactions
for name in {KERNEL_MODELS}:
    for task in recolab.models.registry.model_class(name).configs:
        model = recolab.fit(name, rows, task, **{{}} if "knn" in name else {{"max_epochs": 4}})
        print(hashlib.md5(model.predict(rows)).hexdigest(), list(model.recommend("u1")["item"]))
assert not {{'tensorflow', 'prefect', 'mlflow', 'great_expectations'}} & set(sys.modules)
"""
    variables = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONHASHSEED")
    one, three = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | dict.fromkeys(variables, threads)
        )
        for threads in "13"
    )
    assert one == three
    assert len(one.splitlines()) == 17


@pytest.fixture(scope="module")
def large_sparse_log():
    rng = np.random.default_rng(0)
    items, ratings = rng.integers(50_000, size=500_000), rng.integers(5, size=500_000)
    return recolab.read(
        pd.DataFrame({"user": np.arange(500_000) // 5, "item": items, "rating": ratings})
    )


@pytest.mark.parametrize("name", [*KERNEL_MODELS, "svd"])
def test_a_large_sparse_log_takes_bounded_memory(name, large_sparse_log, log):
    settings = {} if "knn" in name else {"n_factors": 4} | ({} if name == "svd" else {"epochs": 1})
    recolab.fit(name, log, **settings).recommend("u1")  # compiling is not what is measured
    tracemalloc.start()  # numba allocates through Python, so it is counted
    model = recolab.fit(name, large_sparse_log, **settings)
    lists = model.recommend(range(1000))  # their scores would take 200 MB at once
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 10_000
    assert peak < 190e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "nuemf"}, "Did you mean 'neumf'"),
        ({"name": "mf", "factors": 3}, "Did you mean 'n_factors'"),
        ({"name": "mf", "n_factors": 0}, "n_factors is 0"),
        ({"name": "mf", "seed": -1}, "seed"),
        ({"name": "mf", "seed": None}, "seed"),
        ({"name": "mf", "user_col": "user"}, "is a data option"),
        ({"name": "neumf", "task": "rating"}, "ranking and click only"),
        ({"name": "mf", "task": "ratings"}, "Did you mean 'rating'"),
        ({"name": "caser"}, "no times"),
    ],
)
def test_a_mistake_is_named(log, arguments, message):
    with pytest.raises(recolab.InputError, match=message):
        recolab.fit(data=log.drop(columns="time"), **arguments)
