from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recolab.data.dataset import Dataset
from recolab.errors import InputError
from recolab.evaluation.significance import significance_tests
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import BUILT_IN, Metric
from recolab.models import registry
from recolab.pipeline.config import Experiment
from recolab.production import promotion
from recolab.report.advice import advice
from recolab.report.cautions import cautions
from recolab.report.decision import decision
from recolab.report.examples import examples
from recolab.report.glossary import MODELS, Audience, metric_meaning
from recolab.report.section import TaskSection
from recolab.report.wording import in_a_hundred, period

SPLIT = {
    "rows": {"validation": 40, "test": 700},
    "users_evaluated": 700,
    "repeat_targets": 0,
    "unlisted_targets": 0,
    "allow_seen": True,
    "parts_baskets": False,
    "name": "last",
    "given_test": False,
    "scenario": "for-you",
    "requests": 700,
    "repeat_share": 0.34,
    "dated": True,
    "literature": False,
    "anonymous": False,
    "target_events": [],
    "backtest": None,
}
BACKTEST = {
    "old_test_share": 0,
    "timeline": [
        {"part": "validation", "start": "2011-11-12", "end": "2011-11-26"},
        {"part": "test", "start": "2011-11-26", "end": "2011-12-10"},
    ],
    "windows": 1,
}
SECONDS = {"caser": 120, "ials": 6, "ease": 0.5, "repeat": 0.1, "popular": 0.1}


def section(**scores):
    """With the models in their order on validation. A gap's standard error is about 0.01."""
    noises = np.random.default_rng(0).normal(0, 0.2, (len(scores), 700))
    estimates = [
        Estimate.mean_of(score + noise - noise.mean(), np.arange(700))
        for score, noise in zip(scores.values(), noises, strict=True)
    ]
    board = pd.DataFrame(significance_tests(estimates, Metric("ndcg_at_10")))
    board = board.assign(model=scores.keys(), ndcg_at_10=scores.values(), fallback_share=0)
    board = board.assign(
        task="ranking", hit_rate_at_10=2 * board["ndcg_at_10"], chosen=board.index == 0
    )
    board = board.assign(
        ndcg_at_10_low=board["ndcg_at_10"] - 0.02, ndcg_at_10_high=board["ndcg_at_10"] + 0.02
    )
    costs = {name: {"fit_seconds": SECONDS[name], "list_milliseconds": 1} for name in scores}
    return TaskSection("ranking", Metric("ndcg_at_10"), board, {}, SPLIT, "", costs=costs)


def having(results, incumbent=None, **columns):
    board = results.leaderboard
    return replace(
        results, leaderboard=board.assign(incumbent=board["model"] == incumbent, **columns)
    )


def split_by(**facts):
    return replace(section(ease=0.3, popular=0.1), split=SPLIT | facts)


def test_the_gain_is_over_the_baseline_with_the_best_test_score_and_no_weaker_one():
    verdict = decision(section(ease=0.3, popular=0.1, repeat=0.2))
    assert verdict["Against the baseline"].startswith("ease is 50.0% better than repeat")
    assert "clearly better than repeat: 0.3000 against 0.2000" in verdict["How sure"]
    assert "than popular" not in str(verdict)


def test_the_verdict_leads_with_what_to_ship_where_and_for_what_gain():
    results = having(
        section(ease=0.31, ials=0.275, repeat=0.24), "ials", revenue_at_10=[1234.5, 30, 20]
    )
    shop = {"audience": Audience("customer", "bought"), "promote": "recolab promote runs/shop"}
    verdict = decision(replace(results, **shop))
    assert next(iter(verdict)) == "Recommendation"
    assert verdict["Recommendation"].startswith(f"Switch to ease. ease is {MODELS['ease']}.")
    assert "each customer's personal list" in verdict["Recommendation"]
    assert verdict["In plain figures"] == (
        "With ease, 62 of every 100 customers found something they bought in their list of 10, "
        "against 55 with ials (your system) and 48 with repeat (the strongest baseline). The lists "
        "covered 1,234.50 of spend per customer, against 30.00 with ials and 20.00 with repeat. "
        "That is spend that happened anyway, and not uplift."
    )
    assert metric_meaning("ndcg_at_10") in verdict["How sure"]
    assert "disagree" not in verdict["How sure"]
    assert verdict["Next step"] == "To ship it, run `recolab promote runs/shop`."


