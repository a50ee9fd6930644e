"""The value of a unit, from the log or from the items' table."""

import pandas as pd
import pytest

import recolab
from planted import read_text
from recolab import InputError

LOG = pd.DataFrame({"user": [1, 1, 2, 2], "item": list("abcd")})


@pytest.mark.parametrize(
    "prices",
    [
        [1200.5, -2, None, 3],
        ["1.200,50 €", "-2,00 €", "", "3 €"],
        ["$1,200.50", "-$2.00", "N/A", "$3"],
    ],
)
@pytest.mark.parametrize("in_log", [True, False])
def test_values_are_read_as_people_write_them(prices, in_log):
    items = None if in_log else pd.DataFrame({"item": list("abcd"), "Price": prices})[::-1]
    data = recolab.read(LOG.assign(Price=prices) if in_log else LOG, items=items, value_col="price")
    assert list(data.interactions["value"]) == [1200.5, -2, 0, 3]
    assert data.interactions["value"].dtype == "float64"
    assert "Rows with no value, which were given 0: 1." in data.notes
    assert in_log or data.kinds["item"] == recolab.read(LOG, items=items).kinds["item"]


@pytest.mark.parametrize("odd", ["on request", "12%"])
def test_a_value_that_is_no_number_is_refused(odd):
    priced = LOG.assign(price=["1", odd, "2", "3"])
    for rows, items in ((priced, None), (LOG, priced.drop(columns="user"))):
        with pytest.raises(InputError, match=odd):
            recolab.read(rows, items=items, value_col="price")


def test_an_unknown_column_lists_those_of_both_tables():
    items = pd.DataFrame({"item": list("abcd"), "category": "x"})
    with pytest.raises(InputError, match=r"'cost' \(--value-col\).*user, item.*category"):
        recolab.read(LOG, items=items, value_col="cost")


def test_a_price_is_suggested_and_never_inferred():
    text = "user,item,UnitPrice,value\n1,a,2.5,5\n"
    data = read_text(text)
    assert "value" not in data.interactions
    assert sum("--value-col" in note for note in data.notes) == 1
    assert not any("--value-col" in note for note in read_text(text, value_col="none").notes)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_euro_sign_is_read_in_either_encoding(encoding):
    lines = (f"{100 + n},{n % 9},view,€19.99,2024-03-13 10:{n:02}:00\n" for n in range(40))
    text = "user,item,event,price,time\n" + "".join(lines)
    assert set(read_text(text, encoding, value_col="price").interactions["value"]) == {19.99}


def test_the_demo_implies_its_prices():
    demo = recolab.read("demo")
    prices = demo.items.set_index("item")["price"]
    assert list(demo.interactions["value"]) == list(prices[demo.interactions["item"]])
    assert demo.kinds["item"]["price"] == "number"
    assert "value" not in recolab.read("demo", value_col="none").interactions
    assert "value" not in recolab.read("demo", items=demo.items[["item", "title"]]).interactions
