import numpy as np
import pandas as pd
import pytest

from recolab.evaluation.significance import significance_tests
from recolab.metrics.estimate import Estimate
from recolab.metrics.registry import Metric
from recolab.report.decision import cautions, decision
from recolab.report.section import TaskSection

SPLIT = {
    "rows": {"validation": 40, "test": 700},
    "users_evaluated": 700,
    "repeat_targets": 0,
    "unlisted_targets": 0,
    "allow_seen": True,
    "parts_baskets": False,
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
        ndcg_at_10_low=board["ndcg_at_10"] - 0.02, ndcg_at_10_high=board["ndcg_at_10"] + 0.02
    )
    costs = {name: {"fit_seconds": SECONDS[name], "list_milliseconds": 1} for name in scores}
    return TaskSection("ranking", Metric("ndcg_at_10"), board, {}, SPLIT, "", costs=costs)


def test_the_chosen_model_is_set_against_the_stronger_baseline():
    assert section(ease=0.3, repeat=0.2, popular=0.1).baseline["model"] == "repeat"
    assert section(repeat=0.3, ease=0.2, popular=0.1).baseline["model"] == "popular"


@pytest.mark.parametrize(
    ("baseline", "words"),
    [(0.1, "200.0% better"), (0.31, "Not clearly better"), (0.4, "Clearly worse")],
)
def test_a_choice_that_the_test_contradicts_is_flagged(baseline, words):
    results = section(ease=0.3, popular=baseline)
    assert decision(results)["Against the baseline"].startswith(f"{words} than popular")
    warned = any("clearly worse than the baseline" in text for text in cautions(results))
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
    assert decision(section(popular=0.1))["Against the baseline"] == "It is the baseline."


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
    board = (results := section(**scores)).leaderboard
    board["incumbent"], board["chosen"] = board["model"] == incumbent, board.index == 0
    heading, sentence = next(iter(decision(results).items()))
    assert heading == "Against your system"
    assert sentence.startswith(opening)
    assert change in sentence