@pytest.mark.parametrize(
    ("scores", "incumbent", "headline"),
    [
        ({"ease": 0.3, "popular": 0.1}, None, "Ship ease"),
        (
            {"ease": 0.3, "popular": 0.295},
            None,
            "Ship ease, but do not count on a gain over popular",
        ),
        ({"repeat": 0.3, "ease": 0.2}, None, "Ship the simple baseline, repeat"),
        ({"ease": 0.3, "popular": 0.1, "repeat": 0.4}, None, "Do not ship on this evidence"),
        ({"ease": 0.3, "ials": 0.2, "repeat": 0.4}, "ials", "Do not ship on this evidence"),
        ({"ease": 0.2, "ials": 0.3}, "ials", "Keep what you have"),
        ({"ease": 0.3, "ials": 0.295}, "ials", "Keep what you have for now"),
        ({"repeat": 0.3, "ials": 0.2}, "ials", "Switch to the simple baseline, repeat"),
        ({"popular": 0.3}, "popular", "Keep what you have"),
    ],
)
def test_each_kind_of_result_has_its_advice(scores, incumbent, headline):
    verdict = decision(having(section(**scores), incumbent))
    assert verdict["Recommendation"].startswith(f"{headline}. ")
    if headline.startswith(("Do not", "Keep")):
        assert "Switch to" not in str(verdict)


@pytest.mark.parametrize("incumbent", [None, "ials", "repeat"])
def test_the_advice_agrees_with_promote_in_every_order_of_validation_and_test(incumbent):
    experiment = Experiment.check({"incumbent": incumbent}, "test")
    for names in permutations(["ease", "ials", "repeat"]):
        for scores in permutations([0.2, 0.3, 0.305]):
            results = having(section(**dict(zip(names, scores, strict=True))), incumbent)
            advised = advice(results)
            try:
                promoted = promotion._verdict(Path("run"), results.leaderboard, experiment, {})
            except InputError:
                promoted = None
            assert ("refuses" in advised.next_step) == (promoted is None)
            if advised.ships:
                assert f" {promoted}" in advised.headline
            elif promoted:
                assert f"To try {promoted} all the same" in advised.next_step


def test_a_chosen_baseline_is_set_against_the_best_alternative():
    verdict = decision(section(repeat=0.3, popular=0.25, ease=0.2))
    assert "No trained model beat it" in verdict["Recommendation"]
    assert verdict["In plain figures"].endswith("against 50 with popular (the next best baseline).")
    verdict = decision(section(repeat=0.3, ease=0.2, popular=0.1))
    assert verdict["In plain figures"].endswith("against 40 with ease (the best trained model).")
    assert "ease clearly did in the test" in advice(section(repeat=0.3, ease=0.4)).reason


def test_plain_figures_that_contradict_the_deciding_metric_are_named():
    results = having(section(ease=0.3, repeat=0.2), revenue_at_10=[20, 32])
    assert (
        "ease is ahead in NDCG@10, which decides, but repeat is ahead in spend covered. "
        "To decide by spend covered, pass `--metric revenue`."
    ) in decision(results)["How sure"]
    results = having(results, revenue_at_10=[144.70, 144.66])
    assert "In spend covered, ease and repeat are within 1%" in decision(results)["How sure"]


@pytest.mark.parametrize(
    ("incumbent", "words", "sign"),
    [("ials", "ease is clearly better", "+"), ("ease", "ials is clearly worse", "-")],
)
def test_the_gain_is_the_challengers_whichever_entry_was_chosen(incumbent, words, sign):
    text = decision(having(section(ease=0.3, ials=0.2), incumbent))["How sure"]
    assert words in text
    assert (f"interval is {sign}0." in text, f" to {sign}0." in text) == (True, True)


def test_a_lead_that_some_windows_lacked_says_so():
    windows = {"ease": [0.1, 0.4, 0.4], "repeat": [0.2, 0.2, 0.2]}
    results = replace(section(ease=0.3, repeat=0.2), windows=windows)
    assert "behind repeat in 1 of the 3 earlier windows" in decision(results)["How sure"]


