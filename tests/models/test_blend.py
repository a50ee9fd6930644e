import numpy as np
import pandas as pd
import pytest

import recolab
from planted import evaluated, planted_orders
from recolab.data.splits import hold_out
from recolab.evaluation.protocol import Protocol
from recolab.models import registry
from recolab.training.trainer import Training


def weights(blend):
    return dict(zip(blend.model.members, blend.model.weights, strict=True))


def test_a_rating_is_the_weighted_sum_of_members_fitted_on_all_rows(log):
    blend = recolab.fit("blend", log, members=["bias", "item-knn"])
    pairs = pd.DataFrame({"user": "u1", "item": range(100, 160)})
    users, items = blend.numbered(pairs)
    parts = []
    for name, weight in weights(blend).items():
        alone = recolab.fit(name, log)
        parts.append(weight * alone.model.score(alone.scorer.queries(users[:1]))[0, items])
    expected = np.clip(sum(parts) + blend.model.offset, 1, 5)
    np.testing.assert_allclose(blend.predict(pairs), expected, atol=1e-4)
    assert weights(blend)["item-knn"] > 0.8 > 0.2 > weights(blend)["bias"]


def test_a_member_that_learns_its_rows_by_heart_gets_no_credit_for_that(log):
    settings = {"svd": {"n_factors": 60}}  # the full rank
    blend = recolab.fit("blend", log, members=["svd", "item-knn"], member_settings=settings)
    assert weights(blend)["svd"] < 0.2


def test_in_ranking_the_weight_goes_to_the_member_that_finds_the_held_out_item(log):
    found = weights(recolab.fit("blend", log, "ranking", members=["popular", "ease"]))
    assert found["ease"] > 5 * found["popular"] > 0


def test_a_member_that_cannot_serve_a_new_user_leaves_it_to_the_others(log):
    history = pd.DataFrame({"item": range(101, 106)})
    blend = recolab.fit("blend", log, "ranking", members=["popular", "ease"])
    lists = [model.recommend(history=history) for model in (blend, recolab.fit("ease", log))]
    assert list(lists[0]["item"]) == list(lists[1]["item"])
    alone = recolab.fit("blend", log, "ranking", members="popular")
    assert alone.recommend(history=history)["fallback"].all()


def test_a_usual_member_that_does_not_suit_is_left_out_and_a_named_one_is_refused(log):
    timeless = log[["user", "item"]]
    assert list(weights(recolab.fit("blend", timeless, "ranking"))) == ["ease", "ials"]
    with pytest.raises(recolab.InputError, match=r"caser cannot be a member.*no times"):
        recolab.fit("blend", timeless, "ranking", members=["ease", "caser"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": ["mf", "blend"]}, "blend cannot be a member"),
        ({"members": ["ease"]}, "its member ease does not do rating"),
        ({"members": ["mff"]}, "Did you mean 'mf'"),
        ({"members": "mf", "member_settings": {"mf": {"propensity_weights": True}}}, "cannot take"),
        ({"members": []}, "at least 1"),
        ({"member_settings": {"mf": {}}}, "mf, which is not in members"),
        ({"member_settings": {"bfm": {"factors": 3}}}, "Did you mean 'n_factors'"),
    ],
)
def test_bad_members_are_named(log, settings, message):
    with pytest.raises(recolab.InputError, match=message):
        recolab.fit("blend", log, **settings)


def test_on_a_shops_baskets_it_is_as_good_as_its_best_member():
    data = recolab.read(planted_orders(n_customers=200), exclude_items=["POST"])
    rows = data.rows_for("ranking", 0)
    train, test = hold_out(rows, "last-basket", "ranking", np.random.default_rng(0))
    blend, repeat = (
        recolab.fit(name, recolab.read(train), allow_seen=True, **settings)
        for name, settings in (
            ("blend", {"members": ["popular", "ease", "repeat"]}),
            ("repeat", {}),
        )
    )
    ours, alone = (evaluated(m, train, test).estimates["ndcg_at_10"].value for m in (blend, repeat))
    assert ours > 0.98 * alone
    assert max(weights(blend), key=weights(blend).get) == "repeat"


@pytest.mark.parametrize("split", ["time", "last-basket", "new-users"])
def test_its_hold_out_is_cut_as_the_comparisons_test_rows_are(split, monkeypatch):
    data, cuts = recolab.read(planted_orders()), []
    monkeypatch.setattr(
        "recolab.data.splits.hold_out", lambda *given: cuts.append(given) or hold_out(*given)
    )
    config = registry.configure("blend", "ranking", {"members": ["ease", "repeat"]})
    protocol = Protocol("ranking", allow_seen=True, split=split, fraction=0.3)
    Training("blend", config, data, protocol, seed=0).fit(data.rows_for("ranking", 0), None)
    assert [(cut[1], cut[-1]) for cut in cuts] == [(split, 0.3)]


def test_a_member_that_beats_the_stacked_weights_gets_all_the_weight(log, monkeypatch):
    poor = np.array([1, 0.01])
    monkeypatch.setattr("recolab.ensembles.stacking._softmax_weights", lambda *_: poor)
    found = weights(recolab.fit("blend", log, "ranking", members=["popular", "ease"]))
    assert found == {"popular": pytest.approx(0, abs=1e-3), "ease": 1}
