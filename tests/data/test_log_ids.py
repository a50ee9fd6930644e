"""Placeholders, lists and damaged values in a log's columns of ids."""

import numpy as np
import pandas as pd
import pytest

import recolab
from planted import read_text
from recolab import InputError

TEXTS = [f"sku{n}" for n in range(1, 21)] * 3
NUMBERS = [str(n) for n in range(1, 21)] * 3


def read_items(items):
    return read_text("user;item\n" + "".join(f"{n % 9};{item}\n" for n, item in enumerate(items)))


@pytest.mark.parametrize(
    ("others", "value", "count"),
    [
        (TEXTS, "NULL", 20),
        (TEXTS, "(not set)", 20),
        (TEXTS, "0", 20),
        (NUMBERS, "N/A", 1),
        (NUMBERS, "-", 1),
        (NUMBERS, "-1", 20),
        (NUMBERS, "0", 20),
        ([f"{n:05}" for n in range(1, 21)], "unknown", 1),
    ],
)
def test_a_placeholder_is_no_item(others, value, count):
    data = read_items([*others, *[value] * count])
    assert list(data.interactions["item"].astype(str)) == others
    assert list(data.set_aside["reason"]) == ["no item"] * count
    assert (data.interactions["item"].dtype == "int64") == (others is NUMBERS)


@pytest.mark.parametrize(
    ("others", "value", "count"),
    [(TEXTS, "NA", 4), (TEXTS, "bestseller", 50), (NUMBERS, "0", 9), (["7", "007"], "NA", 1)],
)
def test_an_id_that_does_not_behave_as_a_placeholder_stays(others, value, count):
    items = [*others, *[value] * count]
    assert list(read_items(items).interactions["item"].astype(str)) == items


def test_a_placeholder_is_no_user_and_no_basket():
    orders = [f"T{n}" if n % 4 == 0 else "(not set)" for n in range(80)]
    rows = pd.DataFrame({"user": [*TEXTS, *["guest"] * 20], "item": 1, "order_id": orders})
    read = recolab.read(rows).interactions
    assert list(read["user"]) == TEXTS
    assert list(read["basket"].fillna("(not set)")) == orders[:60]
    assert "basket" not in recolab.read(rows.assign(order_id="(not set)")).interactions


@pytest.mark.parametrize(
    "damaged",
    [
        ["9.78E+12"],
        ["9,78014E+12"],
        ["1E+15"],
        ["9007199254740996.0"],
        [f"12345678901234{n}0000" for n in range(10)],
    ],
)
def test_ids_that_a_spreadsheet_has_rounded_are_refused(damaged):
    with pytest.raises(InputError, match="a spreadsheet or a float has rounded"):
        read_items([*TEXTS, *damaged])


def test_ids_that_only_look_rounded_are_kept():
    items = ["1e+05", "12E45", "1.2345e+04", "1000000000000000000", "2000000000000000000", "x"]
    assert list(read_items(items).interactions["item"]) == items


def test_ids_with_a_point_are_refused_only_if_a_float_has_rounded_them():
    rows = pd.DataFrame({"user": [1317236021.1705727500, 2.5], "item": 1})
    with pytest.raises(InputError, match="'user' holds ids as float64") as refusal:
        recolab.read(rows)
    assert "1317236021" not in str(refusal.value)
    assert list(recolab.read(rows.tail(1)).interactions["user"]) == ["2.5"]


@pytest.mark.parametrize("form", ["{} {} {}", "[{}, {}, {}]", "p{}|p{}|p{}"])
def test_a_list_that_is_written_as_text_is_no_item(form):
    lists = np.random.default_rng(0).integers(20, size=(40, 3))
    with pytest.raises(InputError, match="'item' holds lists"):
        read_items([form.format(*members) for members in lists])


@pytest.mark.parametrize("form", ["Game {}", "Story {}, The", "{}|XL", "[{}]"])
def test_a_name_of_several_words_is_an_item(form):
    items = [form.format(n) for n in range(40)]
    assert list(read_items(items).interactions["item"]) == items


def test_binary_ids_are_decoded():
    pd.DataFrame({"user": ["Zoë".encode(), b"1"], "item": [b"24", b"\xff\x00"]}).to_parquet("b.pq")
    rows = recolab.read("b.pq").interactions
    assert rows.to_dict("list") == {"user": ["Zoë", "1"], "item": ["24", "ff00"]}