def test_a_function_is_not_said_to_be_promotable():
    advised = advice(replace(section(ease=0.3, popular=0.1), own={"ease": False}))
    assert advised.reason.startswith("ease is a recommender of your own.")
    assert "cannot register a function" in advised.next_step


@pytest.mark.parametrize(
    ("facts", "words", "absent"),
    [
        (
            {"name": "time", "backtest": BACKTEST},
            "backtest of 26 November to 9 December 2011",
            "saw",
        ),
        ({}, "other users' futures, which can flatter the scores; `--split time`", "literature"),
        ({"name": "kfold"}, "other users' futures and their own", "literature"),
        ({"name": "new-users"}, "`--split time` backtests it", "their own"),
        ({"literature": True}, "protocol of this dataset's literature. Training saw", "cannot"),
        (
            {"name": "random", "dated": False},
            "no dates, so it cannot be backtested",
            "--split time",
        ),
        ({"given_test": True, "backtest": BACKTEST}, "given with the data", "only from earlier"),
        ({"target_events": ["purchase"]}, "Only purchase events are scored", "cannot"),
    ],
)
def test_the_verdict_says_how_the_test_was_made(facts, words, absent):
    text = decision(split_by(**facts))["How it was tested"]
    assert (words in text, absent in text) == (True, False)


def test_a_thin_or_short_backtest_names_the_split_to_use():
    enough = replace(split_by(backtest=BACKTEST, users_evaluated=30), span=pd.Timedelta(days=2))
    assert cautions(enough) == []
    thin = replace(enough, split=enough.split | {"users_evaluated": 29})
    for word, results in {"thin": thin, "short": replace(enough, span=pd.Timedelta("47h"))}.items():
        (warning,) = cautions(results)
        assert f"too {word} for a sure backtest" in warning
        assert "`--split last` (or `last-basket`" in warning


def test_baskets_that_bring_old_rows_into_the_test_are_warned_of():
    (warning,) = cautions(split_by(backtest=BACKTEST | {"old_test_share": 0.4}))
    assert warning.startswith("40% of the ranking test is of rows from long before its window")


def test_validation_names_the_best_model_for_new_items():
    results = having(
        section(repeat=0.3, ease=0.2, ials=0.2, popular=0.1),
        validation_discovery_ndcg_at_10=[0.01, 0.06, 0.05, 0.02],
        discovery_ndcg_at_10=[0.01, 0.05, 0.07, 0.03],
    )
    text = decision(results)["Repeats and new items"]
    for words in (
        "34%",
        "--no-allow-seen",
        "ease is the best",
        "0.0500, against 0.0300 with popular",
    ):
        assert words in text
    assert "Repeats and new items" not in decision(split_by(allow_seen=False))


@pytest.mark.parametrize(
    ("scenario", "heading", "columns", "words"),
    [
        ("for-you", "User A", {"Favourites": ["old"]}, "of every 100 users found"),
        ("next-item", "User A", {"Earlier, latest first": ["new", "old"]}, "the user chose next"),
        (
            "cart",
            "User A",
            {"In the cart": ["tea"], "Earlier, latest first": ["new", "old"]},
            "rest of the basket",
        ),
        ("related", "Beside 7", {}, "of every 100 items' lists"),
    ],
)
def test_each_scenario_has_its_own_words_and_examples(scenario, heading, columns, words):
    results, known = (
        split_by(scenario=scenario),
        pd.DataFrame({"user": [7, 8], "item": ["old", "x"]}),
    )
    lists = pd.DataFrame({"user": 7, "item": ["a", "b"], "hit": [False, True]}, index=[4, 4])
    histories = pd.DataFrame(
        {"user": 7, "item": ["new", "tea", "x"], "in_cart": [False, True, False]}, index=[4, 4, 5]
    )
    if scenario != "cart":
        histories = histories[~histories["in_cart"]]
    (example,) = examples(results, Dataset(known), known, lists, histories)
    shown = {name: [item.title for item in items] for name, items in example.columns.items()}
    assert (example.heading, shown) == (heading, columns | {"Recommended": ["a", "b"]})
    assert [item.hit for item in example.columns["Recommended"]] == [False, True]
    assert words in decision(results)["In plain figures"]


