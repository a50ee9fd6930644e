import pandas as pd
import pytest

from recolab.report.page import TaskSection

SPLIT = {
    "rows": {"validation": 40, "test": 700},
    "users_evaluated": 700,
    "repeat_targets": 0,
    "unlisted_targets": 0,
    "allow_seen": True,
    "parts_baskets": False,
}


def section(**scores):
    """With the models in their order on validation."""
    board = pd.DataFrame({"model": scores.keys(), "ndcg_at_10": scores.values()})
    board = board.assign(
        ndcg_at_10_low=board["ndcg_at_10"] - 0.02,
        ndcg_at_10_high=board["ndcg_at_10"] + 0.02,
        fallback_share=0,
    )
    return TaskSection("ranking", "ndcg_at_10", board, {}, SPLIT, "")


def test_the_chosen_model_is_set_against_the_stronger_baseline():
    assert section(ease=0.3, repeat=0.2, popular=0.1).baseline["model"] == "repeat"
    assert section(repeat=0.3, ease=0.2, popular=0.1).baseline["model"] == "popular"


@pytest.mark.parametrize(("baseline", "warned"), [(0.1, False), (0.31, False), (0.4, True)])
def test_a_choice_that_the_test_contradicts_is_flagged(baseline, warned):
    cautions = section(ease=0.3, popular=baseline).cautions
    assert any("clearly worse than the baseline" in text for text in cautions) == warned
