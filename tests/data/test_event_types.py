"""Views, carts and purchases: finding their column, and how each type counts."""

import pandas as pd
import pytest

import recolab
from planted import read_text
from recolab import InputError


def log(*types, header="event", **columns):
    return pd.DataFrame({"user": 1, "item": range(2 * len(types)), header: types * 2, **columns})


@pytest.mark.parametrize("header", ["event", "Event Type", "behavior_type", "type", "Ereignis"])
@pytest.mark.parametrize(
    "types",
    [
        ("view", "addtocart", "transaction"),
        (" PV", "Fav ", "BUY"),
        ("view_item", "begin_checkout", "purchase"),
        ("Product Viewed", "Product Added", "Order Completed"),
    ],
)
def test_the_usual_words_need_no_option(header, types):
    data = recolab.read(log(*types, header=header))
    names = [name.strip().lower() for name in types]
    assert list(data.interactions["event"]) == names * 2
    assert data.interactions["event"].dtype == "str"
    assert data.event_weights == dict(zip(names, (1, 3, 10), strict=True))
    assert data.target_events == names[2:]
    assert sum("--event-weights" in note for note in data.notes) == 1


def test_one_purchase_after_many_views_is_found():
    rows = pd.DataFrame({"user": 1, "item": range(9001), "type": ["view"] * 9000 + ["buy"]})
    assert recolab.read(rows).target_events == ["buy"]


def test_events_in_the_place_of_ratings_are_found_without_a_header():
    data = read_text("1,7,view,1700000000\n1,8,buy,1700000500\n2,8,view,1700000900\n")
    assert list(data.interactions) == ["user", "item", "time", "event"]


@pytest.mark.parametrize("types", [("view", "share", "purchase"), (1, 2, 4), ("lesen", "kaufen")])
def test_unknown_types_stop_the_run(types):
    with pytest.raises(InputError, match=r"--event-weights.*--target-events.*--event-col none"):
        recolab.read(log(*types))
    assert "event" not in recolab.read(log(*types), event_col="none").interactions


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (log("share", "share"), {}),
        (log(*range(30)), {}),
        (log("book", "film", header="type"), {}),
        (log("view", "buy"), {"positive": "event=buy"}),
        (log("view", "buy"), {"context_cols": "event"}),
        (log("view", "share"), {"where": "event=share"}),
        (log("app", "web", rating=[1, 2, 3, 4]), {}),
        (log("view", "buy", clicked=[0, 1, 1, 1]), {}),
    ],
)
def test_a_column_that_says_nothing_or_has_another_use_holds_no_events(rows, options):
    data = recolab.read(rows, **options)
    assert "event" not in data.interactions
    assert (data.event_weights, data.target_events) == ({}, [])


def test_a_rated_log_has_events_on_request_or_if_some_rows_have_no_rating():
    assert recolab.read(log("view", "buy", rating=[None, 2, None, 4])).target_events == ["buy"]
    assert recolab.read(log("view", "buy", rating=[1, 2, 3, 4]), event_col="event").target_events


@pytest.mark.parametrize(
    "weights", ["1=0.5, 2=0,4=8", {1: 0.5, 2: 0, 4: 8}, ["1=.5", "2=0", "4=8"]]
)
def test_weights_are_text_or_a_dict_and_0_leaves_rows_out(weights):
    data = recolab.read(log(1, 2, 4, qty=2), event_weights=weights, max_set_aside=0)
    assert (data.event_weights, data.target_events) == ({"1": 0.5, "4": 8}, ["4"])
    assert list(data.interactions["weight"]) == [2] * 4
    assert "Rows left out because their event type weighs 0: 2." in data.notes


def test_targets_alone_weigh_as_purchases():
    data = recolab.read(log("read", "cart", "lend", header="what"), target_events="Lend,x")
    assert data.event_weights == {"read": 1, "cart": 3, "lend": 10}
    assert "These event types were named but are in no row: 'x'." in data.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_weights": "view=1,bye=5"}, "no weight: 'buy'"),
        ({"event_weights": "view=1,buy=-5"}, "0 or more"),
        ({"event_weights": "view=1,5,buy"}, "0 or more"),
        ({"event_weights": "view=1,View=2"}, "one number"),
        ({"event_weights": "view=0,buy=0"}, "only types with a weight of 0"),
        ({"event_weights": "view=1,buy=0", "target_events": "buy"}, "a weight above 0"),
        ({"target_events": "bye"}, "Its types are 'buy', 'view'"),
        ({"target_events": "buy", "event_col": "none"}, "no column of event types"),
        ({"positive": "event=buy", "event_col": "event"}, "both name 'event'"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        recolab.read(log("view", "buy"), **options)


def test_only_rows_with_a_user_and_an_item_need_a_known_type():
    data = read_text(
        "user,item,event\n1,,login\n1,a,view\nuser,item,event\n1,a,buy\n2,a,buy\n2,b,\n"
    )
    assert list(data.set_aside["reason"]) == ["no item", "a repeated header", "no event"]


def test_a_view_needs_no_quantity_and_a_return_cancels_only_purchases():
    data = read_text(
        "user,item,event,quantity,date\n"
        "1,a,purchase,5,2024-01-01\n"
        "1,a,view,0,2024-01-02\n"
        "1,a,view,,2024-01-03\n"
        "1,a,cart,2,2024-01-04\n"
        "1,a,cart,-1,2024-01-05\n"
        "1,a,remove_from_cart,-1,2024-01-05\n"
        "1,a,purchase,-1,2024-01-06\n"
        "1,a,refund,2,2024-01-07\n"
    )
    assert list(data.interactions["weight"]) == [2, 1, 1, 2]
