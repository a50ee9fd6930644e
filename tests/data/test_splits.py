import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recolab
from planted import frame
from recolab.data.splits import check_split, fold, hold_out, labelled, untimed_split
from recolab.evaluation.protocol import Protocol
from recolab.evaluation.requests import requests_of

logs = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 9), st.just(3), st.integers(0, 12)), min_size=1
).map(lambda rows: recolab.read(frame(*rows), rating_col="rating"))


def cut(data, split, task="ranking"):
    return hold_out(data.rows_for(task, seed=0), split, task, np.random.default_rng(0))


@given(logs, st.sampled_from(["random", "last", "last-basket", "time"]))
def test_no_row_is_lost_or_doubled(data, split):
    kept, held = cut(data, split)
    assert sorted([*kept.index, *held.index]) == list(range(len(data.interactions)))


@given(logs, st.sampled_from(["random", "last", "last-basket", "time"]))
def test_no_pair_is_on_both_sides_of_a_rating_split(data, split):
    kept, held = cut(data, split, "rating")
    assert kept.merge(held, on=["user", "item"]).empty


@given(logs)
def test_the_time_split_sees_no_ones_future(data):
    kept, held = cut(data, "time")
    assert held.empty == (data.interactions["time"].nunique() == 1)
    assert held.empty or kept["time"].max() < held["time"].min()


@given(logs, st.sampled_from(["random", "last"]))
def test_every_user_with_two_rows_is_on_both_sides(data, split):
    kept, held = cut(data, split)
    rows = data.interactions["user"].value_counts()
    assert set(kept["user"]) == set(rows.index)
    assert set(held["user"]) == set(rows.index[rows > 1])


def test_last_holds_out_the_latest_event():
    _, held = cut(
        recolab.read(frame((1, "new", 3, 20), (1, "old", 3, 10), (2, "only", 3, 5))), "last"
    )
    assert list(held["item"]) == ["new"]


def test_equal_times_do_not_follow_the_files_order_unless_asked():
    rows = frame(*((user, item, 3, 0) for user in range(200) for item in range(10)))
    assert cut(recolab.read(rows), "last")[1]["item"].value_counts().max() < 40
    assert set(cut(recolab.read(rows, order="file"), "last")[1]["item"]) == {9}


def test_the_order_of_a_files_rows_does_not_change_the_split(log):
    shuffled = log.sample(frac=1, random_state=1)
    held, again = (cut(recolab.read(rows), "random", "rating")[1] for rows in (log, shuffled))
    pd.testing.assert_frame_equal(held, again)


@pytest.mark.parametrize("split", ["last", "time"])
def test_splits_by_order_are_refused_without_one(split):
    with pytest.raises(recolab.InputError, match="--order file"):
        check_split(split, recolab.read(frame((1, 2))))


def test_a_repeat_is_a_target_only_if_seen_items_are_allowed():
    held, known = frame((1, "a"), (1, "b")), frame((1, "a"), (2, "b"))
    for allow_seen, items in ((False, ["b"]), (True, ["a", "b"])):
        requests = requests_of(held, known, Protocol("ranking", allow_seen))
        assert list(requests.targets["item"]) == items


def test_equal_times_keep_the_files_order_when_it_is_vouched_for():
    times = np.random.default_rng(0).integers(20, size=500)
    rows = pd.DataFrame({"user": 1, "item": range(500), "time": times})
    ordered = recolab.read(rows, order="file").in_order(seed=0)
    assert list(ordered["item"]) == list(np.argsort(times, kind="stable"))


@given(logs, st.sampled_from(["random", "last-basket", "time"]))
def test_no_invoice_is_on_both_sides(data, split):
    rows = data.interactions  # an invoice's lines may be rung up at different times
    invoices = rows["user"] * 100 + rows["time"].dt.second // 3 + 1
    kept, held = cut(recolab.read(rows.assign(invoice=invoices)), split)
    assert not set(kept["basket"]) & set(held["basket"])


@given(logs)
def test_with_no_invoices_the_last_basket_is_a_users_last_instant(data):
    rows = data.rows_for("ranking", seed=0)
    times = rows.groupby("user")["time"]
    is_last = (rows["time"] == times.transform("max")) & (times.transform("nunique") > 1)
    assert list(cut(data, "last-basket")[1].index) == list(rows.index[is_last])


