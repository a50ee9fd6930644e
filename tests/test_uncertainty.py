"""Intervals and tests, on simulated users whose true figures are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recolab.evaluation.per_user import per_user_table, pooled
from recolab.evaluation.segments import closed_up, item_groups, with_item_effects
from recolab.evaluation.significance import close_calls, significance_tests
from recolab.metrics import click, ranking, rating
from recolab.metrics.estimate import Estimate, difference, holm
from recolab.metrics.registry import deciding_metric

N_USERS = 250
GAINS = 1 / np.log2(np.arange(2, 12))


def raters(rng):
    """Some users have many rows, and one user's errors go together."""
    users = np.arange(N_USERS).repeat(rng.geometric(0.1, N_USERS))
    return users, rng.normal(0, 0.6, N_USERS)[users]


def rmse(rng, shared=None, spread=0.8):
    """Its true value is 1."""
    users, moods = shared or raters(rng)
    return rating.errors(moods, rng.normal(0, spread, len(users)), users)["rmse"]


def ndcg(rng, shared=None):
    """A target is at each of 40 ranks as often."""
    hits = rng.integers(40, size=(N_USERS, 1)) == np.arange(10)
    values = ranking.accuracy(hits, np.ones(N_USERS, int), 10)["ndcg"]
    return Estimate.mean_of(values, np.arange(N_USERS))


def auc(rng, shared=None):
    users, moods = shared or raters(rng)
    labels = moods + rng.normal(0, 0.8, len(users)) > 0
    return click.quality(labels, labels + rng.normal(size=len(users)), users)["auc"]


TRUTHS = [(rmse, 1), (ndcg, GAINS.sum() / 40), (auc, stats.norm.cdf(0.5**0.5))]


@pytest.mark.parametrize(("measure", "truth"), TRUTHS)
def test_intervals_cover_the_truth_95_times_in_100(measure, truth):
    rng = np.random.default_rng(0)
    ends = np.array([measure(rng).interval(seed) for seed in range(200)])
    assert 0.9 <= ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean() <= 0.985


@pytest.mark.parametrize("measure", [rmse, ndcg, auc])
def test_two_equal_models_are_called_different_5_times_in_100(measure):
    rng = np.random.default_rng(0)
    samples = (raters(rng) for _ in range(1000))
    ps = [difference(measure(rng, users), measure(rng, users)).p for users in samples]
    assert 0.03 <= np.mean(np.array(ps) < 0.05) <= 0.07


def test_holm_keeps_that_rate_among_nine_equal_models():
    rng = np.random.default_rng(0)
    boards = [
        pd.DataFrame(significance_tests([ndcg(rng) for _ in range(9)], deciding_metric("ranking")))
        for _ in range(400)
    ]
    assert np.mean([board["standing"].isin(["better", "worse"]).any() for board in boards]) < 0.06
    assert np.mean([(board["p_value"] < 0.05).any() for board in boards]) > 0.15


def test_repeats_stop_a_lucky_seed_from_passing_for_a_better_model():
    rng, users = np.random.default_rng(0), np.arange(2000)

    def model(n_seeds):
        runs = rng.normal(0, 0.1, (n_seeds, 1)) + rng.normal(0, 0.3, (n_seeds, len(users)))
        mean = Estimate.mean_of(runs.ravel(), np.tile(users, n_seeds))
        return replace(mean, by_seed=tuple(runs.mean(axis=1)))

    alarms = {
        n: np.mean([difference(model(n), model(n)).p < 0.05 for _ in range(400)]) for n in (1, 3)
    }
    assert alarms[1] > 0.5
    assert alarms[3] < 0.07


