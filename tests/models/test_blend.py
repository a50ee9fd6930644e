import numpy as np
import pandas as pd
import pytest

import recolab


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
        ({"members": []}, "at least 1"),
        ({"member_settings": {"mf": {}}}, "mf, which is not in members"),
        ({"member_settings": {"bfm": {"factors": 3}}}, "Did you mean 'n_factors'"),
    ],
)
def test_bad_members_are_named(log, settings, message):
    with pytest.raises(recolab.InputError, match=message):
        recolab.fit("blend", log, **settings)
