import math

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import planted_funnel, planted_shop
from recolab.training.trainer import Training

SHOP = planted_shop()
AGES = (SHOP["time"].max() - SHOP["time"]) / pd.Timedelta("1D")


def trend(half_life):
    return (
        (0.5 ** (AGES / half_life))
        .groupby([SHOP["item"], SHOP["user"]])
        .max()
        .groupby("item")
        .sum()
    )


def scores(model, user):
    return model.recommend([user], k=1000).set_index("item")["score"].astype(float).sort_index()


@pytest.mark.parametrize(("written", "days"), [(7, 7), ("36h", 1.5), ("inf", math.inf)])
def test_trending_counts_each_user_once_by_their_latest_event(written, days):
    recolab.fit("trending", SHOP, half_life=written, allow_seen=True).save("model")
    for user in (0, "stranger"):
        np.testing.assert_allclose(scores(recolab.load("model"), user), trend(days), atol=1e-4)


def test_repeat_adds_up_fading_purchases_ahead_of_the_trending_items():
    recolab.fit("repeat", SHOP, half_life=20).save("model")
    own = 1 + (0.5 ** (AGES / 20))[SHOP["user"] == 0].groupby(SHOP["item"]).sum()
    expected = (trend(20) / (trend(20).max() + 1)).add(own, fill_value=0)
    np.testing.assert_allclose(scores(recolab.load("model"), 0), expected, atol=1e-4)


def test_a_history_fades_by_its_own_times():
    model = recolab.fit("repeat", SHOP, half_life=7)
    history = pd.DataFrame({"item": ["case1"] * 3 + ["case2"]})
    dated = history.assign(time=["2023-01-01", "2023-02-01", "2023-03-01", "2024-05-01"])
    assert list(model.recommend(history=history, k=2)["item"]) == ["case1", "case2"]
    assert list(model.recommend(history=dated, k=2)["item"]) == ["case2", "case1"]


def test_the_half_life_is_short_where_bestsellers_change_and_long_where_they_do_not():
    assert recolab.fit("trending", SHOP).settings["half_life"] < 10
    rng = np.random.default_rng(0)
    steady = SHOP.assign(item=rng.zipf(1.3, len(SHOP)).clip(max=300))
    assert float(recolab.fit("trending", steady, allow_seen=True).settings["half_life"]) > 50


def test_a_stranger_gets_the_trending_items_wherever_there_are_dates():
    def firsts(name, rows):
        recolab.fit(name, rows, allow_seen=True).save("model")
        return list(recolab.load("model").recommend(["stranger"], k=3)["item"])

    assert firsts("ease", SHOP) == firsts("trending", SHOP) != firsts("popular", SHOP)
    assert firsts("ease", SHOP)[0] == "hit7"
    assert firsts("ease", SHOP.drop(columns="time")) == firsts("popular", SHOP)


def test_numbers_that_only_give_an_order_are_not_dates():
    with pytest.raises(recolab.InputError, match="it needs dates"):
        recolab.fit("trending", SHOP.assign(time=range(len(SHOP))))


def test_a_type_of_event_counts_by_its_weight():
    rows = planted_funnel()
    data = recolab.read(rows, event_weights="view=1,purchase=4")
    weights = rows["event"].map({"view": 1, "purchase": 4})
    expected = weights.groupby([rows["item"], rows["user"]]).max().groupby("item").sum()
    np.testing.assert_allclose(scores(recolab.fit("popular", data), "stranger"), expected)
    learned = recolab.fit("ials", data, epochs=1).model.data
    assert learned.weights.sum() == weights.sum()


@pytest.mark.parametrize(("split", "is_cut_in_time"), [(None, False), ("time", True)])
def test_a_lone_fit_chooses_its_epoch_on_the_split_that_it_is_given(
    split, is_cut_in_time, monkeypatch
):
    select, held = Training.select, []
    monkeypatch.setattr(
        "recolab.training.trainer.Training.select",
        lambda training, window: held.append(window) or select(training, window),
    )
    recolab.fit("ials", SHOP, split=split, max_epochs=2)
    assert (held[0].train["time"].max() < held[0].validation["time"].min()) == is_cut_in_time
    with pytest.raises(recolab.InputError, match="Did you mean 'time'"):
        recolab.fit("ials", SHOP, split="times")


@pytest.mark.parametrize("name", ["trending", "ease"])
@pytest.mark.parametrize("k", [3, 1000])
def test_many_lists_of_bestsellers_at_once_equal_those_of_a_few_at_a_time(name, k):
    users = [*range(150), *range(1000, 1150)]
    model = recolab.fit(name, SHOP).extend(items=pd.DataFrame({"item": ["unsold"]}))
    exclude = {user: ["hit7", f"case{user % 20}"] for user in users[::2]}
    for candidates in (None, ["unsold", *SHOP["item"].unique()[::2]]):
        parts = (
            model.recommend(users[n : n + 50], k, candidates, exclude=exclude)
            for n in range(0, 300, 50)
        )
        expected = pd.concat(parts, ignore_index=True)
        pd.testing.assert_frame_equal(
            model.recommend(users, k, candidates, exclude=exclude), expected
        )


def test_a_member_of_a_blend_gets_the_half_life_that_it_would_alone():
    recolab.fit("blend", SHOP, members=["ease", "trending"], split="time").save("model")
    member = recolab.load("model").model.members["trending"].model
    assert member.half_life == recolab.fit("trending", SHOP).settings["half_life"] < 10


def test_one_mistyped_year_does_not_make_every_other_row_old():
    stray = pd.concat([SHOP, SHOP[:1].assign(time=pd.Timestamp("2025-04-01"), order_id=999_999)])
    for name in ("trending", "repeat", "ease"):
        clean, spoiled = (
            recolab.fit(name, rows).recommend(["new", 7], 2) for rows in (SHOP, stray)
        )
        assert list(spoiled["item"]) == list(clean["item"])
