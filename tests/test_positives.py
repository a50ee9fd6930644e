"""Low ratings, the fallback and given test files, on simulated logs whose answers are known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import frame
from recolab import InputError, TrainingError
from recolab.data.dataset import Dataset
from recolab.pipeline.split_options import SplitOptions
from recolab.pipeline.steps.split import Parts, split
from recolab.serving.answers import Answers
from recolab.serving.messages import Recommend

HATED = [901, 902, 903]


@pytest.fixture(scope="module")
def reviews():
    """Each user likes items of their own kind, and gives one star to two of the hated ones."""
    rng, rows = np.random.default_rng(0), []
    for user in range(80):
        liked = [(item, rng.integers(3, 6)) for item in rng.permutation(10)[:5] * 4 + user % 4]
        hated = [(item, 1) for item in rng.permutation(HATED)[:2]]
        for step, (item, rating) in enumerate(rng.permutation(liked + hated)):
            rows.append((user, item, rating, 1_600_000_000 + 3600 * step + user))
    return frame(*rows)


def cut(rows, task, test=None, name=None, allow_seen=False, **options):
    for folder in ("validated", "split"):
        Path(folder).mkdir()
    recolab.read(rows, **options).save(Path("validated/dataset"))
    if test is not None:
        recolab.read(test, **options).save(Path("validated/dataset/test"))
    asked = SplitOptions(split=name, allow_seen=allow_seen)
    split(Path("split"), Path("validated"), task, asked, 0, (1, 1))
    return Parts.load(Path("split")), json.loads(Path("split/split.json").read_text())


@pytest.mark.parametrize(
    ("name", "task"),
    [("ease", "ranking"), ("popular", "ranking"), ("mf", "ranking"), ("mf", "rating")],
)
def test_an_item_that_everyone_rated_low_heads_no_list(reviews, name, task):
    lists = recolab.fit(name, reviews, task).recommend([*range(80), "stranger"], k=3)
    assert len(lists) == 3 * 81
    assert not lists["item"].isin(HATED).any()


def test_positive_all_gives_the_literatures_rule_which_named_datasets_bring(reviews, movielens):
    model = recolab.fit("popular", recolab.read(reviews, positive="all"))
    assert set(model.recommend(["stranger"], k=3)["item"]) == set(HATED)
    assert len(recolab.fit("popular", movielens).model.data) == 100_000
    assert len(recolab.fit("popular", movielens.interactions).model.data) == 82_520


def test_a_low_rating_makes_its_item_seen_even_for_a_user_with_no_positive():
    rows = frame((1, "a", 5), (1, "b", 1), (2, "b", 5), (2, "c", 4), (3, "a", 2))
    recolab.fit("popular", rows).save("model")
    lists = recolab.load("model").recommend([1, 3]).groupby("user")["item"].agg(set)
    assert lists.to_dict() == {1: {"c"}, 3: {"b", "c"}}


def test_a_later_low_rating_withdraws_a_positive():
    rows = frame((1, "a", 5, 10), (1, "a", 1, 20), (1, "b", 1, 30), (1, "b", 5, 40))
    assert list(recolab.fit("popular", rows).recommend(["stranger"])["item"]) == ["b"]


@pytest.mark.parametrize(
    ("ratings", "options", "kept"),
    [
        ([1, 2, 3, 4, 5], {}, [3, 4, 5]),
        ([4, 5], {}, [4, 5]),
        ([4, 5, 6, 7], {"rating_range": (1, 10)}, [6, 7]),
        ([0.5, 2.5, 3, 5], {}, [3, 5]),
        ([-10, -0.5, 0, 10], {}, [0, 10]),
        ([0, 1], {}, [1]),
        ([1, np.nan, 5], {}, [np.nan, 5]),
    ],
)
def test_the_middle_is_that_of_the_scale(ratings, options, kept):
    rows = frame(*((0, f"rated {rating}", rating) for rating in ratings))
    listed = recolab.fit("popular", recolab.read(rows, **options)).recommend(["stranger"])
    assert set(listed["item"]) == {f"rated {rating}" for rating in kept}


def test_ratings_that_look_like_counts_are_refused_with_the_options_that_settle_it():
    counts = np.random.default_rng(0).geometric(0.3, 500)
    rows = frame(*((n % 50, n, count) for n, count in enumerate(counts)))
    with pytest.raises(InputError, match=r"may be counts.*--weight-col.*--positive all"):
        recolab.fit("popular", rows)
    assert len(recolab.fit("popular", recolab.read(rows, positive="all")).items) == 500
    assert recolab.fit("bias", rows).rule.positive is None


@pytest.mark.parametrize("positive", [None, 4])
@pytest.mark.parametrize("name", ["ease", "item-knn"])
def test_a_history_meets_the_rule_that_was_saved_with_the_model(log, name, positive):
    data = recolab.read(log, positive=positive)
    recolab.fit(name, data, "ranking", half_life="inf").save("model")  # the history has no times
    model, own = recolab.load("model"), log.loc[log["user"] == "u1", ["item", "rating"]]
    expected = list(model.recommend(["u1"], k=60)["item"])
    renamed = own.rename(columns={"rating": "Stars"})
    assert list(model.recommend(history=renamed, k=60)["item"]) == expected
    request = Recommend.model_validate({"history": own.to_dict("records"), "k": 60})
    reply = Answers(model, "model").recommend(request)
    assert [listed["item"] for listed in reply["items"]] == expected


def test_a_history_of_one_low_rating_gets_the_fallback_without_that_item(log):
    model = recolab.fit("ease", log)
    best = model.recommend(["stranger"], k=1)["item"].item()
    lists = model.recommend(history=pd.DataFrame({"item": [best], "rating": [1]}), k=60)
    assert lists["fallback"].all()
    assert best not in set(lists["item"])


def test_a_rule_on_any_column_applies_to_a_history(log):
    events = log[["user", "item"]].assign(event=np.where(log["rating"] > 3, "buy", "view"))
    model = recolab.fit("ease", recolab.read(events, positive="event=buy"))
    lists = model.recommend(history=events[events["user"] == "u1"].drop(columns="user"))
    assert list(lists["item"]) == list(model.recommend(["u1"])["item"])


def test_a_low_rating_is_no_target_and_no_row_is_lost(reviews):
    parts, facts = cut(reviews, "ranking", name="last")
    assert parts.test["rating"].min() == facts["threshold"] == 3
    assert sum(facts["rows"].values()) + facts["rows_left_out"] == len(reviews)
    assert facts["users_evaluated"] == (reviews.groupby("user")["rating"].last() >= 3).sum()


@pytest.mark.parametrize("task", ["ranking", "click"])
def test_the_test_rows_ratings_move_no_threshold_and_no_training_row(reviews, task, monkeypatch):
    before, facts = cut(reviews, task, name="last")
    monkeypatch.chdir("split")
    last = ~reviews["user"].duplicated(keep="last")
    after, other = cut(reviews.assign(rating=reviews["rating"].mask(last, 10)), task, name="last")
    assert facts["threshold"] == other["threshold"] == 3
    pd.testing.assert_frame_equal(before.known, after.known)


@pytest.mark.parametrize("task", ["ranking", "click"])
@pytest.mark.parametrize("allow_seen", [True, False])
@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "time"]])
def test_rows_of_a_test_file_never_stay_in_training(log, task, allow_seen, columns):
    test = log.groupby("user").tail(2)[columns]
    parts, facts = cut(log[columns], task, test, allow_seen=allow_seen)
    known = parts.known[parts.known["label"] == 1] if task == "click" else parts.known
    assert known.merge(test, on=["user", "item"]).empty
    assert (len(known), facts["rows_also_in_test"]) == (len(log) - len(test), len(test))


def test_an_earlier_purchase_of_a_test_item_stays_in_training(log):
    rows = log.drop(columns="rating")
    again = rows.groupby("user").tail(1).assign(time=1_700_000_000)
    parts, _ = cut(pd.concat([rows, again]), "ranking", again, allow_seen=True)
    assert len(parts.known) == len(rows)


@pytest.mark.parametrize(
    ("name", "task"), [("popular", "ranking"), ("ease", "ranking"), ("popular", "click")]
)
def test_one_user_cannot_put_an_item_at_the_top_of_the_fallback(name, task):
    rng = np.random.default_rng(0)
    items = rng.integers(20, size=3000)
    clicked = rng.random(3000) < np.where(items == 7, 0.8, 0.3)
    shown = pd.DataFrame({"user": rng.integers(300, size=3000), "item": items, "label": clicked})
    bot = pd.DataFrame({"user": -5, "item": [99] * 1000, "label": True})
    recolab.fit(name, pd.concat([shown, bot]), task).save("model")
    assert recolab.load("model").recommend(["stranger"], k=1)["item"].item() == 7


def test_a_model_that_was_saved_without_its_fallback_keeps_counting_rows():
    rows = frame((1, "a"), (2, "a"), *[(3, "b")] * 3, (4, "c"))
    recolab.fit("ease", Dataset(rows)).save("model")
    assert recolab.load("model").recommend(["stranger"], k=1)["item"].item() == "a"
    with np.load("model/history.npz") as arrays:
        released = {name: arrays[name] for name in arrays if not name.startswith("fallback_")}
    np.savez("model/history.npz", **released)
    recolab.load("model").save("again")
    assert recolab.load("again").recommend(["stranger"], k=1)["item"].item() == "b"


def test_an_item_with_no_neighbour_gets_the_marked_fallback(log):
    rows = pd.concat([log[["user", "item"]], frame(("loner", 77))])
    model = recolab.fit("item-knn", rows)
    alone, unknown = model.similar([77], k=2), model.similar(["new"], k=2)
    assert list(alone["similar"]) == list(unknown["similar"])
    assert list(alone["fallback"]) == [True, True]


@pytest.mark.parametrize(("name", "penalty"), [("ials", 0), ("ials", 1e4), ("ease", 1e12)])
def test_a_penalty_that_leaves_every_score_at_0_is_an_error(reviews, name, penalty):
    settings = {"epochs": 100} if name == "ials" else {}
    with pytest.raises(TrainingError, match="regularization"):
        recolab.fit(name, reviews, regularization=penalty, **settings)


@pytest.mark.parametrize("header", ["rating_stars", "customer_review_rating", "Overall Score"])
def test_the_rule_holds_under_other_headers_and_beside_a_label(reviews, header):
    rows = reviews.rename(columns={"rating": header})
    for log in (rows, reviews.assign(clicked=1)):
        assert not recolab.fit("popular", log).recommend(["x"])["item"].isin(HATED).any()


@pytest.mark.parametrize(
    "history",
    [
        {"item": [100, 101, 101], "rating": [5, 5, 1]},
        {"item": [100, 101], "rating": ["", "1,5"]},
        {"variant_id": [100, 101], "product_rating": [5, 1]},
        {"item": [100, 101], "rating": [5, 1], "label": 1, "delivery": "01/06/2024"},
    ],
)
def test_a_history_reads_alike_however_it_is_written(log, history):
    model = recolab.fit("ease", log)
    plain = model.recommend(history=pd.DataFrame({"item": [100, 101], "rating": [5, 1]}))
    pd.testing.assert_frame_equal(model.recommend(history=pd.DataFrame(history)), plain)


def test_everyone_in_a_history_gets_a_list(log):
    history = pd.DataFrame({"account_id": ["guest", "1", "2"], "item": 100, "qty": [1, -1, 1]})
    lists = recolab.fit("ease", log).recommend(history=history, k=1)
    assert lists[["user", "fallback"]].to_numpy().tolist() == [
        ["guest", False],
        ["1", True],
        ["2", False],
    ]
