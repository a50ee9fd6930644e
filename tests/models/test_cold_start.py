"""Models that learn from attributes and context, and what the others say instead."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import recolab
from planted import frame, planted_showings, planted_tables
from recolab import FallbackWarning, InputError
from recolab.models import registry

LEARNERS = [
    (name, task)
    for name in registry.MODELS
    for task in registry.model_class(name).configs
    if registry.traits(name).learns_from
]
# One of each club, in the clubs' order, and one of each that only the tables have.
USERS, ITEMS = ["u0", "u1", "u2", "u3"], [160, 175, 190, 205]
LATER = planted_tables(users=range(200, 204), items=range(220, 280, 15))


def fit(name, task, data, **settings):
    usual = {"content": {}, "blend": {"members": ["fm", "item-knn"]}, "fm": {"epochs": 40}}
    usual |= {"bfm": {"epochs": 60}, "ranker": {"n_trees": 30}}
    return recolab.fit(name, data, task, **usual.get(name, {"epochs": 12}) | settings)


@pytest.fixture(scope="module")
def data(log):
    return recolab.read(log, **planted_tables(range(124), [*range(100, 160), *ITEMS]))


@pytest.fixture(scope="module", params=LEARNERS, ids="-".join)
def model(request, data):
    return fit(*request.param, data)


def club(items):
    return list((np.asarray(items) - 100) // 15 % 4)


def test_items_and_users_of_the_tables_alone_are_served(model):
    lists = model.recommend(USERS, k=1, candidates=ITEMS)
    assert list(lists["item"]) == ITEMS
    new = model.recommend(["u120", "u121", "u122", "u123"], k=3)
    assert club(new["item"]) == list(np.repeat(range(4), 3))
    assert not pd.concat([lists, new])["fallback"].any()


def test_a_saved_model_serves_those_who_come_later(model):
    model.save("model")
    grown = recolab.load("model").extend(**LATER)
    users, items = LATER["users"]["user"], LATER["items"]["item"]
    lists = grown.recommend(users, k=4, candidates=items)
    assert list(lists.loc[lists["rank"] == 1, "item"]) == list(items)
    assert not lists["fallback"].any()
    assert club(grown.similar(items[1], k=3)["similar"]) == [1, 1, 1]
    if model.task != "rating":  # whose predictions are clipped
        np.testing.assert_allclose(grown.predict(lists), lists["score"], atol=1e-4)

    known = frame(("u1", 100), ("u2", 131))
    np.testing.assert_allclose(grown.predict(known), model.predict(known), atol=1e-5)
    grown.save("model")
    assert_frame_equal(recolab.load("model").recommend(users, 4, items), lists)


def test_extending_leaves_the_model_as_it_was(model):
    before = model.recommend(USERS)
    moved = model.extend(items=pd.DataFrame({"Item ID": ["160"], "SHELF": "opera", "size": 6}))
    assert moved.predict(frame(("u1", 160)))[0] > model.predict(frame(("u1", 160)))[0]
    assert_frame_equal(model.recommend(USERS), before)
    assert model.extend(**LATER).is_fallback(frame(("u200", 220))) == [False]
    assert model.is_fallback(frame(("u200", 220))) == [True]


def test_a_newcomer_of_whom_nothing_is_understood_falls_back_aloud(model):
    with pytest.warns(FallbackWarning, match="met no hobby such as 'golf'"):
        grown = model.extend(users=pd.DataFrame({"user": ["a", "b"], "hobby": ["golf", "chess"]}))
    assert list(grown.recommend(["a", "b"], k=1)["fallback"]) == [True, False]
    with pytest.warns(FallbackWarning, match="not given: shelf, size"):
        grown = model.extend(items=pd.DataFrame({"item": ["bare"]}))
    lists = grown.recommend(["u0"], candidates=["bare", 160])
    assert lists[["item", "fallback"]].to_numpy().tolist() == [[160, False], ["bare", True]]


@pytest.mark.parametrize(
    ("name", "task"), [("ease", "ranking"), ("mf", "rating"), ("pmf", "rating")]
)
def test_a_model_that_cannot_use_attributes_marks_its_fallback(name, task, data, log):
    model, plain = recolab.fit(name, data, task).extend(**LATER), recolab.fit(name, log, task)
    lists, without = model.recommend(["u0"], k=100), plain.recommend(["u0"], k=100)
    assert_frame_equal(lists[: len(without)], without)
    assert set(lists["item"][lists["fallback"]]) == {*ITEMS, *LATER["items"]["item"]}
    assert model.recommend(["u200"])["fallback"].all()
    assert model.recommend(history=pd.DataFrame({"item": [220]}))["fallback"].all()
    assert 220 not in set(model.recommend(history=pd.DataFrame({"item": [100, 220]}), k=99)["item"])
    pairs = frame(("u0", 220), ("u200", 100))
    with pytest.warns(FallbackWarning, match="2 of 2"):
        np.testing.assert_array_equal(model.predict(pairs), plain.predict(pairs))


@pytest.mark.parametrize(
    ("name", "task"), [("content", "ranking"), ("fm", "ranking"), ("fm", "rating")]
)
def test_a_history_of_new_items_outweighs_the_users_attributes(name, task, data):
    model = fit(name, task, data).extend(items=planted_tables(items=range(220, 250))["items"])
    history = pd.DataFrame({"user": "u120", "item": range(225, 245), "rating": [1] * 10 + [5] * 10})
    history = history if task == "rating" else history[10:]
    assert club(model.recommend(["u120"], k=1)["item"]) == [0]
    assert club(model.recommend(history=history, k=1)["item"]) == [1]


@pytest.mark.parametrize("name", ["fm", "neumf"])
def test_on_features_alone_items_that_look_alike_score_alike(name, data):
    model = fit(name, "ranking", data, inputs="features")
    first, alike, unlike = model.predict(frame(("u0", 100), ("u0", 107), ("u0", 121)))
    assert first == pytest.approx(alike, abs=1e-5)
    assert first > unlike


def test_on_ids_alone_the_attributes_play_no_part(data, log):
    model, plain = fit("fm", "ranking", data, inputs="ids"), fit("fm", "ranking", log)
    assert_frame_equal(model.recommend(USERS), plain.recommend(USERS))
    assert model.features == {}


def test_content_needs_attributes_and_makes_do_with_the_users(log):
    with pytest.raises(InputError, match="--items and --users"):
        recolab.fit("content", log)
    model = recolab.fit("content", recolab.read(log, users=planted_tables(range(124))["users"]))
    assert club(model.recommend(["u2", "u121"], k=1)["item"]) == [2, 1]
    assert model.recommend(history=pd.DataFrame({"item": [101, 102]}))["fallback"].all()


def test_on_features_alone_the_undescribed_fall_back(log):
    data = recolab.read(log, **planted_tables(range(1, 120), range(101, 160)))
    model = fit("fm", "ranking", data, inputs="features", epochs=2)
    assert list(model.is_fallback(frame(("u0", 101), ("u1", 100), ("u1", 101)))) == [1, 1, 0]
    assert list(model.recommend(["u0", "u1"], k=1)["fallback"]) == [True, False]


@pytest.fixture(scope="module")
def showings():
    return recolab.read(planted_showings(), context_cols="hour")


@pytest.mark.parametrize(
    ("name", "task"),
    [("fm", "ranking"), ("fm", "click"), ("deepfm", "click"), ("neumf", "ranking")],
)
def test_a_list_follows_the_context_of_its_request(name, task, showings):
    fit(name, task, showings).save("model")
    model = recolab.load("model")

    def drinks(users, context):
        return list(model.recommend(users, k=2, context=context)["item"].str[:3])

    assert drinks([1], {"hour": 8}) == ["tea", "tea"]
    assert drinks([1], {"time": "2030-01-01 23:10"}) == ["win", "win"]
    assert drinks([1, 1], pd.DataFrame({"Hour": ["22", "8"]})) == ["win", "win", "tea", "tea"]
    evening = model.recommend([1], context={"hour": 22})
    np.testing.assert_allclose(model.predict(evening.assign(hour=22)), evening["score"], atol=1e-4)
    with pytest.warns(FallbackWarning, match="the usual one was taken: hour=") as caught:
        usual = model.recommend([1])
    stated = float(str(caught[0].message).rpartition("=")[2].rstrip("."))
    assert_frame_equal(usual, model.recommend([1], context={"hour": stated}))


def test_a_wrong_context_is_refused_or_ignored_aloud(showings):
    model = fit("fm", "click", showings, epochs=1)
    with pytest.raises(InputError, match="Did you mean 'hour'"):
        model.recommend([1], context={"houre": 8})
    with pytest.raises(InputError, match="needs 2"):
        model.recommend([1, 2], context=pd.DataFrame({"hour": [8]}))
    with pytest.raises(InputError, match="in the same order"):
        model.recommend([1, 2], context=pd.DataFrame({"user": [2, 1], "hour": [8, 22]}))
    with pytest.raises(InputError, match="time"):
        model.recommend([1], context={"time": "soon"})
    with pytest.warns(FallbackWarning, match="no hour such as 'noon'"):
        model.recommend([1], context={"hour": "noon"})
    with pytest.warns(FallbackWarning, match="ignores it"):
        recolab.fit("popular", showings).recommend([1], context={"hour": 8})


def test_clicks_are_chances_and_only_a_clicked_item_is_seen():
    showings = recolab.read(planted_showings(12_000), context_cols="hour")
    model, rows = recolab.fit("fm", showings, "click"), showings.interactions
    matched = rows["item"].str.startswith("tea") == (rows["hour"] == 8)
    chances = pd.Series(model.predict(rows)).groupby(matched).mean()
    assert list(chances) == pytest.approx([0.1, 0.7], abs=0.06)
    clicked = set(rows.query("user == 1 and label == 1")["item"])
    listed = set(model.recommend([1], k=99, context={"hour": 8})["item"])
    assert listed == set(rows["item"]) - clicked
    with pytest.warns(FallbackWarning, match="1 of 1"):
        unknown = model.predict(pd.DataFrame({"user": [1], "item": "milk", "hour": 8}))
    assert unknown[0] == pytest.approx(rows["label"].mean(), abs=1e-3)
