"""Which column of a log gets which role."""

import pandas as pd
import pytest

import recolab
from planted import read_text
from recolab import InputError
from recolab.data.options import DataOptions
from recolab.data.parsing.columns import role_of
from recolab.data.parsing.table import Table
from recolab.ingest.roles import roles_of

ROWS = range(60)
USERS, ITEMS = [n // 6 for n in ROWS], [n % 7 for n in ROWS]
DAYS = pd.date_range("2024-01-13", periods=60)
DATES = list(DAYS.strftime("%Y-%m-%d"))
STARS = [1 + n % 5 for n in ROWS]


def roles(**columns):
    table = Table.of_frame(pd.DataFrame(columns), "log")
    return roles_of(table, DataOptions())[0]


def roles_beside_ids(**columns):
    found = roles(user=USERS, item=ITEMS, **columns)
    return {role: column for role, column in found.items() if role != column}


@pytest.mark.parametrize(
    ("role", "headers"),
    [
        ("user", "userid, Customer ID, user_pseudo_id, user_id:token, id_customer, user.uuid"),
        ("item", "StockCode, Lineitem sku, productKey, item_id:token, ISBN-13"),
        ("rating", "rating:float, user_rating, review_score, Rating (1-5), overall"),
        ("weight", "product_qty, Lineitem quantity, playCount, units_sold"),
        ("label", "is_click, has_clicked, isClicked"),
        ("time", "date_created, TRANSACTION_DT, unixReviewTime, order_purchase_timestamp"),
        ("basket", "InvoiceNo, order_num, id_order"),
        ("title", "movie_title, Lineitem name, Description"),
        (None, "user_age, item_price, avg_rating, birth_date, release_date, ship_date, watch_time"),
        (None, "order_status, product_category_id, rating_count, item_weight, click_rate"),
    ],
)
def test_a_header_is_matched_by_its_words(role, headers):
    assert {header: role_of(header) for header in headers.split(", ")} == dict.fromkeys(
        headers.split(", "), role
    )


@pytest.mark.parametrize(
    ("role", "plainer", "other", "cells"),
    [
        ("user", "user_id", "user_pseudo_id", USERS),
        ("user", "hashed_user_id", "account_id", USERS),
        ("item", "product_id", "order_item_id", ITEMS),
        ("item", "business_id", "product_name", ITEMS),
        ("rating", "rating", "score", STARS),
        ("time", "order_date", "ship_date", DATES),
        ("time", "event_timestamp", "event_date", DATES),
        ("time", "date_created", "date_created_gmt", DATES),
        ("time", "start_time", "end_time", DATES),
    ],
)
def test_the_plainer_of_two_headers_wins(role, plainer, other, cells):
    ids = {name: ids for name, ids in (("user", USERS), ("item", ITEMS)) if name != role}
    assert roles(**ids, **{other: cells, plainer: cells})[role] == plainer


@pytest.mark.parametrize("dates", [DATES, DAYS, DAYS.strftime("%d %b %Y"), DAYS.as_unit("ms").asi8])
def test_the_only_column_of_dates_is_the_time(dates):
    assert roles_beside_ids(wann=dates, birth_date=DATES, price=STARS) == {"time": "wann"}


def test_two_columns_of_dates_that_nothing_tells_apart_are_refused():
    with pytest.raises(InputError, match=r"'von' or 'bis'\. Say which with --time-col"):
        roles_beside_ids(von=DATES, bis=DATES)


@pytest.mark.parametrize(
    "columns",
    [
        {"geboren": [DATES[user] for user in USERS]},
        {"erschienen": [DATES[item] for item in ITEMS]},
        {"refunded": [DATES[n] if n % 9 == 0 else None for n in ROWS]},
        {"session_id": DAYS.as_unit("s").asi8},
        {"version": [f"1.2.{n}" for n in ROWS]},
        {"time_played": STARS},
        {"product_rating": [STARS[item] for item in ITEMS]},
        {"purchased": STARS},
    ],
)
def test_a_column_whose_values_belie_a_role_gets_none(columns):
    assert roles_beside_ids(**columns) == {}


def test_a_hint_that_the_values_bear_out_gives_a_role():
    assert roles_beside_ids(product_rating=STARS) == {"rating": "product_rating"}
    assert roles_beside_ids(purchased=[n % 2 == 0 for n in ROWS]) == {"label": "purchased"}


def test_a_date_and_a_time_of_day_are_joined():
    rows = read_text("user,item,time,date\n1,2,10:30,2024-03-25\n1,3,09:05,2024-03-26\n")
    assert list(rows.interactions["time"].astype(str)) == [
        "2024-03-25 10:30:00",
        "2024-03-26 09:05:00",
    ]


def test_a_constant_column_is_no_rating_unless_it_is_said_to_be():
    ones = pd.DataFrame({"user": USERS, "item": ITEMS, "rating": 1})
    assert recolab.read(ones).tasks == ("ranking",)
    assert recolab.read(ones, rating_col="rating").has_ratings
    assert recolab.read(ones, rating_range=(1, 5)).has_ratings
    assert recolab.read(ones.head(1)).has_ratings


def test_a_negative_code_below_a_positive_scale_is_asked_about():
    def read(scale, **options):
        rows = pd.DataFrame({"user": USERS, "item": ITEMS, "rating": scale * 12})
        return recolab.read(rows, **options).scale

    with pytest.raises(InputError, match=r"--unrated -1.*--rating-range -1 4"):
        read([-1, 1, 2, 3, 4])
    assert read([-1, 1, 2, 3, 4], unrated=-1) == (1, 4)
    assert read([-1, 1, 2, 3, 4], rating_range=(-1, 4)) == (-1, 4)
    assert read([-1, 0, 1, 2, 3]) == (-1, 3)
    assert read([-1, 1, 1, 1, 1]) == (-1, 1)


@pytest.mark.parametrize(
    ("line", "user", "item"),
    [("{event},{user},{item},{date}", 2, 3), ("{date},{user},{item}", 2, 3)],
)
def test_a_file_with_no_header_that_does_not_start_with_users_is_refused(line, user, item):
    text = "".join(
        line.format(event=["like", "read"][n % 2], user=USERS[n], item=n % 25, date=DATES[n]) + "\n"
        for n in ROWS
    )
    with pytest.raises(InputError, match="--user-col and --item-col"):
        read_text(text)
    rows = read_text(text, user_col=user, item_col=item).interactions
    assert rows.nunique().to_dict() == {"user": 10, "item": 25, "time": 60}


def test_among_five_unnamed_columns_only_dates_are_taken_for_the_time():
    hours = "".join(f"{USERS[n]},Game {ITEMS[n]},play,{n}.5,0\n" for n in ROWS)
    assert list(read_text(hours, rating_col="none").interactions) == ["user", "item"]
    dated = "".join(f"{USERS[n]},{ITEMS[n]},{STARS[n]},0,{DATES[n]}\n" for n in ROWS)
    assert list(read_text(dated).interactions["time"]) == list(DAYS)
