"""A shop's rules give one list in Python, on the command line, over HTTP and in a comparison."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recolab
from commands import client_of
from planted import planted_catalogue, planted_orders

pytestmark = pytest.mark.filterwarnings("ignore::recolab.FallbackWarning")
RULES = {"filter": ["in_stock=1", "price<50"], "max_per": {"brand": 2}}
FLAGS = ["--filter", "in_stock=1", "--filter", "price<50", "--max-per", "brand=2"]


@pytest.fixture(scope="module")
def catalogue(log):
    return planted_catalogue(log)


@pytest.fixture(scope="module")
def data(log, catalogue):
    """Stray rows link the planted groups, so that no ranking ends in a tie at 0."""
    stray = log.assign(item=log["item"].sample(frac=1, random_state=0).to_numpy())[::2]
    rows = pd.concat([log, stray]).drop_duplicates(["user", "item"])
    return recolab.read(rows, items=catalogue)


@pytest.fixture(scope="module")
def ease(data):
    return recolab.fit("ease", data)


def by_hand(ranked, catalogue, k, column="item", passes="in_stock == 1 and price < 50", most=2):
    rows = ranked.merge(catalogue.rename(columns={"item": column}), on=column).query(passes)
    return list(rows[rows.groupby("brand").cumcount() < most][column][:k])


@pytest.mark.parametrize("name", ["popular", "item-knn", "covisit", "ials", "ease", "blend"])
@pytest.mark.parametrize("user", ["u3", "unknown"])
def test_a_ruled_list_is_the_whole_ranking_less_what_the_rules_bar(data, catalogue, name, user):
    settings = {"members": ["ease", "ials"]} if name == "blend" else {}
    model = recolab.fit(name, data, "ranking", **settings)
    expected = by_hand(model.recommend([user], k=1000), catalogue, 8)
    assert len(expected) == 8
    assert list(model.recommend([user], k=8, **RULES)["item"]) == expected


@given(st.integers(5, 70), st.integers(1, 4), st.integers(1, 25))
def test_a_list_is_as_full_as_the_rules_allow(ease, catalogue, price, most, k):
    expected = by_hand(ease.recommend(["u7"], k=1000), catalogue, k, "item", f"price<{price}", most)
    listed = ease.recommend(["u7"], k, filter=f"price < {price}", max_per={"Brand": most})
    assert list(listed["item"]) == expected


@pytest.mark.parametrize("name", ["popular", "item-knn", "ials", "ease"])
def test_similar_items_follow_the_rules_and_fill_the_list(data, catalogue, name):
    model = recolab.fit(name, data, "ranking")
    listed = model.similar([101], 8, exclude=[102], **RULES)
    assert len(listed) == 8
    assert not {101, 102} & set(listed["similar"])
    assert by_hand(listed, catalogue, 8, "similar") == list(listed["similar"])


def test_every_way_of_asking_applies_the_same_rules(cli, ease):
    ease.save("model")
    barred = ease.recommend(["u3"], 1, **RULES)["item"].item()
    expected = list(ease.recommend(["u3"], 6, exclude=[barred], **RULES)["item"])
    similar = list(ease.similar([101], 6, exclude=[barred], **RULES)["similar"])
    client, body = client_of("model"), {"k": 6, "exclude": [barred], **RULES}
    for path, who, items in (
        ("/recommend", {"user": "u3"}, expected),
        ("/similar", {"item": 101}, similar),
    ):
        assert [n["item"] for n in client.post(path, json=body | who).json()["items"]] == items
    flags = [*FLAGS, "--exclude", barred, "-k", 6]
    for command, items in (
        (["recommend", "--user=u3"], expected),
        (["similar", "--item=101"], similar),
    ):
        lines = cli(*command, "model", *flags)[1].splitlines()[1:]
        assert [int(line.split()[1]) for line in lines] == items
    assert cli("score", "model", "--out", "lists.csv", *flags, "--explain")[0] == 0
    scored = pd.read_csv("lists.csv").query("user == 'u3'")
    assert list(scored["item"]) == expected
    assert (scored["because"].notna() != scored["reason"].notna()).all()


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("BRAND = acme", "brand == 'Acme'"),
        ("brand!=Acme", "brand != 'Acme'"),
        ("in_stock=true", "in_stock == 1"),
        ("In Stock=0", "in_stock == 0"),
        ("price>=30.5", "price >= 30.5"),
        ("item<110", "item < 110"),
    ],
)
def test_a_filter_is_read_as_people_write_it(ease, catalogue, text, passes):
    listed = ease.recommend(["unknown"], 1000, filter=text)
    assert set(listed["item"]) == set(catalogue.query(passes)["item"])


@pytest.mark.parametrize(
    ("rules", "field", "message"),
    [
        ({"filter": ["colour=red"]}, "filter", "brand"),
        ({"filter": ["price<"]}, "filter", "needs a number"),
        ({"filter": ["price"]}, "filter", "price"),
        ({"filter": ["open('ran', 'w').close() == 1"]}, "filter", "filter"),
        ({"filter": ["price<20"] * 51}, "filter", "at most 50"),
        ({"max_per": {"colour": 1}}, "max_per", "brand"),
        ({"max_per": {"brand": 0}}, "max_per", "from 1"),
    ],
)
def test_a_wrong_rule_is_named_and_never_run(ease, rules, field, message):
    ease.save("model")
    reply = client_of("model").post("/recommend", json={"user": "u3"} | rules)
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert message in reply.json()["error"]
    with pytest.raises(recolab.InputError, match=message):
        ease.recommend(["u3"], **rules)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "cells", [("true", "false", "NULL"), ("Yes", "No", "soon"), ("t", "f", "?")]
)
def test_an_odd_cell_does_not_change_what_the_others_mean(ease, cells):
    model = ease.with_catalogue(pd.DataFrame({"item": [100, 101, 102], "in_stock": cells}))
    for text, items in (("in_stock=1", {100}), ("in_stock!=0", {100, 102})):
        assert set(model.recommend(["unknown"], filter=text)["item"]) == items


def test_todays_catalogue_decides_on_the_stored_columns_too(ease):
    model = ease.with_catalogue(pd.DataFrame({"item": [101, 102], "cost": ["£1.25", "£2.50"]}))
    assert set(model.recommend(["unknown"], filter="price<100")["item"]) == {101, 102}
    assert list(model.recommend(["unknown"], filter="cost=1.25")["item"]) == [101]
    with pytest.raises(recolab.InputError, match="knows none"):
        ease.with_catalogue(pd.DataFrame({"item": ["SKU-101"], "in_stock": [1]}))


def test_an_excluded_id_that_looks_like_a_slip_gets_a_note(cli):
    (model := recolab.fit("popular", planted_orders())).save("model")
    for exclude in (["post"], "POST,S1"):
        with pytest.warns(recolab.FallbackWarning, match="'POST' may still be listed"):
            model.recommend(["unknown"], exclude=exclude)
    assert "'POST' may still" in cli("score", "model", "--out=l.csv", "--exclude=post")[2]


def test_a_misspelled_value_gets_a_note(ease):
    ease.save("model")
    body = {"user": "u3", "filter": "brand=Akme"}
    reply = client_of("model").post("/recommend", json=body).json()
    assert reply["items"] == []
    assert "Akme" in reply["notes"][0]


def test_a_rule_without_a_table_says_how_to_give_one(log, catalogue):
    model = recolab.fit("popular", log)
    with pytest.raises(recolab.InputError, match="--items"):
        model.recommend(["u3"], filter="in_stock=1")
    listed = model.with_catalogue(catalogue[:9]).recommend(["unknown"], 50, filter="in_stock=1")
    assert set(listed["item"]) == set(catalogue[:9].query("in_stock == 1")["item"])


def test_a_comparison_judges_the_ruled_lists_and_its_champion_serves_them(cli, log, catalogue):
    log.to_csv("log.csv", index=False)
    catalogue.to_csv("items.csv", index=False)
    Path("mine.py").write_text(
        "import pandas as pd\n"
        "def sold_out(train, users, k, items):\n"
        "    ids = list(items['item'][items['in_stock'] == 0])[:k]\n"
        "    rows = [(user, item, n) for user in users for n, item in enumerate(ids, 1)]\n"
        "    return pd.DataFrame(rows, columns=['user', 'item', 'rank'])\n"
    )
    command = ["run", "log.csv", "--items", "items.csv", "--task=ranking", "--models=ease"]
    assert cli(*command, *FLAGS, "--incumbent", "mine.py:sold_out")[0] == 0
    board = pd.read_csv("runs/log/leaderboard.csv", index_col="model")
    assert board["recall_at_10"]["ease"] > 0.3 > board["recall_at_10"]["sold_out"]
    assert board["recall_at_10"]["sold_out"] == 0
    assert "in_stock=1" in Path("runs/log/report.html").read_text()
    assert cli("promote", "--model", "ease", "--name", "shop")[0] == 0
    for model in ("runs/log/ranking/ease/model", "models:/shop@champion"):
        reply = client_of(model).post("/recommend", json={"user": "u3", "k": 8}).json()
        listed = pd.DataFrame(reply["items"])[["item"]]
        assert by_hand(listed, catalogue, 8) == list(listed["item"])
        assert len(listed) == 8


def test_fees_are_pointed_out_until_they_are_left_out(cli):
    planted_orders().to_csv("orders.csv", index=False)
    said = cli("inspect", "orders.csv")[1]
    assert "look like fees or postage" in " ".join(said.split())
    assert "--exclude-items POST" in " ".join(said.split())
    assert "fees" not in cli("inspect", "orders.csv", "--exclude-items", "POST")[1]


def test_a_product_that_mentions_a_fee_is_no_fee(log, catalogue):
    titles = ["Toy delivery van", "Post box", "DOTCOM POSTAGE", "Bank Charges"]
    catalogue = catalogue.assign(title=[*titles, *catalogue["title"][4:]])
    data = recolab.read(log.drop(columns="rating"), items=catalogue)
    (note,) = [note for note in data.notes if "fees" in note]
    assert [title in note for title in titles] == [False, False, True, True]
