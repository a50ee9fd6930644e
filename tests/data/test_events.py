"""Copies of a row, returns, and columns that describe a whole order."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import recolab
from planted import read_text
from recolab.data.returns import after_returns

CLICKS = pd.DataFrame(
    {"user": [1, 1, 2], "item": "a", "clicked": [1, 0, 1], "time": [1.7e9, 1.71e9, 1.7e9]}
)


def test_an_exact_copy_of_a_timed_event_counts_once_and_is_no_fault():
    thrice = pd.concat([CLICKS] * 3, ignore_index=True)
    thrice.to_csv("indexed.csv")
    for source in (thrice, "indexed.csv"):
        data = recolab.read(source, max_set_aside=0)
        assert data.interactions.equals(recolab.read(CLICKS).interactions)
        assert "Rows left out as exact copies of an earlier row: 6." in data.notes


def test_rows_that_differ_in_any_column_or_have_no_time_are_no_copies():
    twice = pd.concat([CLICKS] * 2, ignore_index=True)
    assert len(recolab.read(twice.assign(event_id=range(6))).interactions) == 6
    assert len(recolab.read(twice.drop(columns="time")).interactions) == 6


def test_a_return_cancels_an_earlier_purchase_of_its_user_and_item():
    data = read_text(
        "user,item,quantity,date\n"
        "1,whole,-2,2024-01-05\n"
        "1,whole,2,2024-01-05\n"
        "2,whole,1,2024-01-01\n"
        "1,part,5,2024-01-01\n"
        "1,part,-2,2024-01-09\n"
        "1,later,-1,2024-01-01\n"
        "1,later,1,2024-01-09\n"
    )
    assert list(data.interactions["weight"]) == [0, 1, 3, 1]
    assert list(data.set_aside["reason"]) == ["a return"] * 3
    assert "Purchases that a return cancels: 1 in full and 1 in part." in data.notes
    ranked = data.rows_for("ranking", seed=0)
    assert set(ranked["user"].astype(str) + ranked["item"]) == {"2whole", "1part", "1later"}


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([-3, -1, 1, 2, 4])), min_size=1))
def test_returns_take_from_the_latest_purchases_first(trades):
    expected = [max(quantity, 0) for _, quantity in trades]
    for now, (pair, quantity) in enumerate(trades):
        owed = max(-quantity, 0)
        for then in [then for then in reversed(range(now)) if trades[then][0] == pair]:
            taken = min(owed, expected[then])
            expected[then], owed = expected[then] - taken, owed - taken
    pairs, quantities = np.array(trades).T
    left = after_returns(pairs, quantities.astype(float), np.arange(len(trades)))
    assert list(left) == expected


ORDERS = """\
user,item,time,status,gift
1,a,2024-01-05,paid,yes
1,b,2024-01-05,,
1,c,2024-01-06,refunded,yes
1,d,2024-01-06,,
2,e,2024-01-06,paid,
2,f,2024-01-06,,yes
"""


def test_a_column_that_is_filled_on_first_lines_only_describes_whole_orders():
    def items(where):
        return "".join(read_text(ORDERS, where=where).interactions["item"])

    assert items("status=paid") == items("status!=refunded") == "abef"
    assert items("gift=yes") == "acf"


def test_a_filter_on_users_leaves_their_ids_out_of_the_notes():
    notes = " ".join(read_text(ORDERS, where="user!=2,bob").notes)
    assert "--where on 'user': 2." in notes
    assert "bob" not in notes
