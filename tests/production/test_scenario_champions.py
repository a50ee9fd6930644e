"""A champion is served, scored and retrained in the scenario that it was judged in."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pandas as pd

import recolab
from commands import client_of
from planted import planted_funnel, planted_shop, planted_visits
from recolab.production.registration import Recipe
from recolab.tracking.registry import Registry


def listed(model, **body):
    reply = client_of(model).post("/recommend", json=body).json()
    return [item["item"] for item in reply["items"]], reply["notes"]


def test_each_scenario_has_its_own_champion_and_keeps_it_through_retraining(cli, monkeypatch):
    shop = planted_shop()
    shop[shop["time"] < "2024-03-30"].to_csv("shop.csv", index=False)
    for scenario in ("related", "cart"):
        recolab.compare("shop.csv", ["covisit"], scenario=scenario, horizon="10d", windows=1)
        assert cli("promote", "--model", "covisit")[0] == 0
    assert {c.name for c in Registry().champions()} == {"shop-cart", "shop-related"}

    assert cli("score", "models:/shop-related@champion", "--out", "alike.csv", "-k", 20)[0] == 0
    alike = pd.read_csv("alike.csv")
    assert set(alike["item"]) == set(shop["item"])
    assert "case3" in set(alike["similar"][(alike["item"] == "product3") & (alike["rank"] == 1)])

    shop.to_csv("shop.csv", index=False)
    keeping = Mock(wraps=shutil, rmtree=Mock())  # so that its split is left to look at
    monkeypatch.setattr("recolab.production.champion.shutil", keeping)
    status, _, said = cli("retrain", "shop-cart")
    assert status == 0, said
    champion = Registry().champion("shop-cart")
    kept = {key: Recipe.of(champion).config[key] for key in ("split", "horizon", "scenario")}
    assert (champion.number, kept) == (2, {"split": "time", "horizon": "10d", "scenario": "cart"})
    folder = next(Path(".recolab").glob("retrain-*/**/split.json")).parent
    assert json.loads((folder / "split.json").read_text())["scenario"] == "cart"
    train, validation, test = (
        pd.read_parquet(folder / f"{part}.parquet")["time"]
        for part in ("train", "validation", "test")
    )
    assert train.max() < validation.min() <= validation.max() < test.min()

    cart = "models:/shop-cart@champion"
    assert recolab.load(cart).allow_seen
    items, _ = listed(cart, history=["product3", "staple1"], k=1000)
    assert items[0] == "case3"
    assert set(shop["item"]) - set(items) == {"product3", "staple1"}
    earlier = [{"item": "staple1", "basket": 1}, {"item": "product3", "basket": 2}]
    assert set(shop["item"]) - set(listed(cart, user=1, history=earlier, k=1000)[0]) == {"product3"}


def test_a_served_history_may_say_what_each_event_was_and_when():
    recolab.fit("ease", planted_funnel()).save("funnel")
    history = [{"item": 1, "event": "view"}, {"item": 2, "event": "Purchase"}, 3]
    items, notes = listed("funnel", history=[*history, {"item": 4, "event": "chat"}], k=1000)
    assert set(range(120)) - set(items) == {2, 3}
    assert "1 event(s)" in notes[0]

    recolab.fit("repeat", planted_shop(), half_life=7).save("shop")
    old = {"item": "case1", "time": "2023-01-01"}
    assert listed("shop", history=[old, old, "case2"], k=2)[0] == ["case2", "case1"]


def test_a_cart_is_never_listed_however_little_its_events_say():
    model = recolab.fit("covisit", planted_funnel(), allow_seen=True)
    replace(model, rule=replace(model.rule, scenario="cart")).save("cart")
    history = [{"item": 1, "basket": 7}, {"item": 2, "event": "chat"}]
    assert set(range(120)) - set(listed("cart", history=history, k=1000)[0]) == {1, 2}
    frame = pd.DataFrame({"item": [1, 2], "time": ["2024-05-01", None], "step": "view"})
    lists = recolab.load("cart").recommend(history=frame, k=1000)
    assert set(range(120)) - set(lists["item"]) == {1, 2}


def test_each_anonymous_session_of_a_history_gets_its_own_list():
    model = recolab.fit("covisit", planted_visits())
    history = pd.DataFrame({"visit_id": list("aab"), "item": [2, 1, 20], "position": [2, 1, 1]})
    lists = model.recommend(history=history, k=1)
    assert lists[["user", "item"]].to_numpy().tolist() == [["a", 3], ["b", 21]]


def test_a_test_file_without_the_logs_sessions_is_scored_and_then_learned_from(cli):
    visits = planted_visits()
    visits["user"] = visits["session_id"].str[1:].astype(int) % 50
    later = visits["time"] >= "2024-01-22"
    visits[~later].to_csv("log.csv", index=False)
    visits[later].drop(columns="session_id").to_csv("test.csv", index=False)
    recolab.compare("log.csv", ["covisit"], test="test.csv", scenario="next-item", windows=1)
    assert f"on {len(visits):,} rows" in cli("promote")[1]