@pytest.mark.parametrize(
    ("rows_at_once", "options", "split"),
    [
        (1, {}, "last"),
        (4, {}, "last-basket"),
        (2, {}, "last-basket"),
        (4, {"order": "file"}, "last"),
        (12, {}, "last"),
    ],
)
def test_mostly_equal_times_are_taken_for_baskets(rows_at_once, options, split):
    data = recolab.read(frame(*((1, n, 3, n // rows_at_once) for n in range(12))), **options)
    assert untimed_split("ranking", data, data.rows_for("ranking", seed=0)) == split


@given(logs, st.sampled_from(["user", "item"]))
def test_a_newcomer_has_no_row_in_training(data, role):
    kept, held = cut(data, f"new-{role}s")
    assert len(kept) + len(held) == len(data.interactions)
    assert len(held)
    assert not set(held[role]) & set(kept[role])


def test_a_click_is_a_label_or_a_high_rating():
    def labels(log, **options):
        data = recolab.read(log, order="file", **options)
        return list(labelled([data.rows_for("click", 0)], data, "click", "random", 0)[0]["label"])

    rated = frame((0, "a", 1), (0, "b", 3), (0, "c", 4), (1, "a", 1), (1, "a", 5))
    assert labels(rated) == [0, 0, 1, 1]
    with pytest.raises(recolab.InputError, match="--positive"):
        labels(rated.assign(rating=[1, 2, 2, 1, 2]), rating_range=(1, 5))
    assert labels(rated, positive=3) == [0, 1, 1, 1]
    assert labels(rated[["user", "item"]].assign(click=[1, 0, 0, 0, 1])) == [1, 0, 0, 0, 1]


def test_a_label_brings_the_click_task():
    shown = frame(*((0, item) for item in "abcd"))
    assert recolab.read(shown.assign(click=[1, 1, 1, 0])).tasks == ("ranking", "click")
    assert recolab.read(shown.assign(click=[1, 0, 0, 0])).tasks == ("click",)
    assert recolab.read(shown.assign(click=1)).tasks == ("ranking",)


def test_sampled_negatives_avoid_the_users_items_and_know_of_no_later_part(log):
    data = recolab.read(log, rating_col="none", negatives=3)
    train, test = cut(data, "random", "click")
    filled = labelled([train, test], data, "click", "random", seed=0)
    for rows, own, barred in zip(filled, (train, test), (train, log), strict=True):
        assert list(rows["label"]) == [1, 0, 0, 0] * len(own)
        assert rows[rows["label"] == 0].merge(barred, on=["user", "item"]).empty
    alone = labelled([train, test[:1]], data, "click", "random", seed=0)[0]
    pd.testing.assert_frame_equal(alone, filled[0])


@given(logs, st.sampled_from(["rating", "ranking"]), st.booleans())
def test_folds_test_each_row_once_and_part_no_basket(data, task, baskets):
    rows = data.rows_for(task, seed=0)
    rows = rows.assign(basket=rows["time"] if baskets else rows.index)
    folds = [fold(rows, task, np.random.default_rng(0), 3, number) for number in (1, 2, 3)]
    alone = rows.groupby("user")["basket"].transform("nunique").eq(1) & (task == "ranking")
    assert sorted(pd.concat(test for _, test in folds).index) == sorted(rows.index[~alone])
    for known, test in folds:
        assert len(known) + len(test) == len(rows)
        assert known.merge(test, on=["user", "basket"]).empty
        assert task == "rating" or set(test["user"]) <= set(known["user"])


@pytest.mark.parametrize("split", ["random", "last", "kfold"])
def test_an_event_that_was_logged_under_two_ids_stays_on_one_side(log, split):
    twice = pd.concat([log, log]).drop(columns="rating")
    rows = recolab.read(twice.assign(event_id=range(7, 7 + 3 * len(twice), 3))).rows_for("click", 0)
    rng = np.random.default_rng(0)
    kept, held = (
        fold(rows, "click", rng, 3, 1) if split == "kfold" else hold_out(rows, split, "click", rng)
    )
    assert len(kept) + len(held) == len(twice) > len(kept)
    assert kept.merge(held, on=["user", "item", "time"]).empty
