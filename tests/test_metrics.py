import numpy as np
import pandas as pd
import pytest
import pytrec_eval
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score, root_mean_squared_error

import recolab
from planted import evaluated, frame
from recolab.evaluation.protocol import Protocol
from recolab.metrics import click, ranking, rating
from recolab.metrics.estimate import Estimate
from recolab.training.answers import evaluation_of


def test_a_list_worked_by_hand():
    figures = ranking.accuracy(np.array([[1, 0, 1, 0, 0]], bool), np.array([2]), k=5)
    expected = {
        "precision": 0.4,
        "recall": 1,
        "map": 0.8333,
        "ndcg": 0.9197,
        "mrr": 1,
        "hit_rate": 1,
    }
    assert {name: value[0] for name, value in figures.items()} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("k", [1, 5, 10])
def test_ranking_metrics_equal_trec_evals(k):
    rng = np.random.default_rng(k)
    lists = [rng.permutation(30)[:k] for _ in range(200)]
    relevant = [rng.permutation(30)[: rng.integers(1, 15)] for _ in lists]
    hits = np.array([np.isin(items, good) for items, good in zip(lists, relevant, strict=True)])
    ours = ranking.accuracy(hits, np.array([len(good) for good in relevant]), k)

    names = {"ndcg": "ndcg_cut", "recall": "recall", "precision": "P", "map": "map_cut"}
    names = {a: f"{b}_{k}" for a, b in (names | {"hit_rate": "success"}).items()}
    names["mrr"] = "recip_rank"
    truth = {str(u): {str(item): 1 for item in good} for u, good in enumerate(relevant)}
    run = {
        str(u): {str(i): -float(r) for r, i in enumerate(items)} for u, items in enumerate(lists)
    }
    theirs = pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(run)
    for name, their_name in names.items():
        assert ours[name] == pytest.approx([theirs[user][their_name] for user in truth]), name


def test_rating_errors_equal_scikit_learns():
    rng = np.random.default_rng(0)
    truth, predictions = rng.normal(size=(2, 500))
    errors = rating.errors(truth, predictions, rng.integers(20, size=500))
    assert errors["rmse"].value == pytest.approx(root_mean_squared_error(truth, predictions))
    assert errors["mae"].value == pytest.approx(mean_absolute_error(truth, predictions))


def test_coverage_and_novelty_of_lists_that_no_model_made():
    train = frame(*((user, "a") for user in range(4)), (4, "b"), *((u, "c") for u in (5, 6, 7)))
    evaluation = evaluation_of(frame((0, "b"), (5, "a")), train, Protocol("ranking", k=2))
    lists = pd.DataFrame({"item": list("aba"), "rank": [1, 2, 1], "fallback": False}, [0, 0, 1])
    result = evaluation.result(lists, train, n_items=4)
    assert result.figures["coverage_at_2"] == 0.5
    assert result.figures["novelty_at_2"] == pytest.approx((1 + 3 + 1) / 3)
    assert result.estimates["mrr_at_2"].value == 0.75


def test_an_interval_is_as_wide_as_the_standard_error_says():
    values = np.random.default_rng(0).normal(size=2500)
    low, high = Estimate.mean_of(values, np.arange(len(values))).interval(seed=0)
    assert low < values.mean() < high
    assert high - low == pytest.approx(2 * 1.96 / 50, rel=0.1)


def hit_rate(train, test, k=10):
    result = evaluated(recolab.fit("popular", train), train, test, k=k)
    return result.estimates[f"hit_rate_at_{k}"].value


def test_a_user_with_an_empty_list_still_counts():
    train = frame(("some", "a"), ("all", "a"), ("all", "b"))
    assert hit_rate(train, frame(("some", "b"), ("all", "never trained on"))) == 0.5


def test_a_target_in_tenth_place_is_a_hit_at_ten_only():
    crowd = [(f"fan{n}", item) for item in range(10) for n in range(10 - item)]
    train = frame(*crowd, *((user, "seen") for user in "abc"))
    test = frame(*((user, 9) for user in "abc"))
    assert (hit_rate(train, test, k=10), hit_rate(train, test, k=9)) == (1, 0)


def test_tied_scores_do_not_favour_the_held_out_item():
    train = frame(*(("everyone", item) for item in range(100)), *((u, "seen") for u in range(100)))
    assert hit_rate(train, frame(*((user, user) for user in range(100)))) == pytest.approx(0.1)
    model = recolab.fit("popular", train)
    forwards, backwards = (model.recommend(0, candidates=range(100)[::step]) for step in (1, -1))
    assert list(forwards["item"]) == list(backwards["item"]) != list(range(10))


def test_click_metrics_against_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities = rng.integers(1, 10, 500) / 10  # so with many ties
    labels, users = rng.random(500) < probabilities, rng.permutation(500) % 40
    quality = click.quality(labels, probabilities, users)
    assert quality["auc"].value == pytest.approx(roc_auc_score(labels, probabilities))
    assert quality["log_loss"].value == pytest.approx(log_loss(labels, probabilities))
    assert click.quality(labels, np.full(500, 0.3), users)["auc"].value == pytest.approx(0.5)
    assert np.isnan(click.quality(np.zeros(500), probabilities, users)["auc"].value)


def test_the_aucs_interval_is_that_of_resampling_users():
    rng = np.random.default_rng(0)
    users = np.arange(200).repeat(10)
    labels = rng.random(2000) < 0.3
    scores = labels * rng.uniform(0, 2, 200)[users] + rng.normal(size=200)[users]
    rng = np.random.default_rng(0)  # the same draws as the interval's
    draws = (10 * rng.integers(200, size=(200, 1)) + np.arange(10) for _ in range(1000))
    aucs = [roc_auc_score(labels[rows.ravel()], scores[rows.ravel()]) for rows in draws]
    interval = click.quality(labels, scores, users)["auc"].interval(seed=0)
    assert interval == pytest.approx(np.quantile(aucs, [0.025, 0.975]), abs=0.004)


def test_calibration_bins_keep_equal_probabilities_together():
    bins = click.calibration(np.array([0, 0, 1, 0, 1, 1]), np.array([0.2] * 4 + [0.9] * 2))
    np.testing.assert_allclose(bins, [[0.2, 0.25, 4], [0.9, 1, 2]])


def test_popularity_bias_is_the_share_of_places_that_the_head_takes():
    train = frame(*((user, item) for user in range(3) for item in "abc"[: user + 1]), (3, "d"))
    test = frame((0, "b"), (0, "c"), (3, "a"), (3, "new"))
    figures = evaluated(recolab.fit("popular", train), train, test, k=1).figures
    assert (figures["head_share_at_1"], figures["target_head_share"]) == (0.5, 0.25)


def test_segments_score_each_bands_targets_alone():
    train = frame(*((user, item) for user in range(3) for item in "abc"[: user + 1]), (3, "d"))
    test = frame((0, "b"), (0, "c"), (2, "new"), ("stranger", "a"))
    table = evaluated(recolab.fit("popular", train), train, test, k=1).tables["segments"]
    assert table[["by", "band", "users", "recall_at_1"]].to_numpy().tolist() == [
        ["history", "0", 1, 1],
        ["history", "1", 1, 0.5],
        ["history", "3", 1, 0],
        ["popularity", "0", 1, 0],
        ["popularity", "1 to 2", 1, 0.5],
        ["popularity", "3", 1, 1],
    ]