@pytest.mark.parametrize(
    ("columns", "facts", "expected"),
    [
        ({}, {}, ("user", "chose")),
        ({"basket": 1}, {}, ("customer", "bought")),
        ({"basket": 1}, {"is_anonymous": True}, ("order", "bought")),
        ({"basket": 1}, {"is_anonymous": True, "has_sessions": True}, ("session", "chose")),
        ({"value": 1}, {"target_events": ["view"]}, ("user", "chose")),
        ({}, {"target_events": ["purchase"]}, ("customer", "bought")),
    ],
)
def test_buying_is_spoken_of_only_where_the_log_shows_it(columns, facts, expected):
    rows = pd.DataFrame({"user": [1], "item": 1, **columns})
    assert Audience.of(Dataset(rows, **facts)) == Audience(*expected)


def test_every_model_and_metric_has_a_plain_phrase():
    assert set(registry.MODELS) <= set(MODELS)
    assert all(map(metric_meaning, BUILT_IN))


def test_plain_numbers_keep_what_sets_them_apart():
    assert in_a_hundred([0.621, 0.478]) == ["62", "48"]
    assert in_a_hundred([0.621, 0.618]) == ["62.1", "61.8"]
    assert in_a_hundred([0.014, 0.004]) == ["1.4", "0.4"]
    assert period("2011-12-26", "2012-01-09") == "26 December 2011 to 8 January 2012"
    assert period("2011-12-26T06:00", "2011-12-27").endswith("06:00 to 27 December 2011 00:00")


@pytest.mark.parametrize(
    ("baseline", "words"),
    [(0.1, "200.0% better"), (0.31, "not clearly better"), (0.4, "clearly worse")],
)
def test_a_choice_that_the_test_contradicts_is_flagged(baseline, words):
    results = section(ease=0.3, popular=baseline)
    assert decision(results)["Against the baseline"].startswith(f"ease is {words} than popular")
    warned = decision(results)["Recommendation"].startswith("Do not ship on this evidence")
    assert warned == (baseline == 0.4)


def test_the_cheapest_is_of_those_that_are_not_clearly_worse():
    verdict = decision(section(caser=0.3, ials=0.305, ease=0.2, popular=0.1))
    assert verdict["Not clearly worse"].startswith("ials. ials leads on the test rows, within")
    assert verdict["Cheapest of those"].startswith(
        "ials, which trains in 6.0 s against caser's 120"
    )


def test_a_clear_winner_has_no_rivals_and_a_lone_baseline_no_gain():
    verdict = decision(section(caser=0.3, popular=0.1))
    assert verdict["Not clearly worse"] == "Every other model is clearly worse."
    assert "Cheapest of those" not in verdict
    assert (
        decision(section(popular=0.1))["Against the baseline"]
        == "popular is itself the strongest baseline."
    )
    assert "against" not in decision(section(popular=0.1))["In plain figures"]


@pytest.mark.parametrize(
    ("scores", "incumbent", "opening", "change"),
    [
        ({"ease": 0.3, "ials": 0.2}, "ials", "Switch to ease.", "gain 0.1000"),
        ({"ease": 0.2, "ials": 0.3}, "ials", "Keep what you have.", "lose 0.1000"),
        ({"ease": 0.3, "ials": 0.2}, "ease", "Keep what you have.", "lose 0.1000"),
        ({"ease": 0.3, "ials": 0.305}, "ials", "No clear difference between", "lose 0.0050"),
        ({"ease": 0.3, "ials": 0.305}, "ease", "No clear difference between", "gain 0.0050"),
        ({"ease": 0.2, "ials": 0.3}, "ease", "No clear difference. Validation", "gain 0.1000"),
    ],
)
def test_a_switch_needs_both_validation_and_the_test(scores, incumbent, opening, change):
    sentence = decision(having(section(**scores), incumbent))["Against your system"]
    assert sentence.startswith(opening)
    assert change in sentence
