"""Context in ranking: how it is sampled, and when `fit` drops it."""

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import planted_showings, planted_tables
from recolab.training.trainer import Selection

NOISE = "c0,c1,c2,c3"


@pytest.fixture(scope="module")
def habits():
    """Each user returns to eight of 300 items, to some far more often. The context is noise."""
    rng = np.random.default_rng(0)
    own, users = rng.integers(300, size=(80, 8)), rng.integers(80, size=5000)
    places = np.minimum(rng.geometric(0.35, 5000) - 1, 7)
    context = {name: rng.choice(list("abcde"), 5000) for name in NOISE.split(",")}
    return recolab.read(
        pd.DataFrame({"user": users, "item": own[users, places], **context}), context_cols=NOISE
    )


def test_a_correction_is_the_log_of_how_much_rarer_an_unseen_negative_is(habits):
    model = recolab.fit("fm", habits, "ranking", epochs=1).model
    own, row = model.data.distinct.take(np.array([0])).items, np.array([0])
    drawn, corrections = model.corrected_negatives(row, 200_000, np.random.default_rng(0))
    is_own, n_unseen = np.isin(drawn, own), model.data.n_items - len(own)
    ratio = (is_own.sum() / (len(own) - 1)) / ((~is_own).sum() / n_unseen)
    assert not corrections[is_own].any()
    np.testing.assert_allclose(corrections[~is_own], np.log(ratio), atol=0.15)


def test_a_context_of_noise_changes_lists_less_with_dropout(habits):
    def changed(**settings):
        model = recolab.fit("fm", habits, "ranking", allow_seen=True, epochs=20, **settings)
        contexts = (dict.fromkeys(NOISE.split(","), value) for value in "ab")
        one, other = (model.recommend(range(80), 3, context=c)[["user", "item"]] for c in contexts)
        return 1 - len(one.merge(other)) / len(one)

    assert changed() < 0.75 * changed(context_dropout=0)


@pytest.mark.parametrize("has_attributes", [False, True])
def test_fit_drops_a_context_that_hurts_and_nothing_else(has_attributes, log):
    rng, tables = np.random.default_rng(0), planted_tables() if has_attributes else {}
    noise = {n: [f"v{v}" for v in rng.integers(150, size=len(log))] for n in NOISE.split(",")}
    data = recolab.read(log.assign(**noise), context_cols=NOISE, **tables)
    settings = {"regularization": 0.001, "feature_prior": 0, "max_epochs": 30}
    assert set(recolab.fit("fm", data, **settings).features) == {n[:-1] for n in tables}
    assert "context" in recolab.fit("fm", data, inputs="both", **settings).features


def test_fit_keeps_a_context_that_helps():
    data = recolab.read(planted_showings(), context_cols="hour")
    assert set(recolab.fit("fm", data, "ranking", max_epochs=15).features) == {"context"}


def test_the_error_of_a_gap_is_paired():
    one, other = Selection(influences=[5, -5, 1, -1]), Selection(influences=[4, -4, 2, -2])
    assert one.error_against(other) == pytest.approx(np.std([1, -1, -1, 1], ddof=1) / 2)
