"""What values mean, which rows count, and which are set aside."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import frame, read_text
from recolab import InputError

ORDERS = """\
InvoiceNo,StockCode,Description,Quantity,InvoiceDate,CustomerID,Country
1,A,Lamp,2,2024-01-05 10:00,7.0,France
1,POST,Postage,1,2024-01-05 10:00,7.0,France
2,B,Mug,6,2024-02-05 10:00,8.0,Spain
3,B,=1+1,1,2024-02-06 10:00,,Spain
C4,A,Lamp,-2,2024-02-07 10:00,7.0,France
5,A,Lamp,,2024-03-05 10:00,8.0,Spain
"""


def items(text, **options):
    return list(read_text(text, **options).interactions["item"])


def test_a_quantity_is_a_weight_unless_the_user_says_otherwise():
    data = read_text(ORDERS)
    assert data.tasks == ("ranking",)
    assert list(data.interactions["weight"]) == [0, 1, 6, 1]  # the first was returned
    assert data.item_text("title")["A"] == "Lamp"
    assert read_text(ORDERS, rating_col="Quantity").tasks == ("rating", "ranking")
    assert "weight" not in read_text(ORDERS, weight_col="none").interactions


def test_unusable_rows_are_set_aside_with_their_lines_and_reasons():
    data = read_text(ORDERS)
    assert data.set_aside[["place", "reason", "InvoiceNo"]].to_numpy().tolist() == [
        ["line 5", "no user", "3"],
        ["line 6", "a return", "C4"],
    ]
    assert "Set aside 2 of 6 rows" in " ".join(data.notes)


def test_lines_are_counted_through_a_value_that_spans_them():
    data = read_text('user,item,say\n1,2,"One, 2,\nthen 1, 2, 3"\n,3,ok\n')
    assert list(data.set_aside["place"]) == ["line 4"]


def test_pasted_exports_lose_their_second_header_and_ruled_lines():
    data = read_text("user,item\n----,----\n1,2\nuser,item\n3,4\n")
    assert data.interactions.to_dict("list") == {"user": [1, 3], "item": [2, 4]}


def test_too_many_unusable_rows_are_refused():
    with pytest.raises(InputError, match=r"(?s)2 of 6 rows.*at most 30%.*line 5"):
        read_text(ORDERS, max_set_aside=0.3)


def test_the_file_of_rows_set_aside_holds_no_formula(cli, log):
    rows = log.assign(quantity=1, note="fine").drop(columns="rating")
    rows.loc[:1, ["quantity", "note"]] = [[-2, "=1+1"], [-3, "@SUM(A1)"]]
    rows.to_csv("orders.csv", index=False)
    status, out, _ = cli("inspect", "orders.csv")
    path = out.partition("with reasons: ")[2].partition("\n")[0]
    assert status == 0
    assert pd.read_csv(path)[["place", "reason", "quantity", "note"]].to_numpy().tolist() == [
        ["line 2", "a return", -2, "'=1+1"],
        ["line 3", "a return", -3, "'@SUM(A1)"],
    ]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"where": "country=france"}, ["A", "POST"]),
        ({"where": "Country!=France,Italy"}, ["B", "A"]),
        ({"where": ["Quantity>=2", "InvoiceDate<2024-02-01"]}, ["A"]),
        ({"where": "InvoiceDate<=2024-02-05"}, ["A", "POST", "B"]),
        ({"where": "InvoiceDate=2024-02-05"}, ["B"]),
        ({"exclude_items": "POST,B"}, ["A", "A"]),
        ({"min_item_rows": 2}, ["A", "A"]),
    ],
)
def test_filters(options, kept):
    assert items(ORDERS, **options) == kept


def test_numbers_are_compared_as_numbers_and_ids_as_text():
    text = "user;item;price\n7;a;0,00\n007;b;0,50\n8;c;3,5\n"
    assert items(text, where="price!=0") == ["b", "c"]
    assert items(text, where="price=0.5") == ["b"]
    assert items(text, where="user=7") == ["a"]
    with pytest.raises(InputError, match="one number or two"):
        read_text(text, positive="price=3,5")


def test_a_value_that_is_in_no_row_is_mentioned():
    assert "No row has the 'Span'" in " ".join(read_text(ORDERS, where="Country=France,Span").notes)


def test_minimum_counts_hold_together():
    rows = frame((1, "a"), (1, "b"), (2, "a"), (2, "b"), (3, "b"), (3, "c"), (4, "c"))
    kept = recolab.read(rows, min_user_rows=2, min_item_rows=2).interactions
    assert kept.equals(rows[:4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "Country=Peru"}, "leaves no rows"),
        ({"where": "Town=Lyon"}, "no column 'Town'"),
        ({"where": "Quantity>len('a')"}, "takes one number"),
        ({"where": "InvoiceNo>1"}, "cannot be tested on values such as 'C4'"),
        ({"positive": "100"}, "holds for no row"),
    ],
)
def test_a_condition_that_cannot_work_says_why(options, message):
    with pytest.raises(InputError, match=message):
        read_text(ORDERS, **options)


@pytest.mark.parametrize(
    ("text", "positive"),
    [
        ("user,item,rating\n1,a,4\n1,b,3.5\n", 4),
        ("user,item,rating\n1,a,Good\n1,b,Bad\n", "good"),
        ("user,item,event\n1,a,buy\n1,b,view\n", "event=buy"),
    ],
)
def test_what_counts_as_positive(text, positive):
    assert list(read_text(text, positive=positive).rows_for("ranking", seed=0)["item"]) == ["a"]


def test_an_item_rated_below_the_threshold_is_seen_but_one_only_shown_is_not():
    rated = read_text("user,item,rating\n1,a,5\n1,b,1\n2,b,5\n2,c,5\n", positive=4)
    shown = read_text("user,item,clicked\n1,a,1\n1,b,0\n2,b,1\n2,c,1\n")
    assert set(recolab.fit("popular", rated).recommend([1])["item"]) == {"c"}
    assert set(recolab.fit("popular", shown).recommend([1])["item"]) == {"b", "c"}


def test_zero_is_a_rating_unless_it_is_declared_to_be_none():
    text = "user,item,rating\n1,a,0\n1,b,-3\n"
    assert len(read_text(text).rows_for("rating", seed=0)) == 2
    assert list(read_text(text, unrated=0).rows_for("rating", seed=0)["item"]) == ["b"]


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_a_mark_of_decimals_or_thousands_names_the_option(mark, other):
    text = f"user;item;plays\n1;a;1{mark}250\n1;b;3\n"
    with pytest.raises(InputError, match="--decimal"):
        read_text(text)
    assert read_text(text, decimal=other).interactions["weight"][0] == 1250
    assert read_text(text, decimal=mark).interactions["weight"][0] == 1.25


@pytest.mark.parametrize("others", ["3.000", "3\n1;c;2.5", "3\n1;c;0.125"])
def test_other_values_can_show_that_a_point_marks_decimals(others):
    text = f"user;item;rating\n1;a;1.250\n1;b;{others}\n"
    assert read_text(text).interactions["rating"][0] == 1.25


def test_an_excluded_item_is_in_no_list_even_if_the_item_table_has_it():
    Path("items.csv").write_text("item,title\nA,Lamp\nB,Mug\nPOST,Postage\n")
    data = read_text(ORDERS, exclude_items="POST", items="items.csv")
    assert set(recolab.fit("popular", data).recommend([7, 8, "new"])["item"]) == {"A", "B"}


def test_the_only_dates_are_the_time_and_long_codes_are_not():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": np.arange(200) % 20, "item": np.arange(200) % 37})
    rows["session"] = rng.integers(10**9, 2 * 10**9, 200)
    assert "time" not in recolab.read(rows).interactions
    times = pd.Series(pd.date_range("2024-05-13", periods=200, freq="37min"))
    for spelling in ("%b %d, %Y at %I:%M %p", "%d/%b/%Y:%H:%M:%S +0000", "%Y%m%dT%H%M%SZ"):
        found = recolab.read(rows.assign(when=times.dt.strftime(spelling))).interactions
        assert list(found["time"]) == list(times)
    found = recolab.read(rows.assign(created=times, modified=times + pd.Timedelta(days=1)))
    assert list(found.interactions["time"]) == list(times)


def test_a_placeholder_is_found_among_mostly_numbers_and_in_tables():
    users = [*map(str, range(1, 60)), "admin", "NULL", "Guest Checkout"]
    items = pd.DataFrame({"item": ["1", "2", "NULL", "All"], "genre": list("abab")})
    data = recolab.read(pd.DataFrame({"user": users, "item": 1}), items=items)
    assert set(users) - set(data.interactions["user"]) == {"NULL", "Guest Checkout"}
    assert len(data.items) == 2