def test_more_seeds_of_a_close_call_stop_a_lucky_seed_and_still_find_a_real_gap():
    rng, users = np.random.default_rng(0), np.arange(2000)

    def is_told_apart(gap):
        figures = rng.normal([[1], [1 + gap]], 0.002, (2, 3))
        models = [Estimate.mean_of(own[0] + rng.normal(0, 0.03, 2000), users) for own in figures]
        models = [replace(model, by_seed=(model.value,)) for model in models]
        close = close_calls(models, deciding_metric("rating"), "rating")
        first = significance_tests(models, deciding_metric("rating"))[1]
        models = [
            replace(m, other_seeds=tuple(f[1:])) for m, f in zip(models, figures, strict=True)
        ]
        last = significance_tests(models, deciding_metric("rating"), close)[1] if close else first
        assert last["lead"] == first["lead"]
        return [row["standing"] != "no clear difference" for row in (first, last)]

    one_seed, three_seeds = np.mean([is_told_apart(0) for _ in range(300)], axis=0)
    assert one_seed > 0.4
    assert three_seeds < 0.06
    assert np.mean([is_told_apart(0.015)[1] for _ in range(100)]) > 0.9


def test_where_items_are_drawn_the_interval_covers_the_truth_only_with_their_effects():
    rng, covered = np.random.default_rng(0), []
    users, items = np.divmod(np.arange(100 * 30), 30)
    groups = item_groups(pd.Series(items))
    for seed in range(60):
        values = rng.normal(size=30)[items] + rng.normal(size=len(users))

        def mean(kept, values=values):
            return {"mean": Estimate.mean_of(values[kept], users[kept])}

        plain = mean(groups >= 0)
        full = with_item_effects(plain, groups, lambda group, mean=mean: mean(groups != group))
        stored = pooled(per_user_table(full, pd.RangeIndex(100), 0))
        ends = [each["mean"].interval(seed) for each in (plain, stored)]
        covered.append([low <= 0 <= high for low, high in ends])
    by_users, by_both = np.mean(covered, axis=0)
    assert by_users < 0.4
    assert by_both >= 0.88


def test_a_list_closes_up_when_an_item_is_left_out():
    lists = np.array([[4, 7, 9], [7, 2, -1]])
    assert closed_up(lists, lists == 7).tolist() == [[4, 9, -1], [2, -1, -1]]


def test_a_real_gap_is_found_and_its_interval_covers_it():
    rng, gap = np.random.default_rng(0), np.hypot(0.6, 0.9) - 1
    samples = (raters(rng) for _ in range(400))
    found = [difference(rmse(rng, users, spread=0.9), rmse(rng, users)) for users in samples]
    assert np.mean([each.p < 0.05 for each in found]) > 0.9
    assert 0.92 <= np.mean([each.low <= gap <= each.high for each in found]) <= 0.98


def test_on_one_value_for_each_user_it_is_scipys_paired_test():
    one, other = np.random.default_rng(0).random((2, 30))
    found = difference(*(Estimate.mean_of(values, np.arange(30)) for values in (one, other)))
    expected = stats.ttest_rel(one, other)
    assert found.p == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1]
    assert holm([]) == []


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        (deciding_metric("rating"), ["worse", "better"]),
        (deciding_metric("ranking"), ["better", "worse"]),
    ],
)
def test_a_small_steady_lead_is_clear_whichever_way_the_metric_runs(metric, words):
    values, users = np.random.default_rng(0).random(100), np.arange(100)
    estimates = [Estimate.mean_of(values + shift, users) for shift in (0, 0.01, -0.01, 0)]
    board = pd.DataFrame(significance_tests(estimates, metric))
    assert list(board["standing"]) == ["chosen", *words, "no clear difference"]
    assert board.loc[board["standing"] == "better", "lead_low"].item() == pytest.approx(0.01, 1e-3)


def test_one_user_proves_nothing():
    one, other = (Estimate.mean_of(np.array([value]), np.array([0])) for value in (0.0, 1.0))
    assert difference(one, other).p == 1


def test_folds_add_up_by_user_and_seeds_are_kept_apart():
    def fold(ids, errors, seed):
        users, ids = pd.factorize(pd.Series(ids))
        return per_user_table(rating.errors(np.array(errors), 0, users), ids, seed)

    tables = [fold(["a", "b"], [1, 2], 0), fold(["c", "a"], [2, 3], 0), fold(["a"], [4], 1)]
    estimate = pooled(pd.concat(tables))["rmse"]
    assert (list(estimate.totals), list(estimate.counts)) == ([26, 4, 4], [3, 1, 1])
    assert estimate.by_seed == pytest.approx((4.5**0.5, 4))
    assert estimate.value == pytest.approx(6.8**0.5)
