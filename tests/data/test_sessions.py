"""Logs with no users, in which each session or order stands for one."""

from pathlib import Path

import pytest

import recolab
from planted import read_text
from recolab import InputError

ROWS = "1,a,2\n1,b,1\n2,a,1\n"


@pytest.mark.parametrize(
    ("header", "options", "has_sessions"),
    [
        ("session,item,n", {}, True),
        ("Visit ID,item,order_id", {}, True),
        ("Export of May\nshop,north,all\nuser_session,product_id,n", {}, True),
        ("order_id,product_id,n", {}, False),
        ("session_id,item,user", {"user_col": "session_id"}, True),
        ("invoice,item,user", {"user_col": "none"}, False),
        ("bon,item,n", {"basket_col": "bon"}, False),
    ],
)
def test_each_basket_is_a_user(header, options, has_sessions):
    data = read_text(f"{header}\n{ROWS}", **options)
    assert list(data.interactions["user"]) == list(data.interactions["basket"]) == [1, 1, 2]
    assert (data.is_anonymous, data.has_sessions) == (True, has_sessions)
    assert any("anonymous" in note for note in data.notes)


def test_a_log_with_users_and_times_takes_its_sessions_unless_they_last_for_days():
    text = "user,item,session_id,time\n1,a,7,2024-05-01 10:00\n1,b,7,2024-05-0{} 10:05\n"
    assert read_text(text.format(1)).has_sessions
    assert "basket" not in read_text(text.format(9)).interactions
    assert read_text(text.format(1), user_col="none").is_anonymous
    assert list(read_text(text.format(9), user_col="none").interactions) == ["user", "item", "time"]


def test_an_order_column_is_preferred_to_a_session_column():
    text = "user,item,session,order_id,position\n1,a,7,8,1\n"
    plain, asked = read_text(text), read_text(text, basket_col="session")
    assert plain.interactions.to_dict("list") == {"user": [1], "item": ["a"], "basket": [8]}
    assert (plain.has_sessions, asked.has_sessions, asked.is_anonymous) == (False, True, False)


def test_a_log_with_no_user_and_no_basket_is_refused():
    with pytest.raises(InputError, match="no user column"):
        read_text(f"user,item,n\n{ROWS}", user_col="none")


def test_a_position_orders_a_session_unless_it_repeats():
    data = read_text(f"session,item,position\n{ROWS}")
    assert list(data.in_order(0).query("user == 1")["item"]) == ["b", "a"]
    assert not data.has_dates
    assert not read_text("session,item,position\n1,a,1\n1,b,1\n").has_order


def test_among_files_a_log_with_users_wins_and_then_an_anonymous_one():
    Path("shop").mkdir()
    Path("shop/clicks.csv").write_text(f"session,item,position\n{ROWS}")
    Path("shop/products.csv").write_text("item,title\na,Lamp\nb,Mug\nc,Pan\nd,Pot\n")
    assert recolab.read("shop").is_anonymous
    Path("shop/ratings.csv").write_text("user,item,rating\n1,a,5\n")
    assert recolab.read("shop").has_ratings
